"""Rebuilding frame n from frame n-1 (Eqs. 4 and 6). Everything here is float32."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from drm_tf.layers.maps import Shape, Tensor


def pixel_grid(height: int, width: int) -> Tensor:
    """X: the (x, y) of every pixel, `[height, width, 2]`, from the top left."""
    return ops.convert_to_tensor(np.stack(np.meshgrid(range(width), range(height)), -1), "float32")


def source_points(transform: Tensor, local_flow: Tensor) -> Tensor:
    """Where each pixel of frame n was in frame n-1: `T (X + M3 * D)` (Eq. 4).

    Args:
        transform: T, `[batch, 2, 3]`.
        local_flow: M3 * D, `[batch, height, width, 2]`.
    """
    moved = pixel_grid(*local_flow.shape[1:3]) + local_flow
    # Not a matrix product, which GPUs round to 10 bits: a quarter of a pixel here.
    x, y = moved[..., 0], moved[..., 1]
    rows = [transform[:, row, :, None, None] for row in range(2)]
    return ops.stack([row[:, 0] * x + row[:, 1] * y + row[:, 2] for row in rows], axis=-1)


def rescale_transform(transform: Tensor, factor: float) -> Tensor:
    """T `[batch, 2, 3]` for frames `factor` times as large. Pixel centres stay whole numbers."""
    linear, shift = transform[..., :2], transform[..., 2:]
    origin = (factor - 1) / 2 * (1 - ops.sum(linear, axis=-1, keepdims=True))
    return ops.concatenate([linear, factor * shift + origin], axis=-1)


def sample_bilinear(images: Tensor, points: Tensor) -> Tensor:
    """Reads `[batch, H, W, channels]` at `[batch, h, w, 2]` points (Eq. 6).

    Points outside the image read its nearest edge.
    """
    height, width, channels = images.shape[1:]
    left, across = _cell_and_fraction(points[..., 0], width)
    top, down = _cell_and_fraction(points[..., 1], height)
    image = ops.arange(ops.shape(images)[0], dtype="int32")[:, None, None]
    corner = (image * height + top) * width + left
    pixels = ops.reshape(images, (-1, channels))

    def along_row(index: Tensor) -> Tensor:
        first, second = ops.take(pixels, index, axis=0), ops.take(pixels, index + 1, axis=0)
        return first + across * (second - first)

    upper, lower = along_row(corner), along_row(corner + width)
    return upper + down * (lower - upper)


def _cell_and_fraction(coordinate: Tensor, size: int) -> tuple[Tensor, Tensor]:
    # The neighbours are floor and floor + 1. With ceil, whole pixels would get no gradient.
    # A NaN must not become a wild index, and LiteRT can't clip integers.
    still = ops.stop_gradient(coordinate)
    cell = ops.cast(ops.floor(ops.where(still > 0, ops.minimum(still, size - 2.0), 0.0)), "int32")
    return cell, ops.clip(coordinate - ops.cast(cell, "float32"), 0.0, 1.0)[..., None]


@keras.saving.register_keras_serializable("drm_tf")
class Warp(keras.layers.Layer):
    """Rebuilds frame n from `[frame n-1, T, M3 * D]` (Eqs. 4 and 6)."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        previous, transform, local_flow = inputs
        return sample_bilinear(previous, source_points(transform, local_flow))

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return input_shape[0]
