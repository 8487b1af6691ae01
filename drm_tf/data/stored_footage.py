"""The fingerprints of footage that is already in records."""

from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from drm_tf.data.footage import fingerprint
from drm_tf.data.records import IMAGES, SAMPLINGS, Records


def fingerprints(records: Records, clip_ids: Iterable[str]) -> list[bytes]:
    """The fingerprint of each of these clips."""
    found, sampling = [], records.description.sampling
    for clip_id in clip_ids:
        clip = records.clips[clip_id]
        example = tf.train.SequenceExample.FromString(records.read(clip_id))
        images = example.feature_lists.feature_list[IMAGES].feature
        jpegs = [image.bytes_list.value[0] for image in images]
        samplings = np.array(example.context.feature[SAMPLINGS].int64_list.value)
        found.append(fingerprint(jpegs, samplings, sampling, clip.frames, clip.seconds))
    return found
