"""Labelling the moments of a video as its frames come. Timelines and streams both use this."""

from collections.abc import Sequence

import numpy as np

from drm_tf.data.sampling import FRAMES
from drm_tf.data.windows import REACH
from drm_tf.serving.exported import ExportedModel

CLIP_REACH = (FRAMES - 1) // 2


class Labeller:
    """Takes one frame for each moment, and keeps only the features that a window can still need.

    Args:
        judges_familiarity: Whether to mark moments that are unlike the training clips.

    Attributes:
        moments: How many frames it has been given.
        settled: The moments before this one are given up.
    """

    def __init__(self, model: ExportedModel, judges_familiarity: bool = True) -> None:
        self._model, self._of_recordings = model, model.card.step is not None
        self._familiarity = model.familiarity if judges_familiarity else None
        self._reach = REACH if self._of_recordings else CLIP_REACH
        self._last_frame: list[np.ndarray] = []
        # Row n is the step that ends at moment `_first + n`.
        self._features, self._first = np.zeros((0, 0), "float32"), 1
        self.moments = self.settled = 0

    @property
    def complete(self) -> int:
        """The moments before this one have their whole window, so later frames change nothing."""
        return self.moments - self._reach if self.moments > 2 * self._reach + 1 else 0

    def add(self, frames: Sequence[np.ndarray]) -> None:
        """The next frames, each uint8 `[160, 320, 3]`."""
        joined, self.moments = [*self._last_frame, *frames], self.moments + len(frames)
        self._last_frame = joined[-1:]
        if len(joined) > 1:
            new = self._model.extract(np.stack(joined))
            self._features = np.concatenate([self._features.reshape(-1, new.shape[1]), new])

    def read(self, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """From `settled` up to `stop`: probabilities `[moments, classes]`, and unfamiliarity."""
        centres, last = np.arange(self.settled, stop), self.moments - 1
        if not self._of_recordings:
            # A model of clips has never seen a frozen frame, so it gets the nearest whole window.
            centres = np.clip(centres, min(1 + self._reach, last - self._reach), last - self._reach)
        steps = np.clip(centres[:, None] + np.arange(-self._reach, self._reach + 1), 1, last)
        windows = self._features[steps - self._first]
        familiar = self._familiarity.of(windows) if self._familiarity else np.ones(len(steps), bool)
        return self._model.classify_features(windows), ~familiar

    def settle(self, stop: int) -> None:
        first = max(min(stop - self._reach, self.moments - 1 - 2 * self._reach), self._first)
        self._features = self._features[first - self._first :]
        self.settled, self._first = stop, first
