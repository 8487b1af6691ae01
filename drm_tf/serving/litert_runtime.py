"""The modern model under LiteRT and NumPy, which is how its training ran it too."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import ThreadpoolController

from drm_tf.data.video import Video
from drm_tf.data.video.folders import FrameArray
from drm_tf.data.video.frames import warn_of_loss
from drm_tf.features.extractor import Extractor, Steps
from drm_tf.features.recordings import AnalyzedRecording, analyze_recording, stored_recording
from drm_tf.features.store import Store
from drm_tf.modern import looks
from drm_tf.progress import progress_bar
from drm_tf.runs.heads import load_head
from drm_tf.serving.card import Card
from drm_tf.serving.grid import TimeGrid
from drm_tf.serving.runtime import Explanation, Pictures, Runtime

STEPS_AT_ONCE = 256


class LiteRuntime(Runtime):
    """A recording's features come from the store, or go into it."""

    mask_title = "Where it looks: what moves"

    def __init__(
        self, folder: Path, card: Card, extras: Path, graphs: Path, head: Path, store: Store
    ) -> None:
        super().__init__(folder, card, extras)
        self._extractor = Extractor(graphs, card.from_records)
        self._head, self._store = load_head(head), store
        # Further threads would spin after each small product, on cores that LiteRT needs.
        self._one_blas_thread = partial(ThreadpoolController().limit, limits=1, user_api="blas")

    def prepare(self, image: np.ndarray) -> np.ndarray:
        return self._extractor.prepare(image)

    def extract(self, pictures: Pictures) -> np.ndarray:
        steps = self._extractor.extract(list(pictures))
        return self._reduce(steps, np.arange(len(steps)))

    def classify_features(self, features: np.ndarray) -> np.ndarray:
        return self.label_moments(features, None)[0]

    def label_moments(
        self, windows: np.ndarray, ahead: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        with self._one_blas_thread():
            return self._head.label(windows, ahead)

    def explain(self, pictures: Pictures) -> list[Explanation]:
        found, size = self._extractor.analyze(list(pictures)), looks.MOTION_SIZE[::-1]
        masks = looks.as_masks(np, found["weights"][None])[0].repeat(looks.STEPS_PER_LOOK, axis=0)
        return [
            Explanation(cv2.resize(mask, size), transform, cv2.resize(field, size))
            for mask, transform, field in zip(
                masks, found["transforms"], found["fields"], strict=False
            )
        ]

    def extract_all(self, grid: TimeGrid) -> Iterator[np.ndarray]:
        video, steps = grid.recording, self.analyze(grid.recording, grid.step).steps
        warn_of_loss(video.path, video.gaps)
        for first in range(0, len(steps), STEPS_AT_ONCE):
            yield self._reduce(steps, np.arange(first, min(first + STEPS_AT_ONCE, len(steps))))

    def analyze(self, video: Video, step: float) -> AnalyzedRecording:
        """Afterwards the video knows its gaps, also if it wasn't decoded."""
        with progress_bar("Analysing", round(video.end), "s", unit_scale=True) as bar:
            if isinstance(video, FrameArray):
                return analyze_recording(video, step, self._extractor, bar.update)
            found = stored_recording(self._store, video, step, self._extractor, bar.update)
        video.gaps[:] = found.extent.gaps
        return found

    def _reduce(self, steps: Steps, chosen: np.ndarray) -> np.ndarray:
        with self._one_blas_thread():
            return self._head.steps(steps.at(chosen, self._head.inputs))
