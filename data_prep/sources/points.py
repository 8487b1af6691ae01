"""Events that have no length, as the spans that a model can learn."""

import math
from collections.abc import Sequence

from data_prep.clips import CHANGES, Points
from drm_tf.data.intervals import Interval
from drm_tf.usage import bare_flag


def spans_of_points(times: Sequence[float], how: Points, end: float) -> list[Interval]:
    """A span for each point of one tier, in a video that is coded until `end`.

    A brief span has its point in the middle, and reaches at most half way to the next point, so
    that two events stay two.
    """
    order = sorted(set(times))
    spans = {}
    neighbours = zip([-math.inf, *order], order, [*order[1:], math.inf], strict=False)
    for before, time, after in neighbours:
        if how == CHANGES:
            first, last = time, after
        else:
            reach = float(how) / 2
            first = max(time - reach, (before + time) / 2)
            last = min(time + reach, (time + after) / 2)
        # A point past the end keeps its place, where it is reported as outside its video.
        spans[time] = round(max(first, 0.0), 6), round(min(last, end) if time <= end else last, 6)
    return [spans[time] for time in times]


def how_to_read_points() -> str:
    return (
        f"{bare_flag('--points', '1')} learns each as a span of one second, and "
        f"{bare_flag('--points', CHANGES)} as the start of a state that lasts until the next."
    )
