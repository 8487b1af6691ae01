"""The stretches into which sides and held-out parts divide recordings. No frame is in two."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from drm_tf.data import intervals
from drm_tf.data.description import ClipEntry
from drm_tf.data.intervals import Interval
from drm_tf.data.recordings import ANSWER_SECONDS, Recording
from drm_tf.data.windows import WINDOW_STEPS
from drm_tf.evaluation.stretches import true_stretches
from drm_tf.features.extractor import Steps
from drm_tf.fitting.dataset import Dataset
from drm_tf.fitting.examples import MIN_GROUPS, PARTS, linked

# An answer is judged by the path through this many steps to either side of it.
ANSWER_REACH = 12


@dataclass(frozen=True)
class Stretch:
    """Unbroken time of one recording, of which some may be uncoded.

    Attributes:
        steps: Those of the whole recording. Step n ends at moment n + 1.
        origin: The second of the recording's first moment.
        moments: Those that cover it, counted from the recording's first.
        context: The first and the last step that its windows may read.
    """

    truth: Recording
    group: str
    steps: Steps
    origin: float
    step: float
    moments: range
    context: tuple[int, int]

    @staticmethod
    def whole(truth: Recording, group: str, steps: Steps, origin: float, step: float) -> "Stretch":
        """All of a recording, however little of it is coded."""
        start, end = min(truth.start, origin), max(truth.end, origin + len(steps) * step)
        uncoded = tuple(intervals.without([(start, end)], truth.coded))
        truth = replace(truth, start=start, end=end, uncoded=uncoded)
        return Stretch(
            truth, group, steps, origin, step, range(len(steps) + 1), (0, len(steps) - 1)
        )

    @property
    def times(self) -> np.ndarray:
        return self.origin + self.step * np.arange(self.moments.start, self.moments.stop)

    @property
    def judged(self) -> list[Interval]:
        """The time that must be labelled in order to score it."""
        truth, reach = self.truth, ANSWER_REACH * self.step
        around = ((start - reach, end + reach) for start, end in truth.answers)
        return intervals.within([*truth.coded, *around], [(truth.start, truth.end)])

    def part(self, start: float, end: float) -> "Stretch":
        """Its windows still read all that this one's do."""
        first, last = ((time - self.origin) / self.step for time in (start, end))
        stop = min(math.ceil(round(last, 3)) + 1, self.moments.stop)
        moments = range(min(max(math.floor(round(first, 3)), self.moments.start), stop - 1), stop)
        return replace(self, truth=self.truth.between(start, end), moments=moments)

    def closed_part(self, start: float, end: float) -> "Stretch":
        """Its windows read no frame of the rest."""
        part, (low, high) = self.part(start, end), self.context
        high = high if end >= self.truth.end else min(max(part.moments.stop - 3, low), high)
        low = low if start <= self.truth.start else min(max(part.moments.start, low), high)
        return replace(part, context=(low, high))

    def blocks(self, moments: float) -> list[Interval]:
        """Its time, divided so that each block has about this many judged moments."""
        edges = np.reshape(self.judged, (-1, 2))
        totals = np.r_[0, np.cumsum(edges[:, 1] - edges[:, 0])]
        count = max(round(totals[-1] / self.step / moments), 1)
        shares = np.linspace(0, totals[-1], count + 1)[1:-1]
        inner = np.interp(shares, totals.repeat(2)[1:-1], edges.ravel()) if count > 1 else []
        return list(pairwise([self.truth.start, *map(float, inner), self.truth.end]))


def side_of(data: Dataset, pieces: Sequence[ClipEntry]) -> list[Stretch]:
    """The pieces' coded time, with the nearer half of any uncoded time before the other side's."""
    described, own, groups = data.description, defaultdict(list), {}
    assert described.step
    for truth, run in true_stretches(described, pieces):
        own[truth.name].append((truth.start, truth.end))
        groups[truth.name, truth.start] = pieces[run[0]].group
    wholes, found = {recording.name: recording for recording in described.recordings}, []
    for name, parts in own.items():
        [steps], ordered = data.features[name], intervals.union(parts)
        whole = Stretch.whole(wholes[name], "", steps, data.starts[name], described.step)
        if described.shards:  # Records fill up their last piece with a frozen frame.
            moments = math.ceil(round((wholes[name].end - whole.origin) / whole.step, 3))
            whole = replace(whole, context=(0, max(min(moments - 1, len(steps)) - 1, 0)))
        first, last = whole.truth.start, whole.truth.end
        # An answer on the edge of a piece reaches a little into the next.
        others = intervals.without(whole.truth.coded, parts)
        others = [(start, end) for start, end in others if end - start > 0.75 * ANSWER_SECONDS]
        for start, end in intervals.without([(first, last)], others):
            if inside := intervals.parts_in((start, end), ordered):
                start = start if start == first else (start + inside[0][0]) / 2
                end = end if end == last else (end + inside[-1][1]) / 2
                group = groups[name, inside[0][0]]
                found.append(replace(whole.closed_part(start, end), group=group))
    return found


def held_out_together(
    stretches: Sequence[Stretch], twins: Iterable[tuple[str, str]]
) -> tuple[Sequence[Stretch], np.ndarray]:
    """A number for each subject or recording. With too few, the stretches are cut into blocks."""
    names, twins = [each.truth.name for each in stretches], list(twins)
    for keys in ([each.group for each in stretches], names):
        if (groups := linked(names, keys, twins)).max() + 1 >= MIN_GROUPS:
            return stretches, groups
    judged = sum(intervals.seconds_of(each.judged) / each.step for each in stretches)
    length = max(judged / PARTS, 2 * WINDOW_STEPS)
    blocks = [each.closed_part(*times) for each in stretches for times in each.blocks(length)]
    # Blocks of a recording and of its copy can't be told apart by time.
    copied = {name for pair in twins for name in pair}
    keys = ["" if each.truth.name in copied else str(n) for n, each in enumerate(blocks)]
    return blocks, np.unique(keys, return_inverse=True)[1]
