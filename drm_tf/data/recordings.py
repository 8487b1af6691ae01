"""Labelled stretches of time, as label files, records, timelines and scores all hold them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

# Records hold a recording as pieces of 20 frames, which start this many frames apart.
PIECE_STEPS = 18
# Lets a time that was computed, such as 3 * 0.1, meet the boundary that was typed.
_ROUNDING = 1e-6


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


@dataclass(frozen=True)
class Recording:
    """A video that is labelled from `start` to `end`. What no span covers there is background."""

    name: str
    spans: tuple[LabelledSpan, ...]
    start: float
    end: float

    def between(self, start: float, end: float) -> "Recording":
        """One stretch of it, with the spans that reach into that."""
        spans = tuple(span for span in self.spans if span.end > start and span.start < end)
        return Recording(self.name, spans, start, end)


def labels_at(
    spans: Iterable[LabelledSpan],
    times: np.ndarray | Sequence[float],
    classes: Sequence[str],
    background: str,
) -> np.ndarray:
    """The index in `classes` of the label at each time. `times` can have any shape and order.

    Where spans overlap, the one that began later wins, so one that lies inside another is kept.
    """
    index = {name: number for number, name in enumerate(classes)}
    moments = np.asarray(times, float) + _ROUNDING
    order = np.argsort(moments, axis=None, kind="stable")
    rising = moments.ravel()[order]
    labels = np.full(moments.size, index[background])
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        first, stop = np.searchsorted(rising, (span.start, span.end))
        labels[order[first:stop]] = index[span.label]
    return labels.reshape(moments.shape)
