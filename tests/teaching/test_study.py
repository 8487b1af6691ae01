"""Teaching from Python, with a small random backbone."""

import csv
import shutil
from collections import Counter
from itertools import combinations

import pytest

import drm_tf
from data_prep.options import to_reading
from data_prep.sources import read_source
from drm_tf.errors import UserError
from drm_tf.teaching import videos
from drm_tf.teaching.questions import Question
from tests.data_prep.sources.annotations.samples import eaf
from tests.stand_ins import pans
from tests.teaching.teacher import answer_truly, true_label


def own_spans(study, video="0.mp4", tier=""):
    truth = study.labels.truth(study.video(video), study.labels.tier(tier).name).without_answers()
    return [(*span.times, span.label) for span in truth.spans], truth.coded


def read(source, **options):
    source = read_source(to_reading(source, None, options).request, source)
    return {each.recording.name: each.recording for each in source.recordings}


def rows_of(path):
    return list(csv.DictReader(path.open(encoding="utf-8-sig")))


def test_from_no_labels_to_timelines_tables_and_a_run(open_study, folder):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    study = open_study()
    asked = [each for count in (25, 15, 15, 15) for each in answer_truly(study, count)]
    assert [each.pool is not None for each in asked] == [False, False, False, False, True] * 14
    assert Counter(each.video for each in asked[:25]).keys() == before.keys()
    assert len({(each.video, each.seconds) for each in asked}) == 70
    accuracy, curve = study.accuracy(), study.curve()
    assert accuracy.overall.answers == 14 and accuracy.overall.value > 0.8 and accuracy.reach == 1
    assert [each.answers for each in curve] == [9, 18, 35, 52, 70]
    assert curve[-1].accuracy == accuracy.overall

    written = study.write()
    assert all(path.read_bytes() == content for path, content in before.items())
    found = [row for row in rows_of(written.tables / "spans.csv") if row["recording"] == "2"]
    assert [row["label"] for row in found] == ["left", "right"]
    times = [float(row[side]) for row in found for side in ("start", "end")]
    assert times == pytest.approx([time for span in pans(2) for time in span.times], abs=0.7)
    totals = {row["label"]: row for row in rows_of(written.tables / "totals.csv")}
    for label, share in {"left": 2 / 30, "right": 8 / 30}.items():
        assert float(totals[label]["low"]) < share < float(totals[label]["high"]) < 0.55
    scores = drm_tf.evaluate(written.run)
    assert scores.timeline.f1_at_50 is None and scores.timeline.true_spans == 0
    assert "no F1 of spans" in str(scores) and "chosen for being hard" in str(scores)

    kinds = Counter(row["kind"] for row in rows_of(written.answers / "answers.csv"))
    assert kinds == {"answer": 56, "random answer": 14}
    answered = read(folder)
    [again] = read(written.answers / "1.mp4.eaf").values()
    assert len(again.answers) == len(again.coded) == len(answered["1"].answers) > 0
    assert [span.label for span in again.spans] == [span.label for span in answered["1"].spans]

    # Her own span takes the model's place, and the earlier model's timelines go.
    study.mark("2.mp4", [(24, 25, "background"), (25, 27, "left"), (27, 28, "background")])
    written = study.write()
    [*_, last] = [row for row in rows_of(written.tables / "spans.csv") if row["recording"] == "2"]
    assert (last["start"], last["end"], last["person_share"]) == ("25", "27", "1")
    assert len(list(written.timelines.glob("*.html"))) == 4


def test_a_few_answers_in_one_recording_are_enough_to_write(open_study, folder):
    for number in (1, 2, 3):
        (folder / f"{number}.mp4").unlink()
    study = open_study()
    with pytest.raises(UserError, match="no model yet"):
        study.write()
    for seconds in (2, 5):
        study.answer(Question(folder / "0.mp4", seconds), true_label("0", seconds))
    with pytest.raises(UserError, match=r"2 answer\(s\) .* too few .* Answer more questions"):
        study.write()
    for seconds in (10, 18, 26):
        study.answer(Question(folder / "0.mp4", seconds), true_label("0", seconds))
    timeline = drm_tf.Recognizer(study.write().run).timeline(folder / "0.mp4")
    assert timeline.classes[timeline.probabilities[round(18 / timeline.step)].argmax()] == "right"


def test_the_same_answers_give_the_same_questions_and_none_comes_twice(open_study):
    study = open_study()
    first = study.questions(12)
    assert open_study().questions(12) == first
    assert study.questions(4, besides=first[:8]) == first[8:]
    for each in first[:5]:
        study.answer(each, None)
    later = study.questions(20)
    chosen = [each for each in (*first[:5], *later) if not each.pool]
    assert not set(first[:5]) & set(later)
    pairs = ((a, b) for a, b in combinations(chosen, 2) if a.video == b.video)
    assert min(abs(a.seconds - b.seconds) for a, b in pairs) >= 0.99


def test_more_like_this_finds_its_class_and_a_rare_one_is_sought(open_study, folder):
    study = open_study()
    similar = study.questions(4, like=Question(folder / "0.mp4", 18))
    assert {true_label(each.video, each.seconds) for each in similar} == {"right"}
    assert not any(each.pool for each in similar)
    for seconds in (1, 2, 3, 5, 8, 10, 12, *range(15, 22), *range(23, 29)):
        for video in ("0.mp4", "1.mp4") if seconds != 5 else ("0.mp4",):
            study.answer(Question(folder / video, seconds), true_label(video, seconds))
    sought = [each for each in study.questions(20) if not each.pool]
    assert [true_label(each.video, each.seconds) for each in sought].count("left") >= 3


def test_annotation_files_count_from_the_start_and_are_renamed_but_never_changed(
    open_study, folder
):
    text = eaf({"camera": [(4000, 6000, "Left"), (14000, 22000, "right")]}, "0.mp4")
    (folder / "0.eaf").write_text(text)
    study = open_study(["left", "zoom"])
    assert study.classes == {"camera": ["Left", "right", "zoom"]}
    assert study.timeline("1.mp4").spans[-1].times == pytest.approx((15, 23), abs=1)
    assert not any(q.video.stem == "0" and 4 <= q.seconds < 22 for q in study.questions(40))
    study.mark("0.mp4", [(20, 22, "nothing"), (24, 25, "zoom")])
    study.rename("left", "west")
    merging = study.rename("zoom", "right")
    spans = [(4, 6, "west"), (14, 20, "right"), (24, 25, "right")]
    assert own_spans(study) == (spans, [(4, 22), (24, 25)])
    trained = read(folder)["0"]
    assert [(*span.times, span.label) for span in trained.spans] == spans
    assert trained.coded == [(4, 22), (24, 25)] and (folder / "0.eaf").read_text() == text
    assert open_study(["left", "zoom"]).classes == {"camera": ["west", "right"]}
    study.undo(merging)
    assert study.classes == {"camera": ["west", "right", "zoom"]}


def test_checking_takes_only_guesses_that_nothing_of_hers_denies(open_study, folder):
    study = open_study()
    study.mark("0.mp4", [(1, 2, "right")])
    study.answer(Question(folder / "0.mp4", 8), "background")
    study.check("0.mp4", 0, 12, [(0.5, 3, "left"), (7, 9, "left"), (11, 15, "right")])
    spans = [(0.5, 1, "left"), (1, 2, "right"), (2, 3, "left"), (11, 12, "right")]
    assert own_spans(study) == (spans, [(0, 7), (9, 12)])
    study.mark("0.mp4", [(0, 10, None)])
    assert own_spans(study) == (spans[-1:], [(10, 12)])


def test_tiers_take_turns_and_keep_their_own_answers(open_study, folder):
    study = open_study({"camera": ["left", "right"], "light": ["on"]})
    assert [each.tier for each in study.questions(21)] == ["camera"] * 10 + ["light"] * 10 + [
        "camera"
    ]
    study.answer(Question(folder / "0.mp4", 5, "camera"), "left")
    study.answer(Question(folder / "0.mp4", 8, "light"), "on")
    with pytest.raises(UserError, match="no class 'on'"):
        study.answer(Question(folder / "0.mp4", 5, "camera"), "on")
    [video] = read_source(to_reading(folder, None, {}).request, folder).recordings
    coded = {tier: [round(start) for start, _ in own.coded] for tier, own in video.tiers.items()}
    assert coded == {"camera": [5], "light": [8]}


def test_answers_follow_their_video_and_never_pass_to_another(open_study, folder, tmp_path):
    study = open_study()
    for name in ("0.mp4", "1.mp4"):
        study.mark(name, [(1, 2, "left"), (3, 4, "right")])
    moved = folder.rename(tmp_path / "elsewhere")
    with pytest.raises(FileNotFoundError, match="has been moved"):
        study.add_classes(["lost"])
    assert not folder.exists()
    (moved / "day 1").mkdir()
    (moved / "0.mp4").rename(moved / "day 1/first.mp4")
    shutil.move(moved / "2.mp4", moved / "1.mp4")
    study = open_study(folder=moved)
    assert own_spans(study, "day 1/first.mp4")[0] == [(1, 2, "left"), (3, 4, "right")]
    assert own_spans(study, "1.mp4") == ([], [])
    [problem] = study.labels.problems
    assert "(1.mp4): The video that was labelled has been changed or replaced" in problem
    with pytest.raises(UserError, match="changed or replaced"):
        drm_tf.train(moved, study.run, gin_param=study.gin_param)
    assert list(read(moved)) == ["day 1/first"]


def test_bad_videos_and_copies_are_named_and_the_rest_are_used(open_study, folder):
    (folder / "bad.mp4").write_text("no video")
    shutil.copy(folder / "0.mp4", folder / "copy.mp4")
    study = open_study()
    assert {each.video.stem for each in study.questions(25)} == {"0", "1", "2", "3"}
    problems = [each.problem for each in study.analysis.videos if each.problem]
    assert "can't be read as a video" in problems[0] and "a copy of 0.mp4" in problems[1]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda study: study.mark("0.mp4", [(3, 2, "left")]), "must end after it starts"),
        (lambda study: study.mark("0.mp4", [(1, 3, "left"), (2, 4, "right")]), "overlap at 2 s"),
        (lambda study: study.mark("0.mp4", [(29, 45, "left")]), "45 s is not in it"),
        (lambda study: study.mark("../0.mp4", [(1, 2, "left")]), "not one of the videos"),
        (lambda study: study.rename("left", " "), "from 1 to 100 characters"),
        (lambda study: study.undo("none"), "nothing to undo"),
    ],
)
def test_a_mistake_is_refused_and_nothing_is_written(open_study, folder, mistake, message):
    study = open_study()
    study.analysis.wait()
    before = (folder / "drm-answers.jsonl").read_bytes()
    with pytest.raises(UserError, match=message):
        mistake(study)
    assert (folder / "drm-answers.jsonl").read_bytes() == before


def test_too_many_hours_are_refused_at_once(open_study, monkeypatch):
    monkeypatch.setattr(videos, "MAX_HOURS", 0.01)
    with pytest.raises(UserError, match="the limit for teaching"):
        open_study()
