"""Writing all that a study comes to: the run, the timelines, the tables and her own labels."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from data_prep.clips import Request
from data_prep.sources.recordings import BACKGROUND
from data_prep.sources.spelling import spelled_as_text
from drm_tf import api, files
from drm_tf.data import intervals
from drm_tf.data.accounts import Account, Annotation
from drm_tf.data.description import EARLIER
from drm_tf.data.receipts import is_edited, publish_keeping_edits
from drm_tf.data.recordings import LabelledSpan, Recording, TierSpan
from drm_tf.errors import UserError
from drm_tf.experiments.study_labels import peoples_accounts
from drm_tf.runs.run import Run
from drm_tf.serving.batch import TimelineBatch
from drm_tf.serving.card import card_of
from drm_tf.serving.outputs.elan import answers_to_eaf
from drm_tf.serving.outputs.saved_timelines import FOLDER_KIND, find_timelines, one_for_each_video
from drm_tf.serving.outputs.study_tables import csv_file, write_tables, write_totals
from drm_tf.serving.outputs.timeline_files import SUFFIXES
from drm_tf.serving.recognizer import Recognizer
from drm_tf.teaching.labels import Labels
from drm_tf.teaching.scores import Total
from drm_tf.teaching.videos import StudyVideo


@dataclass(frozen=True)
class Written:
    """Where it all is.

    Attributes:
        totals: For each tier, each class's share of the time.
        problems: The videos that got no timeline, and why.
    """

    run: Path
    timelines: Path
    tables: Path
    answers: Path
    recordings: int
    totals: Mapping[str, Mapping[str, Total]]
    problems: Sequence[str]


def write(
    labels: Labels,
    videos: Sequence[StudyVideo],
    totals: Mapping[str, Mapping[str, Total]],
    run: Path,
    out: Path,
    training: dict[str, Any],
) -> Written:
    """`training` has further arguments of `train`. What the page lists as unusable is left out."""
    answers = write_answers(labels, out)
    options: dict[str, Any] = training | {"skip_bad": True}
    api.train(labels.folder, run, **options)
    recognizer = Recognizer(run, training["cache"])
    annotations = {video.path: _annotation(labels, video) for video in videos}
    outcomes = list(TimelineBatch(recognizer, out).write(list(annotations), annotations.get))
    _remove_outdated(out, run, recognizer.card.model_id)
    found = find_timelines(out)
    people = [
        Account(video.path, {tier.name: labels.truth(video, tier.name) for tier in labels.tiers})
        for video in videos
    ]
    people += peoples_accounts(found, [], Request("custom"))
    tables = write_tables(out, one_for_each_video(found, recognizer.card.model_id), people)
    rows = (
        (tier, name, own.corrected, own.guessed, own.observed_seconds)
        for tier, by_class in totals.items()
        for name, own in by_class.items()
    )
    write_totals(tables, rows)
    failed = [str(each) for _, each in outcomes if isinstance(each, UserError)]
    return Written(run.absolute(), out, tables, answers, len(videos) - len(failed), totals, failed)


def write_answers(labels: Labels, out: Path) -> Path:
    """What she said herself, with her background: one CSV, and an ELAN file for each video."""
    files.claim_folder(out, FOLDER_KIND)
    folder = out / "answers"
    with csv_file(folder / "answers.csv") as table:
        table.writerow(["path", "tier", "label", "start", "end", "kind"])
        for video in (each for each in labels.videos if not each.problem):
            own = {t.name: list(_own_spans(labels, video, t.name)) for t in labels.tiers}
            for tier, spans in own.items():
                table.writerows(
                    [*map(spelled_as_text, (video.name, tier, span.label)), *span.times, kind]
                    for span, kind in spans
                )
            if any(own.values()):
                target = folder / f"{video.name}.eaf"
                plain = {tier: [span for span, _ in spans] for tier, spans in own.items()}
                with publish_keeping_edits(target) as eaf:
                    eaf.write_bytes(answers_to_eaf(plain, video.path, target.parent))
    return folder


def _own_spans(labels: Labels, video: StudyVideo, tier: str) -> Iterator[tuple[LabelledSpan, str]]:
    truth = Recording.coded_in(video.name, *labels.taught.over((video.signature, tier)))
    moments = set(truth.answers)
    drawn = {each.seconds for each in labels.answers(video, tier) if each.pool}
    for span in _with_background(truth):
        kind = "random answer" if round(sum(span.times) / 2, 3) in drawn else "answer"
        yield span, kind if span.times in moments else "span"


def _with_background(truth: Recording) -> list[LabelledSpan]:
    idle = intervals.without(truth.coded, (span.times for span in truth.spans))
    spans = [*truth.spans, *(LabelledSpan(*times, BACKGROUND) for times in idle)]
    return sorted(spans, key=lambda span: span.start)


def _annotation(labels: Labels, video: StudyVideo) -> Annotation | None:
    spans = [
        TierSpan(*span.times, span.label, tier=tier.name)
        for tier in labels.tiers
        for span in _with_background(labels.truth(video, tier.name).without_answers())
    ]
    return Annotation(spans, is_sparse=True) if spans else None


def _remove_outdated(out: Path, run: Path, model_id: str) -> None:
    """The timelines of this run's earlier models, unless someone has edited a file of theirs."""
    earlier = set()
    for each in Run.all_in(run / EARLIER):
        with suppress(UserError):
            earlier.add(card_of(each, each.choose_fold(None)).model_id)
    found = find_timelines(out)
    replaced = {each.video for each in found if each.model_id == model_id}
    for timeline in found:
        paths = [Path(f"{timeline.file.with_suffix('')}.{suffix}") for suffix in SUFFIXES]
        is_outdated = timeline.model_id in earlier - {model_id} and timeline.video in replaced
        if is_outdated and not any(p.exists() and is_edited(p, timeline.file.stem) for p in paths):
            for path in paths:
                path.unlink(missing_ok=True)
