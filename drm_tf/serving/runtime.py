"""What a recognizer asks of a model, whichever library runs it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from drm_tf import files
from drm_tf.evaluation.familiarity import Familiarity
from drm_tf.serving.card import Card
from drm_tf.serving.grid import TimeGrid

if TYPE_CHECKING:
    from drm_tf.runs.seen import SeenFootage

# What `prepare` made of consecutive frames.
Pictures = Sequence[np.ndarray] | np.ndarray


@dataclass(frozen=True)
class Explanation:
    """What the model sees in a frame, in pixels of the mask.

    Attributes:
        mask: `[height, width]`, in [0, 1].
        transform: `[2, 3]`, the camera's part of the map to the frame before.
        flow: `[height, width, 2]`, the interactor's part of that map.
    """

    mask: np.ndarray
    transform: np.ndarray
    flow: np.ndarray


class Runtime(ABC):
    """One model: a version of an export, or a fold of a run.

    Args:
        folder: The version or the run.
        extras: The folder with its test of familiarity, and the footage that it has seen.
    """

    mask_title = "Interactor's mask"

    def __init__(self, folder: Path, card: Card, extras: Path) -> None:
        self.folder, self.card, self._extras = folder, card, extras
        self.familiarity = Familiarity.load(extras)

    @cached_property
    def seen(self) -> "SeenFootage | None":
        """The footage that it was trained on. A model in format 1 doesn't say."""
        from drm_tf.runs.seen import SEEN_FILE, SeenFootage  # Labelling starts sooner without.

        path = self._extras / SEEN_FILE
        return files.read_json(path, SeenFootage) if path.exists() else None

    def by_tier(self) -> list["Runtime"]:
        """Each of its tiers as a model of its own."""
        return [self]

    @abstractmethod
    def prepare(self, image: np.ndarray) -> np.ndarray:
        """From a uint8 RGB frame of any size to a picture, as its training did."""

    @abstractmethod
    def extract(self, pictures: Pictures) -> np.ndarray:
        """Features `[time - 1, size]`: one row for each pair of neighbouring pictures."""

    @abstractmethod
    def classify_features(self, features: np.ndarray) -> np.ndarray:
        """Probabilities `[batch, classes]` for `[batch, 19, size]`, or a recording's windows."""

    @abstractmethod
    def explain(self, pictures: Pictures) -> list[Explanation]:
        """Explains each picture but the first, which has no motion."""

    def label_moments(
        self, windows: np.ndarray, ahead: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Probabilities, and the evidence of an edge at each moment if the model has learnt any.

        Args:
            ahead: In a stream, how many steps after each moment have come so far.
        """
        return self.classify_features(windows), np.zeros(len(windows))

    def extract_next(self, pictures: Pictures, state: Any) -> tuple[np.ndarray, Any]:
        """Features of the steps that end at these pictures, and the state for the next call."""
        return self.extract([*(state or ()), *pictures]), [pictures[-1]]

    def extract_all(self, grid: TimeGrid) -> Iterator[np.ndarray]:
        """The features of a recording's steps, a few seconds at a time."""
        state = None
        for pictures in grid.chunks("Labelling", self.prepare):
            features, state = self.extract_next(pictures, state)
            yield features
