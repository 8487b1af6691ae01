"""Scoring predicted timelines against labelled recordings, moment by moment and span by span."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from drm_tf.data.recordings import LabelledSpan, Recording, labels_at
from drm_tf.wording import aligned

# The least intersection over union at which a predicted span counts, for each F1.
OVERLAPS = (0.1, 0.25, 0.5)
_ROUNDING = 1e-9


@dataclass(frozen=True)
class ClassTimelineScore:
    """One class's part of a `TimelineScore`. A figure with nothing to go on is None.

    Attributes:
        seconds: How long the class truly lasts, in all.
        recall: The share of that time that got its label. `frame_accuracy` is its earlier name.
        precision: The share of the time with its label that truly is this class.
        kappa: Of this class against all others.
        labelled_as: The seconds of it that got each label.
    """

    seconds: float
    true_spans: int
    predicted_spans: int
    precision: float | None
    recall: float | None
    frame_accuracy: float | None
    kappa: float | None
    f1_at_10: float | None
    f1_at_25: float | None
    f1_at_50: float | None
    onset_error: float | None
    false_spans_per_minute: float
    labelled_as: dict[str, float]


@dataclass(frozen=True)
class TimelineScore:
    """How well timelines match their recordings' labels, pooled over the recordings.

    Attributes:
        recordings: How many there are, however many stretches each was scored in.
        seconds: The labelled time that was scored.
        frame_accuracy: The share of it with the right label, background included. Time is
            measured exactly, so this doesn't depend on a frame rate.
        background_accuracy: The frame accuracy of labelling nothing.
        kappa: Cohen's, over the same time. It is 0 at chance or below.
        f1_at_50: F1 of the spans, where a predicted one finds at most one true one with its label,
            at an intersection over union of 0.5 or more. Background has no spans.
        onset_error: The median seconds between the starts of the spans that match at 0.1.
        false_spans_per_minute: Predicted spans that overlap no true one with their label.
    """

    recordings: int
    seconds: float
    true_spans: int
    predicted_spans: int
    frame_accuracy: float
    background_accuracy: float
    kappa: float
    f1_at_10: float
    f1_at_25: float
    f1_at_50: float
    onset_error: float | None
    false_spans_per_minute: float
    by_class: dict[str, ClassTimelineScore]

    @property
    def headline(self) -> str:
        return f"frame accuracy {self.frame_accuracy:.1%} and F1 at IoU 0.5 of {self.f1_at_50:.1%}"

    def __str__(self) -> str:
        lines = [
            f"Timelines of {self.recordings} recording(s), {self.seconds / 60:.1f} minutes: "
            f"{self.true_spans} true spans, {self.predicted_spans} predicted",
            f"Frame accuracy: {self.frame_accuracy:.1%} (labelling nothing: "
            f"{self.background_accuracy:.1%}), kappa {self.kappa:.2f}",
            f"F1 at IoU 0.1, 0.25 and 0.5: {self.f1_at_10:.1%}, {self.f1_at_25:.1%} and "
            f"{self.f1_at_50:.1%}",
            f"Median onset error: {_shown(self.onset_error, '{:.2f} s')}",
            f"False spans a minute: {self.false_spans_per_minute:.2f}",
            "",
        ]
        of_time, of_spans = ("Precision", "Recall", "Kappa"), ("F1 0.1", "F1 0.25", "F1 0.5")
        rows = [("Class", "Spans", *of_time, *of_spans, "Onset", "False/min")] + [
            (
                name,
                str(score.true_spans),
                *(_shown(share, "{:.1%}") for share in (score.precision, score.recall)),
                _shown(score.kappa, "{:.2f}"),
                *(_shown(f1, "{:.1%}") for f1 in (score.f1_at_10, score.f1_at_25, score.f1_at_50)),
                _shown(score.onset_error, "{:.2f} s"),
                f"{score.false_spans_per_minute:.2f}",
            )
            for name, score in self.by_class.items()
        ]
        return "\n".join([*lines, aligned(rows)])


@dataclass
class _SpanTally:
    """Counts of spans. `found` has one for each of `OVERLAPS`."""

    true: int = 0
    predicted: int = 0
    false: int = 0
    found: np.ndarray = field(default_factory=lambda: np.zeros(len(OVERLAPS), int))
    onset_errors: list[float] = field(default_factory=list)

    def add(self, other: "_SpanTally") -> None:
        self.true += other.true
        self.predicted += other.predicted
        self.false += other.false
        self.found += other.found
        self.onset_errors += other.onset_errors

    def f1(self, overlap: float) -> float | None:
        spans = self.true + self.predicted
        return 2 * int(self.found[OVERLAPS.index(overlap)]) / spans if spans else None

    @property
    def onset_error(self) -> float | None:
        return float(np.median(self.onset_errors)) if self.onset_errors else None


def score_timelines(
    pairs: Iterable[tuple[Recording, Sequence[LabelledSpan]]],
    classes: Sequence[str],
    background: str,
) -> TimelineScore:
    """Scores each recording's predicted spans, within the part of it that is labelled.

    Args:
        classes: Every label that a span may have. `background` needn't be among them.
    """
    names = list(dict.fromkeys([*classes, background]))
    confusion = np.zeros((len(names), len(names)))
    tallies = {name: _SpanTally() for name in names}
    recordings = set()
    for recording, spans in pairs:
        recordings.add(recording.name)
        true, predicted = (_clip(each, recording, background) for each in (recording.spans, spans))
        times = (time for span in true + predicted for time in (span.start, span.end))
        edges = np.unique([recording.start, recording.end, *times])
        middles = (edges[:-1] + edges[1:]) / 2
        rows, columns = (labels_at(each, middles, names, background) for each in (true, predicted))
        np.add.at(confusion, (rows, columns), np.diff(edges))
        true_of, predicted_of = _by_label(true), _by_label(predicted)
        for label in true_of.keys() | predicted_of.keys():
            tallies[label].add(_match(true_of[label], predicted_of[label]))

    if not (seconds := float(confusion.sum())):
        raise ValueError("`pairs` holds no labelled time to score.")
    total = _SpanTally()
    for tally in tallies.values():
        total.add(tally)
    return TimelineScore(
        recordings=len(recordings),
        seconds=seconds,
        true_spans=total.true,
        predicted_spans=total.predicted,
        frame_accuracy=min(float(confusion.trace()) / seconds, 1.0),
        background_accuracy=float(confusion[names.index(background)].sum()) / seconds,
        kappa=_kappa(confusion) or 0.0,
        f1_at_10=total.f1(0.1) or 0.0,
        f1_at_25=total.f1(0.25) or 0.0,
        f1_at_50=total.f1(0.5) or 0.0,
        onset_error=total.onset_error,
        false_spans_per_minute=60 * total.false / seconds,
        by_class={name: _score_class(confusion, names, name, tallies[name]) for name in names},
    )


def _clip(spans: Iterable[LabelledSpan], part: Recording, background: str) -> list[LabelledSpan]:
    cut = (replace(s, start=max(s.start, part.start), end=min(s.end, part.end)) for s in spans)
    return [span for span in cut if span.end - span.start > _ROUNDING and span.label != background]


def _by_label(spans: Iterable[LabelledSpan]) -> defaultdict[str, list[tuple[float, float]]]:
    times = defaultdict(list)
    for span in spans:
        times[span.label].append((span.start, span.end))
    return times


def _match(true: list[tuple[float, float]], predicted: list[tuple[float, float]]) -> _SpanTally:
    """Pairs one label's spans in one recording, the best overlaps first, and each span once."""
    tally = _SpanTally(len(true), len(predicted))
    true = sorted(true)
    starts, ends = np.reshape(true, (-1, 2)).T
    latest_end = np.maximum.accumulate(ends)
    candidates = []
    for guess, (start, end) in enumerate(predicted):
        touches = False
        for answer in range(latest_end.searchsorted(start), starts.searchsorted(end)):
            true_start, true_end = true[answer]
            if (shared := min(end, true_end) - max(start, true_start)) > _ROUNDING:
                overlap = shared / (max(end, true_end) - min(start, true_start)) + _ROUNDING
                candidates.append((-overlap, answer, abs(start - true_start), guess))
                touches = True
        tally.false += not touches
    used_answers, used_guesses = set(), set()
    for negated, answer, onset_error, guess in sorted(candidates):
        if -negated >= OVERLAPS[0] and answer not in used_answers and guess not in used_guesses:
            used_answers.add(answer)
            used_guesses.add(guess)
            tally.found += -negated >= np.array(OVERLAPS)
            tally.onset_errors.append(onset_error)
    return tally


def _score_class(
    confusion: np.ndarray, names: Sequence[str], name: str, tally: _SpanTally
) -> ClassTimelineScore:
    is_it = np.arange(len(names)) == names.index(name)
    sides = np.stack([is_it, ~is_it])
    against_rest = sides @ confusion @ sides.T
    seconds, labelled = float(against_rest[0].sum()), float(against_rest[:, 0].sum())
    right = float(against_rest[0, 0])
    recall = right / seconds if seconds else None
    return ClassTimelineScore(
        seconds=seconds,
        true_spans=tally.true,
        predicted_spans=tally.predicted,
        precision=right / labelled if labelled else None,
        recall=recall,
        frame_accuracy=recall,
        kappa=_kappa(against_rest),
        f1_at_10=tally.f1(0.1),
        f1_at_25=tally.f1(0.25),
        f1_at_50=tally.f1(0.5),
        onset_error=tally.onset_error,
        false_spans_per_minute=60 * tally.false / float(confusion.sum()),
        labelled_as=dict(zip(names, confusion[is_it][0].round(6).tolist(), strict=True)),
    )


def _kappa(confusion: np.ndarray) -> float | None:
    shares = confusion / confusion.sum()
    chance = shares.sum(axis=0) @ shares.sum(axis=1)
    if chance > 1 - _ROUNDING:
        return None
    return float(np.clip((shares.trace() - chance) / (1 - chance), 0, 1))


def _shown(value: float | None, form: str) -> str:
    return "-" if value is None else form.format(value)
