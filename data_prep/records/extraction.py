"""Turning footage into encoded frames and masks, kept on disk so that a rerun can go on."""

import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import cv2
import msgspec
import numpy as np

from data_prep.clips import Clip, Footage, Summary
from data_prep.masks import Masks
from data_prep.workers import for_each_sample
from drm_tf import files
from drm_tf.data.description import FORMAT_VERSION
from drm_tf.data.preparation import jpeg_thumbnails
from drm_tf.data.sampling import Sampling
from drm_tf.data.storage import encode_frame, to_stored_size
from drm_tf.data.video import Sample
from drm_tf.files import stamp

CHECKSUM_BYTES = 4


@dataclass(frozen=True)
class Extract(Summary):
    """A view's stored frames. `numbers` gives their places in the recording."""

    numbers: list[int]
    samplings: list[list[int]]
    images: list[bytes]
    masks: list[bytes]


class FrameExtractor:
    """Keeps one file for each view in `folder`, named by everything that shaped it."""

    def __init__(self, folder: Path, sampling: Sampling, masks: Masks) -> None:
        self._folder, self._sampling, self._masks = folder, sampling, masks
        self._files: dict[Footage, Path] = {}

    def run(self, clips: Sequence[Clip]) -> tuple[dict[Footage, Summary], dict[Footage, str]]:
        """Extracts what no earlier run did. Returns the summaries, and why the rest failed."""
        keys = {clip.second_view: "" for clip in clips if clip.second_view}
        keys |= {clip.view: self._masks.key for clip in clips}
        stamps = {path: stamp(path) for path in {view.path for view in keys}}
        for view, masks_key in keys.items():
            footage = view.name, stamps[view.path], view.span, view.moments
            key = files.fingerprint(FORMAT_VERSION, *footage, self._sampling, masks_key)
            self._files[view] = self._folder / f"{key}.msgpack"

        def save(view: Footage, sample: Sample) -> None:
            masks = self._masks.of(view, sample.pictures) if keys[view] else []
            encoded = msgspec.msgpack.encode(_encode(sample, self._sampling, masks))
            files.write_bytes(self._files[view], encoded + _checksum(encoded))
            summaries[view] = msgspec.msgpack.decode(encoded, type=Summary)

        summaries = {
            view: msgspec.msgpack.decode(encoded, type=Summary)
            for view in keys
            if (encoded := self._intact(view))
        }
        unfinished = [view for view in keys if view not in summaries]
        failures = for_each_sample(unfinished, self._sampling, to_stored_size, save)
        return summaries, failures

    def load(self, view: Footage) -> Extract:
        return msgspec.msgpack.decode(
            self._files[view].read_bytes()[:-CHECKSUM_BYTES], type=Extract
        )

    def _intact(self, view: Footage) -> bytes | None:
        """What an earlier run extracted, unless that is missing or damaged."""
        if not self._files[view].exists():
            return None
        stored = self._files[view].read_bytes()
        encoded = stored[:-CHECKSUM_BYTES]
        return encoded if stored[-CHECKSUM_BYTES:] == _checksum(encoded) else None


def _checksum(encoded: bytes) -> bytes:
    return zlib.crc32(encoded).to_bytes(CHECKSUM_BYTES)


def _encode(sample: Sample, sampling: Sampling, masks: list[np.ndarray]) -> Extract:
    images = [encode_frame(picture.image).numpy() for picture in sample.pictures]
    summary = Summary.of(sample, sampling, jpeg_thumbnails(images))
    empty_masks = sum(not mask.any() for mask in masks) / len(sample.pictures)
    return Extract(
        **asdict(replace(summary, empty_masks=empty_masks)),
        numbers=[picture.number for picture in sample.pictures],
        samplings=sample.samplings.tolist(),
        images=images,
        masks=[cv2.imencode(".png", mask.astype(np.uint8) * 255)[1].tobytes() for mask in masks],
    )
