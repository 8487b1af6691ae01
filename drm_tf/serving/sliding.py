"""Sliding the model over a recording, with each pair of frames extracted once."""

from collections import deque
from collections.abc import Iterator

import numpy as np
from scipy.ndimage import convolve1d

from drm_tf.data.sampling import FRAMES
from drm_tf.serving.exported import ExportedModel
from drm_tf.serving.grid import TimeGrid

PAIRS = FRAMES - 1


def running_probabilities(model: ExportedModel, grid: TimeGrid) -> np.ndarray:
    """Class probabilities `[moments, classes]` at each moment of the grid.

    A moment gets the mean of the runs of 20 frames around it, weighted toward those that have it
    in the middle: a run that catches only the edge of an action is unlike any training clip.
    """
    of_runs = np.concatenate(list(_classify_runs(model, grid)), dtype=np.float64)
    # A run's centre lies between two moments, and so does that of an even number of weights.
    centred = np.pad(of_runs, [(FRAMES // 2, FRAMES // 2 - 1), (0, 0)])
    reach = round(grid.window / grid.step / 2)
    weights = np.hanning(2 * reach + 2)[1:-1]
    votes = convolve1d(centred, weights, axis=0, mode="constant")
    return votes / votes.sum(axis=1, keepdims=True)


def _classify_runs(model: ExportedModel, grid: TimeGrid) -> Iterator[np.ndarray]:
    """Yields probabilities `[runs, classes]`, in order, for every run of 20 frames."""
    recent: deque[np.ndarray] = deque(maxlen=PAIRS)
    for chunk in grid.chunks("Labelling"):
        runs = []
        for features in model.extract(chunk):
            recent.append(features)
            if len(recent) == PAIRS:
                runs.append(np.stack(recent))
        yield model.classify_features(np.stack(runs))
