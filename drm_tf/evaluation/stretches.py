"""Unbroken runs of one side's pieces, as the stretches whose timelines are scored."""

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from drm_tf.data.description import ClipEntry, Description
from drm_tf.data.recordings import PIECE_STEPS, Recording
from drm_tf.data.windows import moment_times, stretches
from drm_tf.evaluation.decoding import Track

# Longer stretches are cut up when a decoding is chosen on them, so that all have a say.
CHOOSING_PIECES = 100


def true_stretches(
    records: Description, pieces: Sequence[ClipEntry], most: int | None = None
) -> list[tuple[Recording, list[int]]]:
    """Each coded stretch's true labels, and the places of its pieces: at `most` so many."""
    assert records.step
    recordings, step, found = {each.name: each for each in records.recordings}, records.step, []
    for whole_run in stretches(pieces, step):
        for n in range(0, len(whole_run), most or len(whole_run)):
            run = whole_run[n:][:most]
            first, last = pieces[run[0]], pieces[run[-1]]
            whole = recordings[first.recording]
            start, end = max(whole.start, first.start), min(whole.end, moment_times(last, step)[-1])
            starts = [pieces[place].start for place in run]
            for truth in whole.between(start, float(end)).stretches():
                first_piece = max(bisect_right(starts, truth.start + 1e-6) - 1, 0)
                found.append((truth, run[first_piece : bisect_right(starts, truth.end)]))
    return found


def labelled_stretches(
    records: Description, pieces: Sequence[ClipEntry], probabilities: np.ndarray, cut: bool = False
) -> list[tuple[Recording, Track]]:
    """Each unbroken run of the pieces, as its true labels and the probabilities of its moments.

    Args:
        probabilities: `[pieces * 18, classes]`.
        cut: Whether to give short parts in a shuffled order, of which any first few are a sample.
    """
    assert records.step
    by_piece = probabilities.reshape(len(pieces), PIECE_STEPS, -1)
    runs = true_stretches(records, pieces, CHOOSING_PIECES if cut else None)
    if cut:
        runs = [runs[n] for n in np.random.default_rng(0).permutation(len(runs))]
    found = []
    for truth, run in runs:
        rows = by_piece[run].reshape(len(run) * PIECE_STEPS, -1)
        # The very first frame ends no step, and takes the label of the next.
        start, rows = pieces[run[0]].start, np.r_[rows[:1], rows]
        found.append((truth, Track(records.classes, records.background, start, records.step, rows)))
    return found
