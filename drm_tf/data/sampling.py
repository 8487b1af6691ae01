"""Which frames of a clip the model sees, and the size at which they are kept."""

from dataclasses import dataclass

import numpy as np

FRAMES = 20
STORED_HEIGHT, STORED_WIDTH = 160, 320
JPEG_QUALITY = 92
# In frames. One dropped frame, or times rounded to a GIF's hundredths, isn't a change of rate.
MAX_DRIFT = 1.1


@dataclass(frozen=True)
class Sampling:
    """How `count` samplings of 20 equidistant frames are taken from a clip.

    Attributes:
        count: Shifted samplings for the index-shift augmentation.
        max_step: A cap on the gap between frames. Samplings of a longer clip then become
            windows spread over it, and evaluation averages them all.
    """

    count: int = 4
    max_step: int | None = None

    def indices(self, length: int) -> np.ndarray:
        """Frame numbers `[count, 20]` in a clip of `length` frames. Short clips repeat frames."""
        return self._places(length).astype(np.int64)

    def indices_at(self, edges: np.ndarray) -> np.ndarray:
        """Frame numbers `[count, 20]` that are equidistant in time, also at a variable rate.

        Args:
            edges: `[length + 1]` seconds: when each frame comes, and then when the last one goes.
        """
        length = len(edges) - 1
        if is_even(edges):
            return self.indices(length)
        moments = edges[0] + self._places(length) / length * (edges[-1] - edges[0])
        return np.searchsorted(edges[:-1], moments, "right") - 1

    def evaluated_at(self, edges: np.ndarray) -> np.ndarray:
        """The rows of `indices_at` that a clip is labelled from."""
        return self.indices_at(edges)[list(self.evaluated)]

    @property
    def evaluated(self) -> tuple[int, ...]:
        """The samplings whose probabilities are averaged to label a clip."""
        return (self.count // 2,) if self.max_step is None else tuple(range(self.count))

    def _places(self, length: int) -> np.ndarray:
        """`[count, 20]` places in a clip whose frame n lasts from n to n + 1."""
        shifts = (np.arange(self.count)[:, None] + 0.5) / self.count
        if self.max_step is not None and length > FRAMES * self.max_step:
            slack = length - 1 - (FRAMES - 1) * self.max_step
            starts = (
                np.linspace(0, slack, self.count)[:, None] if self.count > 1 else shifts * slack
            )
            return starts.round() + np.arange(FRAMES) * self.max_step + 0.5
        return (np.arange(FRAMES) + shifts) * length / FRAMES


def is_even(edges: np.ndarray) -> bool:
    """Whether frames with these `[length + 1]` edges keep one rate, but for rounding and jitter."""
    times = edges[:-1]
    interval = np.quantile(np.diff(times), 0.5, method="lower")
    drift = np.abs(times - np.linspace(times[0], times[-1], len(times))).max()
    return bool(max(drift, edges[-1] - times[-1] - interval) <= MAX_DRIFT * interval)
