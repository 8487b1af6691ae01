"""The true answers for the recordings of `write_pans`."""

from pathlib import Path

from tests.stand_ins import pans


def true_label(video, seconds):
    own = (span for span in pans(int(Path(video).stem)) if span.start <= seconds < span.end)
    return next((span.label for span in own), "background")


def answer_truly(study, count):
    questions = study.questions(count)
    for each in questions:
        study.answer(each, true_label(each.video, each.seconds))
    return questions
