"""From stored frames to the model's input, with the paper's augmentations (Section 5.2)."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from drm_tf.data.sampling import STORED_HEIGHT, STORED_WIDTH
from drm_tf.settings import Augmentation, Input


class Distortion(NamedTuple):
    """One draw for a whole clip, as numbers or tensors. The defaults change nothing."""

    top: Any = 0
    left: Any = 0
    height: Any = STORED_HEIGHT
    width: Any = STORED_WIDTH
    flip: Any = False
    hue: Any = 0.0
    saturation: Any = 1.0


def draw_distortion(settings: Augmentation, random: np.random.Generator) -> Distortion:
    height, width = (
        max(1, round(side * random.uniform(settings.min_scale, 1)))
        for side in (STORED_HEIGHT, STORED_WIDTH)
    )
    return Distortion(
        top=int(random.integers(STORED_HEIGHT - height + 1)),
        left=int(random.integers(STORED_WIDTH - width + 1)),
        height=height,
        width=width,
        flip=bool(random.random() < 0.5 and settings.flip),
        hue=random.uniform(-settings.hue, settings.hue),
        saturation=random.uniform(1 - settings.saturation, 1 + settings.saturation),
    )


def resize_frames(stored: tf.Tensor, size: Input) -> tf.Tensor:
    """Bilinear resizing of `[time, h, w, channels]` to the model's input size, as float32."""
    return tf.image.resize(stored, (size.height, size.width))


def prepare_frames(stored: tf.Tensor, distortion: Distortion, size: Input) -> tf.Tensor:
    """uint8 `[time, 160, 320, 3]` to uint8 `[time, height, width, 3]`."""
    frames = _reframe(stored, distortion, size)

    def recolor() -> tf.Tensor:
        turned = tf.image.adjust_hue(frames, distortion.hue)
        return tf.image.adjust_saturation(turned, distortion.saturation)

    plain = tf.equal(distortion.hue, 0.0) & tf.equal(distortion.saturation, 1.0)
    return to_uint8(tf.cond(plain, lambda: frames, recolor))


def prepare_masks(stored: tf.Tensor, distortion: Distortion, size: Input) -> tf.Tensor:
    """uint8 `[time, 160, 320, 1]` to float32 `[time, height, width, 1]`, in [0, 1]."""
    return _reframe(stored, distortion, size) / 255


def to_uint8(pixels: tf.Tensor) -> tf.Tensor:
    """Rounds values that lie in 0 to 255."""
    return tf.cast(pixels + 0.5, tf.uint8)


def _reframe(stored: tf.Tensor, distortion: Distortion, size: Input) -> tf.Tensor:
    top, left = distortion.top, distortion.left
    crop = stored[:, top : top + distortion.height, left : left + distortion.width]
    mirrored = tf.cond(
        tf.convert_to_tensor(distortion.flip), lambda: tf.reverse(crop, [2]), lambda: crop
    )
    resized = resize_frames(mirrored, size)
    return tf.ensure_shape(resized, (stored.shape[0], size.height, size.width, stored.shape[-1]))
