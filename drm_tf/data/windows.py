"""The window of steps from which a head labels one moment of a whole recording.

A head reads 19 vectors. For a moment these are means over bins of steps, which widen with their
distance from it: edges stay sharp, and seconds of context come with them. The modern model
also reads four wide means, out to about ten seconds either side.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np

from drm_tf.data.description import ClipEntry, Description
from drm_tf.data.recordings import PIECE_STEPS, labels_at

# In steps, outward from the moment's own. Stored models were trained with these.
BIN_WIDTHS = (1, 1, 1, 2, 2, 3, 4, 6, 8)
REACH = sum(BIN_WIDTHS)
WINDOW_STEPS = 2 * REACH + 1
# The modern model's two further means on each side: their nearest and furthest steps.
WIDE_BINS = ((6, REACH), (REACH + 1, 76))
WIDE_REACH = WIDE_BINS[-1][1]
WIDE_WINDOW_STEPS = 2 * WIDE_REACH + 1
PIECES_IN_REACH = -(-REACH // PIECE_STEPS)
MAX_REPEATS = 8


@cache
def pooling_matrix(steps: int) -> np.ndarray:
    """`[19, steps]`: the bins about the middle step. The first and last stand in for any beyond."""
    ends = np.cumsum(BIN_WIDTHS).tolist()
    after = [(before + 1, end) for before, end in pairwise([0, *ends])]
    return _means([*_mirrored(after), (0, 0), *after], steps)


@cache
def wide_matrix(steps: int) -> np.ndarray:
    """`[4, steps]`: likewise for the wide means."""
    return _means([*_mirrored(WIDE_BINS), *WIDE_BINS], steps)


def _mirrored(bins: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    return [(-last, -first) for first, last in reversed(bins)]


def _means(bins: Sequence[tuple[int, int]], steps: int) -> np.ndarray:
    sources = (np.clip(np.arange(a, b + 1) + steps // 2, 0, steps - 1) for a, b in bins)
    return np.array([np.bincount(own, minlength=steps) / len(own) for own in sources], "float32")


def moment_times(piece: ClipEntry, step: float) -> np.ndarray:
    """The seconds of the 18 moments that a piece holds. Each is the later frame of a step."""
    return piece.start + step * np.arange(1, PIECE_STEPS + 1)


def moment_labels(records: Description, pieces: Sequence[ClipEntry]) -> np.ndarray:
    """Class indices `[pieces, 18]`."""
    assert records.step and records.background
    labels, rows = np.zeros((len(pieces), PIECE_STEPS), "int32"), defaultdict(list)
    for row, piece in enumerate(pieces):
        rows[piece.recording].append(row)
    for recording in records.recordings:
        if own := rows[recording.name]:
            times = np.array([moment_times(pieces[row], records.step) for row in own])
            labels[own] = labels_at(
                recording.spans, times, records.classes, records.background, records.step
            )
    return labels


def rarity(labels: np.ndarray, classes: int) -> np.ndarray:
    """For each class, a weight half way, in ratio, between leaving it and balancing it."""
    counts = np.maximum(np.bincount(labels.ravel(), minlength=classes), 1)
    return np.minimum(np.sqrt(counts.max() / counts), MAX_REPEATS)


def stretches(pieces: Sequence[ClipEntry], step: float) -> list[list[int]]:
    """The places of these pieces, in runs that follow each other in one recording."""
    order = sorted(range(len(pieces)), key=lambda n: (pieces[n].recording, pieces[n].start))
    runs = [order[:1]] if order else []
    for before, place in pairwise(order):
        gap = pieces[place].start - pieces[before].start
        if pieces[place].recording != pieces[before].recording or gap > 1.5 * PIECE_STEPS * step:
            runs.append([])
        runs[-1].append(place)
    return runs


@dataclass(frozen=True)
class Neighbours:
    """For each row of a feed, the rows around it in time.

    Attributes:
        rows: `[rows, 5]`: two pieces before, itself, and two after.
        bounds: `[rows, 2]`: the first and last of those 90 steps that exist. A window never
            reaches into another recording, nor across a split.
    """

    rows: np.ndarray
    bounds: np.ndarray

    @staticmethod
    def among(runs: Iterable[Sequence[int]], count: int) -> "Neighbours":
        offsets = np.arange(-PIECES_IN_REACH, PIECES_IN_REACH + 1)
        rows, bounds = np.zeros((count, len(offsets)), "int32"), np.zeros((count, 2), "int32")
        for run in map(np.array, runs):
            places = np.arange(len(run))[:, None]
            near = np.clip(places + offsets, 0, len(run) - 1)
            rows[run] = run[near]
            bounds[run] = (near[:, [0, -1]] - places + PIECES_IN_REACH) * PIECE_STEPS
        return Neighbours(rows, bounds + np.array([0, PIECE_STEPS - 1], "int32"))
