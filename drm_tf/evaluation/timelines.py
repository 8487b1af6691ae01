"""Scoring predicted timelines against labelled recordings, moment by moment and span by span."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from drm_tf.data.recordings import ANSWER_SECONDS, LabelledSpan, Recording, labels_at, on_tier
from drm_tf.wording import aligned, shown

# The least intersection over union at which a predicted span counts, for each F1.
OVERLAPS = (0.1, 0.25, 0.5)
_ROUNDING = 1e-9

# An unbroken stretch with its true labels, and the spans that were found in it or around it.
TimelinePair = tuple[Recording, Sequence[LabelledSpan]]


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
        kappa: Cohen's, over the same time. It is 0 at chance, and negative below that.
        f1_at_50: F1 of the spans, where a predicted one finds at most one true one with its label,
            at an intersection over union of 0.5 or more. Background has no spans. Answers alone
            give no F1.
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
    f1_at_10: float | None
    f1_at_25: float | None
    f1_at_50: float | None
    onset_error: float | None
    false_spans_per_minute: float
    by_class: dict[str, ClassTimelineScore]

    @property
    def headline(self) -> str:
        if self.f1_at_50 is None:
            return f"accuracy {self.frame_accuracy:.1%} on answered moments"
        return f"frame accuracy {self.frame_accuracy:.1%} and F1 at IoU 0.5 of {self.f1_at_50:.1%}"

    def __str__(self) -> str:
        if self.f1_at_50 is None:
            return self._of_answers()
        lines = [
            f"Timelines of {self.recordings} recording(s), {self.seconds / 60:.1f} minutes: "
            f"{self.true_spans} true spans, {self.predicted_spans} predicted",
            f"Frame accuracy: {self.frame_accuracy:.1%} (labelling nothing: "
            f"{self.background_accuracy:.1%}), kappa {self.kappa:.2f}",
            f"F1 at IoU 0.1, 0.25 and 0.5: {self.f1_at_10:.1%}, {self.f1_at_25:.1%} and "
            f"{self.f1_at_50:.1%}",
            f"Median onset error: {shown(self.onset_error, '{:.2f} s')}",
            f"False spans a minute: {self.false_spans_per_minute:.2f}",
            "",
        ]
        of_time, of_spans = ("Precision", "Recall", "Kappa"), ("F1 0.1", "F1 0.25", "F1 0.5")
        rows = [("Class", "Spans", *of_time, *of_spans, "Onset", "False/min")] + [
            (
                name,
                str(score.true_spans),
                *(shown(share, "{:.1%}") for share in (score.precision, score.recall)),
                shown(score.kappa, "{:.2f}"),
                *(shown(f1, "{:.1%}") for f1 in (score.f1_at_10, score.f1_at_25, score.f1_at_50)),
                shown(score.onset_error, "{:.2f} s"),
                f"{score.false_spans_per_minute:.2f}",
            )
            for name, score in self.by_class.items()
        ]
        return "\n".join([*lines, aligned(rows)])

    def _of_answers(self) -> str:
        rows = [("Class", "Answers", "Precision", "Recall")] + [
            (
                name,
                str(round(score.seconds / ANSWER_SECONDS)),
                *(shown(share, "{:.1%}") for share in (score.precision, score.recall)),
            )
            for name, score in self.by_class.items()
        ]
        return (
            f"Accuracy on the answers in {self.recordings} recording(s): {self.frame_accuracy:.1%} "
            f"(labelling nothing: {self.background_accuracy:.1%}), kappa {self.kappa:.2f}\n"
            f"Answers are single moments, so they give no F1 of spans.\n\n{aligned(rows)}"
        )


@dataclass
class SpanTally:
    """Counts of spans. `found` has one for each of `OVERLAPS`."""

    true: int = 0
    predicted: int = 0
    false: int = 0
    found: np.ndarray = field(default_factory=lambda: np.zeros(len(OVERLAPS), int))
    onset_errors: list[float] = field(default_factory=list)

    @staticmethod
    def sum(tallies: Iterable["SpanTally"]) -> "SpanTally":
        total = SpanTally()
        for each in tallies:
            total.add(each)
        return total

    def add(self, other: "SpanTally") -> None:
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


@dataclass
class Tally:
    """All that one tier's scores are made from.

    Attributes:
        confusion: Seconds `[true, predicted]`, in the order of `spans`.
        spans: For each class, with the background.
        shows_spans: Whether any of it is more than answers, which are single moments.
    """

    background: str
    confusion: np.ndarray
    spans: dict[str, SpanTally]
    recordings: set[str]
    shows_spans: bool = False

    @staticmethod
    def of(pairs: Iterable[TimelinePair], classes: Sequence[str], background: str) -> "Tally":
        names = list(dict.fromkeys([*classes, background]))
        confusion = np.zeros((len(names), len(names)))
        tally = Tally(background, confusion, {name: SpanTally() for name in names}, set())
        for recording, spans in pairs:
            tally.recordings.add(recording.name)
            edges, rows, columns = side_by_side(recording, spans, names, background)
            np.add.at(confusion, (rows, columns), np.diff(edges))
            if recording.answers:
                continue
            tally.shows_spans = True
            true, predicted = (
                _by_label(_clip(each, recording, background)) for each in (recording.spans, spans)
            )
            for label in true.keys() | predicted.keys():
                tally.spans[label].add(_match(true[label], predicted[label]))
        return tally

    @property
    def all_spans(self) -> SpanTally:
        return SpanTally.sum(self.spans.values())

    def against_rest(self, name: str) -> np.ndarray:
        """The confusion `[2, 2]` of one class and all the others."""
        is_it = np.array([each == name for each in self.spans])
        sides = np.stack([is_it, ~is_it])
        return sides @ self.confusion @ sides.T


def score_timelines(
    pairs: Iterable[TimelinePair], classes: Sequence[str], background: str
) -> TimelineScore:
    """Scores each recording's predicted spans, within the part of it that is labelled.

    Args:
        classes: Every label that a span may have. `background` needn't be among them.
    """
    tally = Tally.of(pairs, classes, background)
    if not (seconds := float(tally.confusion.sum())):
        raise ValueError("`pairs` holds no labelled time to score.")
    total, idle = tally.all_spans, list(tally.spans).index(background)
    f1_at_10, f1_at_25, f1_at_50 = (
        (total.f1(each) or 0.0) if tally.shows_spans else None for each in OVERLAPS
    )
    return TimelineScore(
        recordings=len(tally.recordings),
        seconds=seconds,
        true_spans=total.true,
        predicted_spans=total.predicted,
        frame_accuracy=min(float(tally.confusion.trace()) / seconds, 1.0),
        background_accuracy=float(tally.confusion[idle].sum()) / seconds,
        kappa=_kappa(tally.confusion) or 0.0,
        f1_at_10=f1_at_10,
        f1_at_25=f1_at_25,
        f1_at_50=f1_at_50,
        onset_error=total.onset_error,
        false_spans_per_minute=60 * total.false / seconds,
        by_class={name: _score_class(tally, name) for name in tally.spans},
    )


def with_kappas_of_tiers(
    pooled: TimelineScore, tiers: Mapping[str, TimelineScore]
) -> TimelineScore:
    """No coder could confuse classes of different tiers, so chance is reckoned within each."""
    confusions = (
        np.array([list(each.labelled_as.values()) for each in score.by_class.values()])
        for score in tiers.values()
    )
    own = {
        on_tier(tier, name): each.kappa
        for tier, score in tiers.items()
        for name, each in score.by_class.items()
    }
    by_class = {
        name: replace(each, kappa=own.get(name, each.kappa))
        for name, each in pooled.by_class.items()
    }
    return replace(pooled, kappa=_kappa(*confusions) or 0.0, by_class=by_class)


def side_by_side(
    recording: Recording, spans: Sequence[LabelledSpan], names: Sequence[str], background: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The times `[n + 1]` at which either label changes, and the two labels `[n]` between them."""
    true, predicted = (_clip(each, recording, background) for each in (recording.spans, spans))
    times = (time for span in true + predicted for time in (span.start, span.end))
    edges = np.unique([recording.start, recording.end, *times])
    middles = (edges[:-1] + edges[1:]) / 2
    rows, columns = (labels_at(each, middles, names, background) for each in (true, predicted))
    return edges, rows, columns


def cohens_kappa(*confusions: np.ndarray) -> np.ndarray:
    """From seconds `[..., classes, classes]`. It is NaN where chance alone would always agree.

    Given those of several tiers, it pools the time agreed, and the time that chance would agree.
    """
    seconds = agreed = chance = np.zeros(())
    for each in confusions:
        whole = each.sum(axis=(-2, -1))
        products = (each.sum(axis=-1) * each.sum(axis=-2)).sum(axis=-1)
        seconds, agreed = seconds + whole, agreed + np.trace(each, axis1=-2, axis2=-1)
        chance = chance + products / np.maximum(whole, _ROUNDING)
    possible = np.where(seconds - chance > _ROUNDING * seconds, seconds - chance, np.nan)
    return np.minimum((agreed - chance) / possible, 1)


def _clip(spans: Iterable[LabelledSpan], part: Recording, background: str) -> list[LabelledSpan]:
    cut = (replace(s, start=max(s.start, part.start), end=min(s.end, part.end)) for s in spans)
    return [span for span in cut if span.end - span.start > _ROUNDING and span.label != background]


def _by_label(spans: Iterable[LabelledSpan]) -> defaultdict[str, list[tuple[float, float]]]:
    times = defaultdict(list)
    for span in spans:
        times[span.label].append((span.start, span.end))
    return times


def _match(true: list[tuple[float, float]], predicted: list[tuple[float, float]]) -> SpanTally:
    """Pairs one label's spans in one recording, the best overlaps first, and each span once."""
    tally = SpanTally(len(true), len(predicted))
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


def _score_class(whole: Tally, name: str) -> ClassTimelineScore:
    names, tally, against_rest = list(whole.spans), whole.spans[name], whole.against_rest(name)
    row = whole.confusion[names.index(name)]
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
        false_spans_per_minute=60 * tally.false / float(whole.confusion.sum()),
        labelled_as=dict(zip(names, row.round(6).tolist(), strict=True)),
    )


def _kappa(*confusions: np.ndarray) -> float | None:
    return None if np.isnan(kappa := cohens_kappa(*confusions)) else float(kappa)
