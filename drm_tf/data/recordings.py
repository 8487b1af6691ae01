"""Labelled stretches of time, as label files, records, timelines and scores all hold them."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from drm_tf.data import intervals
from drm_tf.data.intervals import Interval

# Records hold a recording as pieces of 20 frames, which start this many frames apart.
PIECE_STEPS = 18
# Lets a time that was computed, such as 3 * 0.1, meet the boundary that was typed.
_ROUNDING = 1e-6
# An answer codes this much about its moment: about a frame, and no usual rate's exactly.
ANSWER_SECONDS = 0.046
# What a tier is called if its coder gave it no name.
UNNAMED_TIER = "interaction"


@dataclass(frozen=True)
class LabelledSpan:
    """An interaction from `start` up to `end`, in seconds of its video.

    Attributes:
        confidence: A model's trust in it, or 1 for a person's label.
    """

    start: float
    end: float
    label: str
    confidence: float = 1.0

    @property
    def times(self) -> Interval:
        return self.start, self.end


@dataclass(frozen=True)
class TierSpan(LabelledSpan):
    """A span among those of several tiers."""

    tier: str = field(kw_only=True)


AnySpan = TypeVar("AnySpan", bound=LabelledSpan)


@dataclass(frozen=True)
class Tier:
    """Classes that exclude each other, such as one person's acts.

    Attributes:
        given: The coder's name for it, or for the tier that it was split from.
    """

    name: str
    classes: tuple[str, ...]
    given: str


def on_tier(tier: str, label: str) -> str:
    """A class's name where those of several tiers are listed together."""
    return f"{tier}: {label}"


def classes_of_all(tiers: Iterable[Tier], background: str) -> tuple[str, ...]:
    """The background, which the tiers share, and then each one's other classes."""
    acts = (on_tier(t.name, name) for t in tiers for name in t.classes if name != background)
    return background, *acts


@dataclass(frozen=True)
class Recording:
    """One tier of a video, whose classes exclude each other, coded from `start` to `end`.

    In coded time, what no span covers is background. Other time is neither taught nor scored.

    Attributes:
        uncoded: The stretches between `start` and `end` that nobody coded. No span lies in them.
    """

    name: str
    spans: tuple[LabelledSpan, ...]
    start: float
    end: float
    uncoded: tuple[Interval, ...] = ()

    @staticmethod
    def coded_in(
        name: str, spans: Iterable[LabelledSpan], coded: Sequence[Interval]
    ) -> "Recording":
        """With the parts of the spans that lie in these times."""
        [extent] = intervals.first_to_last(coded) or [(0.0, 0.0)]
        uncoded = tuple(intervals.without([extent], coded))
        return Recording(name, tuple(spans_within(spans, coded)), *extent, uncoded)

    @property
    def coded(self) -> list[Interval]:
        return intervals.without([(self.start, self.end)], self.uncoded)

    @property
    def coded_seconds(self) -> float:
        return intervals.seconds_of(self.coded)

    @property
    def answers(self) -> list[Interval]:
        """The stretches that code a single moment. They say nothing of spans' lengths or edges."""
        return [(a, b) for a, b in self.coded if abs(b - a - ANSWER_SECONDS) < 0.0015]

    def without_answers(self) -> "Recording":
        if not (answers := self.answers):
            return self
        spans = spans_within(self.spans, intervals.without(self.coded, answers))
        uncoded = intervals.union([*self.uncoded, *answers])
        return replace(self, spans=tuple(spans), uncoded=tuple(uncoded))

    @property
    def fingerprinted(self) -> dict[str, Any]:
        """Its fields, less one that says nothing, so that earlier records keep their hash."""
        return {key: own for key, own in asdict(self).items() if key != "uncoded" or own}

    def is_coded(self, times: np.ndarray) -> np.ndarray:
        return np.searchsorted(np.ravel(self.coded), times + _ROUNDING, "right") % 2 == 1

    def is_answered(self, times: np.ndarray, step: float) -> np.ndarray:
        """Which of these times, which lie `step` apart, are the nearest to an answer."""
        nearest = np.rint((np.reshape(self.answers, (-1, 2)).mean(axis=1) - times[0]) / step)
        return np.isin(np.arange(len(times)), nearest)

    def between(self, start: float, end: float) -> "Recording":
        """One stretch of it, with the spans that reach into that."""
        spans = tuple(span for span in self.spans if span.end > start and span.start < end)
        uncoded = tuple(intervals.parts_in((start, end), self.uncoded))
        return Recording(self.name, spans, start, end, uncoded)

    def stretches(self, holes: Iterable[Interval] = ()) -> list["Recording"]:
        """Its unbroken stretches of coded time, less any further holes."""
        return [self.between(*each) for each in intervals.without(self.coded, holes)]


def spans_within(spans: Iterable[AnySpan], times: Iterable[Interval]) -> list[AnySpan]:
    """The parts of the spans that lie in these times."""
    ordered = intervals.union(times)
    return [
        replace(span, start=start, end=end)
        for span in spans
        for start, end in intervals.parts_in(span.times, ordered)
    ]


def labels_at(
    spans: Iterable[LabelledSpan],
    times: np.ndarray | Sequence[float],
    classes: Sequence[str],
    background: str,
    step: float = 0.0,
) -> np.ndarray:
    """The index in `classes` of the label at each time. `times` can have any shape and order.

    Where spans overlap, the one that began later wins, so one that lies inside another is kept.

    Args:
        step: The seconds between the times. A span that falls between two then takes the nearer.
    """
    index = {name: number for number, name in enumerate(classes)}
    moments = np.asarray(times, float) + _ROUNDING
    order = np.argsort(moments, axis=None, kind="stable")
    rising = moments.ravel()[order]
    labels = np.full(moments.size, index[background])
    missed = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        first, stop = np.searchsorted(rising, span.times)
        labels[order[first:stop]] = index[span.label]
        if first == stop and span.end - span.start < step:
            missed.append(span)
    for span in sorted(missed, key=lambda span: span.end - span.start):
        middle = (span.start + span.end) / 2
        first, stop = np.searchsorted(rising, (middle - step / 2, middle + step / 2))
        labels[order[first:stop]] = index[span.label]
    return labels.reshape(moments.shape)
