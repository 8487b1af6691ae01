"""Outputs of frozen modules, kept on disk in half precision: one file for each view of a clip."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors

from drm_tf import files
from drm_tf.data.pipeline import Take
from drm_tf.data.sampling import FRAMES
from drm_tf.errors import UserError
from drm_tf.runs import weights
from drm_tf.training.progress import progress_bar

SPARE_BYTES = 500_000_000


@dataclass(frozen=True)
class Cache:
    """`folder` is named by a hash of all that shaped the outputs, and each file by its take."""

    folder: Path
    names: tuple[str, ...]

    def missing(self, takes: Sequence[Take]) -> list[Take]:
        """The whole views behind these takes that are not stored yet, each once."""
        views = dict.fromkeys(Take(take.clip, take.sampling, take.distortion) for take in takes)
        return [view for view in views if not self._path(view).exists()]

    def fill(self, views: Sequence[Take], outputs: Iterable[weights.Arrays]) -> None:
        """Stores one output for each view, once the first shows that all will fit."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with progress_bar(f"caching {self.folder.name.split('-')[0]}", len(views), "clip") as bar:
            for view, arrays in zip(views, outputs, strict=True):
                if view is views[0]:
                    self._check_space(len(views) * sum(each.nbytes for each in arrays.values()))
                weights.save(self._path(view), arrays)
                bar.update()

    def read(self, take: Take, frames: int) -> dict[str, np.ndarray]:
        """The part of each output that belongs to the take's frames."""
        arrays = {}
        with safetensors.safe_open(self._path(take), "numpy") as stored:
            for name in self.names:
                output = stored.get_slice(name)
                length = output.get_shape()[0] - (FRAMES - frames)
                if length > 0:  # One frame has no step.
                    arrays[name] = output[take.start : take.start + length]
        return arrays

    def _path(self, take: Take) -> Path:
        name = files.fingerprint(take.clip, take.sampling, tuple(take.distortion))
        return self.folder / f"{name}.safetensors"

    def _check_space(self, needed: int) -> None:
        free = shutil.disk_usage(self.folder).free
        if needed + SPARE_BYTES > free:
            raise UserError(
                f"The cache in {self.folder.parent} needs {(needed + SPARE_BYTES) / 1e9:.1f} GB, "
                f"and {free / 1e9:.1f} GB are free. Free some space, or put it on another disk "
                "with CACHE= (--cache)."
            )
