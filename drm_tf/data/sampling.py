"""Which frames of a clip the model sees, and the size at which they are kept."""

from dataclasses import dataclass

import cv2
import numpy as np

FRAMES = 20
STORED_HEIGHT, STORED_WIDTH = 160, 320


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
        shifts = (np.arange(self.count)[:, None] + 0.5) / self.count
        if self.max_step is not None and length > FRAMES * self.max_step:
            slack = length - 1 - (FRAMES - 1) * self.max_step
            starts = (
                np.linspace(0, slack, self.count)[:, None] if self.count > 1 else shifts * slack
            )
            return starts.round().astype(np.int64) + np.arange(FRAMES) * self.max_step
        return ((np.arange(FRAMES) + shifts) * length / FRAMES).astype(np.int64)

    @property
    def evaluated(self) -> tuple[int, ...]:
        """The samplings whose probabilities are averaged to label a clip."""
        return (self.count // 2,) if self.max_step is None else tuple(range(self.count))


def to_stored_size(image: np.ndarray) -> np.ndarray:
    """Resizes `[height, width, ...]` to 160x320 by area, as the SavedModel does."""
    # One axis at a time: OpenCV drops area averaging for both if either axis grows.
    image = cv2.resize(image, (image.shape[1], STORED_HEIGHT), interpolation=cv2.INTER_AREA)
    return cv2.resize(image, (STORED_WIDTH, STORED_HEIGHT), interpolation=cv2.INTER_AREA)
