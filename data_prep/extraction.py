"""Turning footage into encoded frames and masks, kept on disk so that a rerun can go on."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import cv2
import msgspec
import numpy as np

from data_prep.clips import Footage
from data_prep.masks import Masks
from data_prep.stamps import stamp
from data_prep.workers import for_each_sample
from drm_tf import files
from drm_tf.data.description import FORMAT_VERSION
from drm_tf.data.sampling import Sampling
from drm_tf.data.storage import encode_frame, to_stored_size
from drm_tf.data.video import Sample


@dataclass(frozen=True)
class Summary:
    """What is small enough to hold in memory for every clip. `first` is a frame number."""

    first: int
    frames: int
    seconds: float
    digest: str
    empty_masks: float


@dataclass(frozen=True)
class Extract(Summary):
    """A view's stored frames. `numbers` gives their places in the recording."""

    numbers: list[int]
    samplings: list[list[int]]
    images: list[bytes]
    masks: list[bytes]


class Extractor:
    """Keeps one file for each view in `folder`, named by everything that shaped it."""

    def __init__(self, folder: Path, sampling: Sampling, masks: Masks) -> None:
        self._folder, self._sampling, self._masks = folder, sampling, masks
        self._files: dict[Footage, Path] = {}

    def run(
        self, masked: Collection[Footage], unmasked: Collection[Footage]
    ) -> tuple[dict[Footage, Summary], dict[Footage, str]]:
        """Extracts what no earlier run did. Returns the summaries, and why the rest failed."""
        keys = dict.fromkeys(unmasked, "") | dict.fromkeys(masked, self._masks.key)
        stamps = {path: stamp(path) for path in {view.path for view in keys}}
        for view, masks_key in keys.items():
            key = files.fingerprint(
                FORMAT_VERSION, view.name, stamps[view.path], view.span, self._sampling, masks_key
            )
            self._files[view] = self._folder / f"{key}.msgpack"

        def save(view: Footage, sample: Sample) -> None:
            masks = self._masks.of(view, sample.pictures) if keys[view] else []
            files.write_bytes(self._files[view], msgspec.msgpack.encode(_encode(sample, masks)))

        unfinished = [view for view in keys if not self._files[view].exists()]
        failures = for_each_sample(unfinished, self._sampling, to_stored_size, save)
        summaries = {
            view: msgspec.msgpack.decode(self._files[view].read_bytes(), type=Summary)
            for view in keys
            if view not in failures
        }
        return summaries, failures

    def load(self, view: Footage) -> Extract:
        return msgspec.msgpack.decode(self._files[view].read_bytes(), type=Extract)


def _encode(sample: Sample, masks: list[np.ndarray]) -> Extract:
    return Extract(
        first=sample.first,
        frames=sample.length,
        seconds=round(sample.seconds, 3),
        digest=sample.digest,
        empty_masks=sum(not mask.any() for mask in masks) / len(sample.pictures),
        numbers=[picture.number for picture in sample.pictures],
        samplings=sample.samplings.tolist(),
        images=[encode_frame(picture.image).numpy() for picture in sample.pictures],
        masks=[cv2.imencode(".png", mask.astype(np.uint8) * 255)[1].tobytes() for mask in masks],
    )
