"""From each moment's probabilities to spans."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from drm_tf.data.recordings import LabelledSpan
from drm_tf.evaluation.paths import Costs
from drm_tf.runs.results import Decoding


@dataclass(frozen=True)
class Track:
    """Class probabilities `[moments, classes]`, `step` seconds apart from `start` on.

    Attributes:
        edges: `[moments]`, the evidence that a label changes just before each, if the head has any.
    """

    classes: Sequence[str]
    background: str | None
    start: float
    step: float
    probabilities: np.ndarray
    edges: np.ndarray | None = None

    @property
    def edge_evidence(self) -> np.ndarray:
        return np.zeros(len(self.probabilities)) if self.edges is None else self.edges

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
        return earnings.astype("float32")

    def decode(self, decoding: Decoding, barred: np.ndarray | None = None) -> list[LabelledSpan]:
        costs, earnings = Costs.of([decoding], len(self.classes)), self.earnings(decoding, barred)
        spans = self.spans(costs.best_path(earnings[:, None], self.edge_evidence)[:, 0])
        return [replace(span, confidence=decoding.confidence(span.confidence)) for span in spans]
