"""The modern model under LiteRT and NumPy, which is how its training ran it too."""

import weakref
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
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


@dataclass
class _Latest:
    """What one tier has just had analysed, which the next will ask for. No store holds these."""

    steps: tuple[np.ndarray, Steps] | None = None
    array: tuple[weakref.ref[FrameArray], float, AnalyzedRecording] | None = None


class LiteRuntime(Runtime):
    """A recording's features come from the store, or go into it."""

    mask_title = "Where it looks: what moves"

    def __init__(
        self, folder: Path, card: Card, extras: Path, graphs: Path, head: Path, store: Store
    ) -> None:
        super().__init__(folder, card, extras)
        self.extractor = Extractor(graphs, card.from_records)
        self._head, self.store = load_head(head), store
        # Further threads would spin after each small product, on cores that LiteRT needs.
        self._one_blas_thread = partial(ThreadpoolController().limit, limits=1, user_api="blas")
        self._latest = _Latest()

    def by_tier(self) -> list[Runtime]:
        """They share the work on each frame, so a further tier costs only its head."""
        views: list[Runtime] = []
        for card, head in zip(self.card.by_tier(), self._head.tiers or [self._head], strict=True):
            views.append(view := copy(self))
            view.card, view._head = card, head
        return views

    def prepare(self, image: np.ndarray) -> np.ndarray:
        return self.extractor.prepare(image)

    def extract(self, pictures: Pictures) -> np.ndarray:
        given, found = np.array(pictures), self._latest.steps
        if found and np.array_equal(found[0], given):
            steps = found[1]
        else:
            steps = self.extractor.extract(list(pictures))
            self._latest.steps = given, steps
        return self._reduce(steps, np.arange(len(steps)))

    def classify_features(self, features: np.ndarray) -> np.ndarray:
        with self._one_blas_thread():
            return self._head.label(features)[0]

    def label_moments(
        self, windows: np.ndarray, ahead: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        with self._one_blas_thread():
            return self._head.sliding.label(windows, ahead)

    def explain(self, pictures: Pictures) -> list[Explanation]:
        found, size = self.extractor.analyze(list(pictures)), looks.MOTION_SIZE[::-1]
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
                array = self._latest.array
                if not (array and array[0]() is video and array[1] == step):
                    analyzed = analyze_recording(video, step, self.extractor, bar.update)
                    self._latest.array = array = weakref.ref(video), step, analyzed
                return array[2]
            found = stored_recording(self.store, video, step, self.extractor, bar.update)
        video.gaps[:] = found.extent.gaps
        return found

    def _reduce(self, steps: Steps, chosen: np.ndarray) -> np.ndarray:
        with self._one_blas_thread():
            return self._head.steps(steps.at(chosen, self._head.inputs))
