"""What training does with whole recordings: weigh their moments, and decode their timelines."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from drm_tf.data.description import ClipEntry, Description
from drm_tf.data.recordings import PIECE_STEPS, Recording
from drm_tf.data.windows import moment_times, stretches
from drm_tf.evaluation.decoding import Track

MAX_REPEATS = 8
MIN_RECORDINGS, BLOCKS = 3, 10
# Longer stretches are cut up when a decoding is chosen on them, so that all have a say.
CHOOSING_PIECES = 100


def rarity(labels: np.ndarray, classes: int) -> np.ndarray:
    """For each class, a weight half way, in ratio, between leaving it and balancing it."""
    counts = np.maximum(np.bincount(labels.ravel(), minlength=classes), 1)
    return np.minimum(np.sqrt(counts.max() / counts), MAX_REPEATS)


def balanced_rows(labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The rows of `[pieces, 18]` labels, with those that hold a rare class repeated."""
    weights = rarity(labels[rows], labels.max() + 1)[labels[rows]]
    return np.repeat(rows, weights.max(axis=1).round().astype(int))


def held_out_groups(pieces: Sequence[ClipEntry]) -> list[str]:
    """What is held out together: a subject or a recording, or with too few, a block of time."""
    for groups in ([each.group for each in pieces], [each.recording for each in pieces]):
        if len(set(groups)) >= MIN_RECORDINGS:
            return groups
    return [str(place * BLOCKS // len(pieces)) for place in range(len(pieces))]


def labelled_stretches(
    records: Description, pieces: Sequence[ClipEntry], probabilities: np.ndarray, cut: bool = False
) -> list[tuple[Recording, Track]]:
    """Each unbroken run of the pieces, as its true labels and the probabilities of its moments.

    Args:
        probabilities: `[pieces * 18, classes]`.
        cut: Whether to give short parts in a shuffled order, of which any first few are a sample.
    """
    assert records.step
    recordings, step = {each.name: each for each in records.recordings}, records.step
    by_piece, runs = probabilities.reshape(len(pieces), PIECE_STEPS, -1), stretches(pieces, step)
    if cut:
        runs = [
            run[n : n + CHOOSING_PIECES]
            for run in runs
            for n in range(0, len(run), CHOOSING_PIECES)
        ]
        np.random.default_rng(0).shuffle(runs)
    found = []
    for run in runs:
        first, last = pieces[run[0]], pieces[run[-1]]
        whole = recordings[first.recording]
        start, end = max(whole.start, first.start), min(whole.end, moment_times(last, step)[-1])
        spans = tuple(span for span in whole.spans if span.end > start and span.start < end)
        rows = by_piece[run].reshape(len(run) * PIECE_STEPS, -1)
        # The very first frame ends no step, and takes the label of the next.
        track = Track(records.classes, records.background, first.start, step, np.r_[rows[:1], rows])
        found.append((replace(whole, spans=spans, start=start, end=float(end)), track))
    return found
