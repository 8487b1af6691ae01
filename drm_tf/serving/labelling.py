"""Labelling the moments of a video as its frames come. Timelines and streams both use this."""

from collections.abc import Sequence

import numpy as np

from drm_tf.serving.runtime import Runtime

# Probabilities `[moments, classes]`, the evidence of an edge at each moment, and which of them are
# unfamiliar.
Labels = tuple[np.ndarray, np.ndarray, np.ndarray]


class Labeller:
    """Takes one frame for each moment, and keeps only the features that a window can still need.

    Args:
        judges_familiarity: Whether to mark moments that are unlike the training clips.

    Attributes:
        moments: How many moments it has been given.
        released: The moments before this one are given up.
    """

    def __init__(self, model: Runtime, judges_familiarity: bool = True) -> None:
        self._model, self._of_recordings = model, model.card.step is not None
        self._familiarity = model.familiarity if judges_familiarity else None
        self._reach = model.card.window // 2
        self._state: object = None
        # Row n is the step that ends at moment `_first + n`.
        self._features, self._first = np.zeros((0, 0), "float32"), 1
        self.moments = self.released = 0

    @property
    def whole(self) -> int:
        """The moments before this one have their whole window, so later frames change nothing."""
        return self.moments - self._reach if self.moments > 2 * self._reach + 1 else 0

    def add(self, pictures: Sequence[np.ndarray]) -> None:
        """The next frames, as the model prepared them. The first call needs two or more."""
        if pictures:
            features, self._state = self._model.extract_next(pictures, self._state)
            self.add_steps(features)

    def add_steps(self, features: np.ndarray) -> None:
        """The features of the next steps, `[steps, size]`."""
        self._features = np.concatenate([self._features.reshape(-1, features.shape[1]), features])
        self.moments = max(self.moments, 1) + len(features)

    def bridge(self, moments: int) -> None:
        """Takes it that the last step went on through moments whose frames never came."""
        self._features = np.concatenate([self._features, self._features[-1:].repeat(moments, 0)])
        self.moments += moments

    def release(self, stop: int) -> None:
        """Gives up the moments before `stop`, and the features that only they need."""
        self.released = max(stop, self.released)
        first = max(min(self.released, self.moments - 1 - self._reach) - self._reach, self._first)
        self._features, self._first = self._features[first - self._first :], first

    def read(self, stop: int | None = None, goes_on: bool = False) -> Labels:
        """The moments from `released` up to `stop`, or to the newest, as they look so far.

        Args:
            goes_on: Whether more frames are to come, and the newest isn't the video's last.
        """
        centres = np.arange(self.released, self.moments if stop is None else stop)
        last = self.moments - 1
        if not len(centres):
            return no_labels(self._model)
        if not self._of_recordings:
            # A model of clips has never seen a frozen frame, so it gets the nearest whole window.
            centres = np.clip(centres, min(1 + self._reach, last - self._reach), last - self._reach)
        centres, rows = np.unique(centres, return_inverse=True)
        steps = np.clip(centres[:, None] + np.arange(-self._reach, self._reach + 1), 1, last)
        windows = self._features[steps - self._first]
        familiar = self._familiarity.of(windows) if self._familiarity else np.ones(len(steps), bool)
        found = self._model.label_moments(windows, last - centres if goes_on else None)
        return found[0][rows], found[1][rows], ~familiar[rows]


def no_labels(model: Runtime) -> Labels:
    return np.zeros((0, len(model.card.classes))), np.zeros(0), np.zeros(0, bool)


def join(*parts: Labels) -> Labels:
    probabilities, edges, unfamiliar = map(np.concatenate, zip(*parts, strict=True))
    return probabilities.astype(np.float64), edges, unfamiliar
