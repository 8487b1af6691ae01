"""Sets of time, as intervals of seconds. Each result is in order, and has no overlaps."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence

Interval = tuple[float, float]

ALWAYS: Interval = (0.0, math.inf)
# Less than this is left only by rounding.
_SLIVER = 1e-6


def union(intervals: Iterable[Interval]) -> list[Interval]:
    joined: list[Interval] = []
    for start, end in sorted(each for each in intervals if each[1] - each[0] > _SLIVER):
        if joined and start - joined[-1][1] <= _SLIVER:
            joined[-1] = joined[-1][0], max(joined[-1][1], end)
        else:
            joined.append((start, end))
    return joined


def parts_in(interval: Interval, ordered: Sequence[Interval]) -> list[Interval]:
    """The parts of one interval that lie in others, which are in order and have no overlaps."""
    start, end = interval
    first = bisect_right(ordered, start, key=lambda each: each[1])
    stop = bisect_right(ordered, end, key=lambda each: each[0])
    return union((max(start, low), min(end, high)) for low, high in ordered[first:stop])


def within(intervals: Iterable[Interval], others: Iterable[Interval]) -> list[Interval]:
    ordered = union(others)
    return [part for each in union(intervals) for part in parts_in(each, ordered)]


def without(intervals: Iterable[Interval], holes: Iterable[Interval]) -> list[Interval]:
    edges = [-math.inf, *(time for hole in union(holes) for time in hole), math.inf]
    return within(intervals, zip(edges[::2], edges[1::2], strict=True))


def first_to_last(intervals: Iterable[Interval]) -> list[Interval]:
    """The one interval that just holds them all, or none."""
    times = [time for each in intervals for time in each]
    return union([(min(times), max(times))] if times else [])


def seconds_of(intervals: Iterable[Interval]) -> float:
    return math.fsum(end - start for start, end in intervals)
