"""One recording's rows in a study's tables: its spans, its totals and its pairs of classes."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations

import numpy as np

from drm_tf.data import intervals
from drm_tf.data.intervals import Interval
from drm_tf.data.recordings import LabelledSpan, Recording, spans_within

SPAN_COLUMNS = ("tier", "label", "start", "end", "seconds", "confidence", "person_share")
BIN_COLUMNS = ("bin_start", "bin_end")
TOTAL_COLUMNS = ("count", "seconds", "share", "mean_seconds", "latency")
PAIR_COLUMNS = ("count", "other_count", "together_seconds", "followed", "mean_lag")
OBSERVED_COLUMNS = ("observed_seconds", "person_share")
_ROUNDING = 1e-6

# A number that is NaN is missing.
Row = tuple[str | float, ...]


@dataclass(frozen=True)
class ObservedTier:
    """One tier of one recording, with people's labels in the model's place where there are any.

    Attributes:
        model_classes: The model's time says nothing about any other class.
    """

    spans: Sequence[LabelledSpan]
    by_anyone: Sequence[Interval]
    by_people: Sequence[Interval]
    model_classes: Collection[str]

    @staticmethod
    def of(
        people: Sequence[Recording], model: Recording | None, model_classes: Collection[str]
    ) -> "ObservedTier":
        """Where several people coded a stretch, the first of them has it."""
        parts, taken = [], list[Interval]()
        for number, coder in enumerate([*people, *filter(None, [model])]):
            free = intervals.without(coder.coded, taken)
            parts += [(span, number) for span in spans_within(coder.spans, free)]
            taken = intervals.union([*taken, *coder.coded])
        spans: list[LabelledSpan] = []
        before = None
        for span, number in sorted(parts, key=lambda part: part[0].start):
            # An act that goes on from one coder's time into another's is still one act.
            goes_on = spans and spans[-1].label == span.label and number != before
            if goes_on and span.start - spans[-1].end <= _ROUNDING:
                span = replace(spans.pop(), end=span.end)
            spans.append(span)
            before = number
        by_people = intervals.union(each for coder in people for each in coder.coded)
        return ObservedTier(spans, taken, by_people, model_classes)

    def observed(self, label: str) -> Sequence[Interval]:
        return self.by_anyone if label in self.model_classes else self.by_people

    def times(self, label: str) -> np.ndarray:
        """`[spans, 2]`, in order."""
        return np.reshape(self._times.get(label, ()), (-1, 2))

    @cached_property
    def _times(self) -> dict[str, np.ndarray]:
        times = defaultdict(list)
        for span in self.spans:
            times[span.label].append(span.times)
        return {label: np.array(own) for label, own in times.items()}


def span_rows(tiers: Mapping[str, ObservedTier]) -> Iterator[Row]:
    spans = ((name, span) for name, tier in tiers.items() for span in tier.spans)
    for name, span in sorted(spans, key=lambda each: each[1].start):
        seconds = span.end - span.start
        share = (
            intervals.seconds_of(intervals.parts_in(span.times, tiers[name].by_people)) / seconds
        )
        yield name, span.label, *span.times, seconds, math.nan if share else span.confidence, share


def summary_rows(
    tiers: Mapping[str, ObservedTier],
    classes: Mapping[str, Sequence[str]],
    bin_seconds: float | None,
) -> Iterator[Row]:
    """A span counts in the bin where it starts, and its seconds in the bins where they lie."""
    end = max((tier.by_anyone[-1][1] for tier in tiers.values() if tier.by_anyone), default=0.0)
    edges = np.array([0.0, end])
    if bin_seconds:
        edges = bin_seconds * np.arange(max(math.ceil(end / bin_seconds - _ROUNDING), 1) + 1)
    for name, tier in tiers.items():
        by_people = np.diff(_seconds_before(edges, tier.by_people))
        for label in classes[name]:
            times = tier.times(label)
            starts, lengths = times[:, 0], np.diff(times).ravel()
            first = np.r_[np.searchsorted(starts, edges[:-1] - _ROUNDING), len(starts)]
            counts, seconds = np.diff(first), np.diff(_seconds_before(edges, times))
            observed = np.diff(_seconds_before(edges, tier.observed(label)))
            # Where nobody looked, a zero would say that nothing happened.
            known, occurs = (np.where(each > _ROUNDING, 1, np.nan) for each in (observed, counts))
            columns = [
                *((edges[:-1], edges[1:]) if bin_seconds else ()),
                counts * known,
                seconds * known,
                seconds / (observed * known),
                np.diff(np.r_[0, lengths.cumsum()][first]) / (counts * occurs),
                (np.r_[starts, np.nan][first[:-1]] - edges[:-1]).clip(0) * occurs,
                observed,
                by_people / (observed * known),
            ]
            yield from ((name, label, *row) for row in np.transpose(columns).tolist())


def pair_rows(
    tiers: Mapping[str, ObservedTier], classes: Mapping[str, Sequence[str]], within: float
) -> Iterator[Row]:
    """Each pair of classes on different tiers, both ways round, in the time observed for both."""
    for (name, tier), (other_name, other_tier) in permutations(tiers.items(), 2):
        shared: dict[tuple[bool, bool], tuple[np.ndarray, float, float]] = {}
        for label in classes[name]:
            for other_label in classes[other_name]:
                key = label in tier.model_classes, other_label in other_tier.model_classes
                if key not in shared:
                    both = intervals.within(tier.observed(label), other_tier.observed(other_label))
                    parts = (intervals.within(both, t.by_people) for t in (tier, other_tier))
                    by_people = sum(map(intervals.seconds_of, parts)) / 2
                    shared[key] = np.ravel(both), intervals.seconds_of(both), by_people
                edges, seconds, by_people = shared[key]
                names = name, label, other_name, other_label
                if seconds:
                    figures = _pair(tier.times(label), other_tier.times(other_label), edges, within)
                    yield *names, *figures, seconds, by_people / seconds
                else:
                    yield *names, *[math.nan] * len(PAIR_COLUMNS), 0.0, math.nan


def _pair(
    one: np.ndarray, other: np.ndarray, observed: np.ndarray, within: float
) -> tuple[float, ...]:
    """From two classes' `[spans, 2]`, and the edges of the time in which both were observed."""
    together = np.diff(_seconds_before(one, other)).sum()
    one, other = (
        times[observed.searchsorted(times[:, 0] + _ROUNDING) % 2 == 1] for times in (one, other)
    )
    starts, ends = one.T
    answers = np.r_[other[:, 0], np.inf][other[:, 0].searchsorted(starts + _ROUNDING)]
    # An answer follows only the latest of the spans that began before it.
    latest = np.minimum(ends + within, np.r_[starts[1:], np.inf]) + _ROUNDING
    lags = (answers - starts)[answers <= latest]
    return len(one), len(other), together, len(lags), lags.mean() if len(lags) else math.nan


def _seconds_before(times: np.ndarray, stretches: Iterable[Interval] | np.ndarray) -> np.ndarray:
    """How much of the stretches, which are in order and don't overlap, lies before each time."""
    edges = np.reshape(stretches, (-1, 2))  # type: ignore[arg-type]
    if not len(edges):
        return np.zeros(times.shape)
    totals = np.r_[0, np.diff(edges).cumsum()]
    return np.interp(times, edges.ravel(), totals.repeat(2)[1:-1])
