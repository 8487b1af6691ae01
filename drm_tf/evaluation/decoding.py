"""From each moment's probabilities to spans, by the best path through the whole sequence.

A path earns, at each moment, the probability of its label there, and pays for each change.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
from scipy.ndimage import gaussian_filter

from drm_tf.data.recordings import LabelledSpan, Recording
from drm_tf.evaluation.timelines import score_timelines
from drm_tf.runs.results import Decoding

# Thresholds, costs of a change, and weights of the background.
GRID = ((0.0, 0.25, 0.4, 0.55), (0.25, 0.5, 1.0, 2.0), (0.5, 0.7, 1.0, 1.4, 2.0))
CANDIDATES = [Decoding(*values) for values in product(*GRID)]
# Choosing among them needs no more than this, which bounds its time.
MAX_CHOOSING_MOMENTS = 40_000


@dataclass(frozen=True)
class Track:
    """Class probabilities `[moments, classes]`, `step` seconds apart from `start` on."""

    classes: Sequence[str]
    background: str | None
    start: float
    step: float
    probabilities: np.ndarray

    def spans(self, path: np.ndarray) -> list[LabelledSpan]:
        """A span for each run of one class. It reaches half a step past its moments."""
        edges = [0, *(np.flatnonzero(np.diff(path)) + 1).tolist(), len(path)]
        last, spans = self.start + (len(path) - 1) * self.step, []
        for first, stop in pairwise(edges):
            if (label := path[first]) < len(self.classes):
                start = max(self.start + (first - 0.5) * self.step, self.start)
                end = min(self.start + (stop - 0.5) * self.step, last)
                confidence = round(float(self.probabilities[first:stop, label].mean()), 3)
                spans.append(
                    LabelledSpan(round(start, 3), round(end, 3), self.classes[label], confidence)
                )
        return [span for span in spans if span.end > span.start]

    def earnings(self, decoding: Decoding, barred: np.ndarray | None = None) -> np.ndarray:
        """`[moments, classes + 1]`. The last state is "unlabelled", which the background counts as.

        Args:
            barred: Moments that must stay unlabelled.
        """
        earnings = np.c_[
            self.probabilities, np.full(len(self.probabilities), float(decoding.threshold))
        ]
        if self.background is not None:
            column = self.classes.index(self.background)
            idle = decoding.background_weight * earnings[:, column]
            earnings[:, -1], earnings[:, column] = np.maximum(earnings[:, -1], idle), -np.inf
        if barred is not None:
            earnings[barred, :-1] = -np.inf
        return earnings

    def decode(self, decoding: Decoding, barred: np.ndarray | None = None) -> list[LabelledSpan]:
        return self.spans(best_path(self.earnings(decoding, barred), decoding.change_cost))


def advance(totals: np.ndarray, earnings: np.ndarray, cost: float | np.ndarray) -> np.ndarray:
    """What the best path to each state `[..., states]` has earned, one moment later."""
    return np.maximum(totals - totals.max(axis=-1, keepdims=True), -cost) + earnings


def best_path(
    earnings: np.ndarray, cost: float | np.ndarray, totals: np.ndarray | None = None
) -> np.ndarray:
    """Viterbi's algorithm: states `[moments, ...]` from `[moments, ..., states]`.

    Args:
        totals: What `advance` gave for the moment before, if there was one.
    """
    history = np.empty(earnings.shape, "float32")
    totals = np.zeros(earnings.shape[1:]) if totals is None else totals
    for moment, earned in enumerate(earnings):
        totals = history[moment] = advance(totals, earned, cost)
    path = history.argmax(axis=-1)
    stays = history >= history.max(axis=-1, keepdims=True) - cost
    for moment in range(len(path) - 2, -1, -1):
        later = path[moment + 1]
        stayed = np.take_along_axis(stays[moment], later[..., None], -1)[..., 0]
        path[moment] = np.where(stayed, later, path[moment])
    return path


def choose_decoding(held_out: Sequence[tuple[Recording, Track]]) -> Decoding:
    """The candidate that labels these held-out stretches best, by frames and by spans."""
    pairs: list[list[tuple[Recording, list[LabelledSpan]]]] = [[] for _ in CANDIDATES]
    costs, room = np.array([[each.change_cost] for each in CANDIDATES]), MAX_CHOOSING_MOMENTS
    for truth, track in held_out:
        earnings = np.stack([track.earnings(each).astype("float32") for each in CANDIDATES], 1)
        for own, path in zip(pairs, best_path(earnings, costs).T, strict=True):
            own.append((truth, track.spans(path)))
        if (room := room - len(earnings)) <= 0:
            break
    assert track.background is not None
    scores = [score_timelines(own, track.classes, track.background) for own in pairs]
    # Kappa, because the accuracy of labelling nothing can be hard to beat.
    merits = [score.kappa + (score.f1_at_25 + score.f1_at_50) / 2 for score in scores]
    # A few dozen spans are noisy, so a candidate is judged together with its neighbours.
    smoothed = gaussian_filter(np.reshape(merits, [len(axis) for axis in GRID]), (0.5, 1, 1))
    return CANDIDATES[int(smoothed.argmax())]
