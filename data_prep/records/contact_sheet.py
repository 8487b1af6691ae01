"""A contact sheet of stored frames with their masks."""

from collections import defaultdict
from itertools import chain, zip_longest
from pathlib import Path

import cv2
import numpy as np
import tensorflow as tf

from drm_tf import drawing, files
from drm_tf.data.description import ClipEntry, Description
from drm_tf.data.records import Records
from drm_tf.data.tfrecord import parse

ROWS = 16
SHOWN_FRAMES = (0, 5, 10, 14, 19)


def write_contact_sheet(records: Records, target: Path) -> None:
    """One row for each of a few clips of every class, with the masks tinted."""
    description = records.description
    rows = []
    for clip in _chosen(description):
        frames, masks = _decode(tf.constant(records.read(clip.id)), description.sampling.count // 2)
        strip = drawing.tint_mask(np.hstack(frames.numpy()), np.hstack(masks.numpy())[..., 0] > 0)
        rows.append(drawing.titled(strip, f"{description.classes[clip.label]}: {clip.id}"))
    sheet = cv2.cvtColor(np.vstack(rows), cv2.COLOR_RGB2BGR)
    files.write_bytes(target, cv2.imencode(".png", sheet)[1].tobytes())


def _chosen(description: Description) -> list[ClipEntry]:
    by_class = defaultdict(list)
    for index in np.random.default_rng(0).permutation(len(description.clips)):
        clip = description.clips[index]
        by_class[clip.label].append(clip)
    in_turn = [clip for clip in chain(*zip_longest(*by_class.values())) if clip]
    return sorted(in_turn[: max(ROWS, len(by_class))], key=lambda clip: (clip.label, clip.id))


def _decode(serialized: tf.Tensor, sampling: int) -> tuple[tf.Tensor, tf.Tensor]:
    clip = parse(
        serialized, tf.constant(sampling), tf.constant(SHOWN_FRAMES), ["frames", "reference_masks"]
    )
    return clip["frames"], clip["reference_masks"]
