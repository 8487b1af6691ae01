"""From stored frames to the model's input, with the paper's augmentations (Section 5.2)."""

import math
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from drm_tf.data.sampling import STORED_HEIGHT, STORED_WIDTH
from drm_tf.data.storage import to_uint8
from drm_tf.settings import AugmentationSettings, InputSettings

# A product with 48 columns is quicker than one with 3. Every input's width divides by this.
PIXELS_PER_PRODUCT = 16
# The cross product with the grey axis, as a matrix on rows of RGB.
QUARTER_TURN = np.array([[0, 1, -1], [-1, 0, 1], [1, -1, 0]], "float32") / math.sqrt(3)


class Distortion(NamedTuple):
    """One draw for a whole clip, as numbers or tensors. The defaults change nothing."""

    top: Any = 0
    left: Any = 0
    height: Any = STORED_HEIGHT
    width: Any = STORED_WIDTH
    flip: Any = False
    hue: Any = 0.0
    saturation: Any = 1.0


def draw_distortions(settings: AugmentationSettings, uniform: tf.Tensor) -> Distortion:
    """A distortion for each row of `[count, 7]` draws from [0, 1)."""
    draws = Distortion(*tf.unstack(uniform, len(Distortion._fields), axis=1))

    def crop(side: int, share: tf.Tensor, place: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        kept = tf.maximum(tf.round(side * (1 - (1 - settings.min_scale) * share)), 1)
        return tf.cast(place * (side - kept + 1), tf.int32), tf.cast(kept, tf.int32)

    top, height = crop(STORED_HEIGHT, draws.height, draws.top)
    left, width = crop(STORED_WIDTH, draws.width, draws.left)
    flip = draws.flip < (0.5 if settings.flip else 0.0)
    hue, saturation = (2 * draws.hue - 1) * settings.hue, (2 * draws.saturation - 1)
    return Distortion(top, left, height, width, flip, hue, 1 + saturation * settings.saturation)


def resize_frames(stored: tf.Tensor, size: InputSettings) -> tf.Tensor:
    """Bilinear resizing of `[time, h, w, channels]` to the model's input size, as float32."""
    return tf.image.resize(stored, (size.height, size.width))


def prepare_frames(stored: tf.Tensor, distortion: Distortion, size: InputSettings) -> tf.Tensor:
    """uint8 `[time, 160, 320, 3]` to uint8 `[time, height, width, 3]`."""
    frames = _reframe(stored, distortion, size)
    plain = tf.equal(distortion.hue, 0.0) & tf.equal(distortion.saturation, 1.0)
    return to_uint8(tf.cond(plain, lambda: frames, lambda: _recolor(frames, distortion)))


def prepare_masks(stored: tf.Tensor, distortion: Distortion, size: InputSettings) -> tf.Tensor:
    """uint8 `[time, 160, 320, 1]` to float32 `[time, height, width, 1]`, in [0, 1]."""
    return _reframe(stored, distortion, size) / 255


def jitter_camera(images: tf.Tensor, amount: float, seed: tf.Tensor) -> tf.Tensor:
    """Gives each of `[time, height, width, channels]` a shift, roll and zoom of its own.

    Args:
        amount: The largest shift, as a share of the width. Roll and zoom move a side about as far.
    """
    time, height, width = images.shape[:3]
    draws = tf.random.stateless_uniform((4, time), seed, -amount, amount)
    # Some excerpts get little, so that small motions are learnt as well.
    draws *= tf.random.stateless_uniform((), tf.add(seed, 1))
    right, down, roll, zoom = tf.unstack(draws * [[width], [width], [2], [1.5]])
    cos, sin, x, y = (1 + zoom) * tf.cos(roll), (1 + zoom) * tf.sin(roll), width / 2, height / 2
    rows = [cos, -sin, x - cos * x + sin * y + right, sin, cos, y - sin * x - cos * y + down]
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=images,
        transforms=tf.pad(tf.stack(rows, axis=1), [(0, 0), (0, 2)]),
        output_shape=(height, width),
        fill_value=0.0,
        interpolation="BILINEAR",
        fill_mode="REFLECT",
    )


def _reframe(stored: tf.Tensor, distortion: Distortion, size: InputSettings) -> tf.Tensor:
    top, left = distortion.top, distortion.left
    crop = stored[:, top : top + distortion.height, left : left + distortion.width]
    mirrored = tf.cond(
        tf.convert_to_tensor(distortion.flip), lambda: tf.reverse(crop, [2]), lambda: crop
    )
    resized = resize_frames(mirrored, size)
    return tf.ensure_shape(resized, (stored.shape[0], size.height, size.width, stored.shape[-1]))


def _recolor(frames: tf.Tensor, distortion: Distortion) -> tf.Tensor:
    """Turns each colour about the grey axis, and scales its distance from that axis."""
    angle, grey = 2 * math.pi * distortion.hue, tf.fill((3, 3), 1 / 3)
    turn = tf.cos(angle) * (tf.eye(3) - grey) + tf.sin(angle) * QUARTER_TURN
    matrix = grey + distortion.saturation * turn
    blocks = tf.eye(PIXELS_PER_PRODUCT)[:, None, :, None] * matrix[:, None]
    rows = tf.reshape(frames, (-1, 3 * PIXELS_PER_PRODUCT))
    turned = rows @ tf.reshape(blocks, (rows.shape[1], -1))
    return tf.reshape(tf.clip_by_value(turned, 0, 255), frames.shape)
