"""What storing does to a frame. Records and exports both use this, so they see the same pixels."""

import numpy as np
import tensorflow as tf

from drm_tf.data.sampling import JPEG_QUALITY, STORED_HEIGHT, STORED_WIDTH


def to_stored_size(image: np.ndarray) -> np.ndarray:
    """Shrinks one uint8 `[height, width, channels]` picture to 160x320."""
    return shrink_frames(image[None])[0].numpy()


def shrink_frames(frames: tf.Tensor) -> tf.Tensor:
    """uint8 `[frames, height, width, channels]` to 160x320, by area."""
    return to_uint8(tf.raw_ops.ResizeArea(images=frames, size=(STORED_HEIGHT, STORED_WIDTH)))


def encode_frame(image: tf.Tensor) -> tf.Tensor:
    """uint8 RGB `[height, width, 3]` as a JPEG."""
    return tf.io.encode_jpeg(image, quality=JPEG_QUALITY)


def decode_frame(jpeg: tf.Tensor) -> tf.Tensor:
    return tf.io.decode_jpeg(jpeg, 3, dct_method="INTEGER_ACCURATE")


def to_uint8(pixels: tf.Tensor) -> tf.Tensor:
    """Rounds values that lie in 0 to 255."""
    return tf.cast(pixels + 0.5, tf.uint8)
