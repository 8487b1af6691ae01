"""The multiplicative patch comparison between two frames' features (Section 5.2)."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from drm_tf.layers.maps import Shape, Tensor

# Rows compared in one product. Bands keep the cost linear in the height.
BAND_ROWS = 16
# The cost of a perfect match, which keeps its logarithm finite.
LEAST_COST = 0.05


@keras.saving.register_keras_serializable("drm_tf")
class Correlation(keras.layers.Layer):
    """Compares each position of `a` with its neighbourhood in `b`.

    Takes `[a, b]`, both `[batch, h, w, channels]`. With r the largest displacement, output
    channel `(dy + r) * (2r + 1) + (dx + r)` is the channel mean of `a[y, x] * b[y + dy, x + dx]`,
    and zero outside the map.
    """

    def __init__(self, max_displacement: int = 5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if max_displacement < 0:
            raise ValueError(f"`max_displacement` must not be negative, got {max_displacement}.")
        self.max_displacement = max_displacement
        self.offsets = (2 * max_displacement + 1) ** 2

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        a, b = inputs
        bands = [self._band(a, b, top) for top in range(0, a.shape[1], BAND_ROWS)]
        return ops.concatenate(bands, axis=1)

    def _band(self, a: Tensor, b: Tensor, top: int) -> Tensor:
        """One matrix product of all pairs of positions, from which the near ones are picked."""
        reach = self.max_displacement
        first = max(top - reach, 0)
        a, b = a[:, top : top + BAND_ROWS], b[:, first : top + BAND_ROWS + reach]
        (rows, width, channels), b_rows = a.shape[1:], b.shape[1]
        pairs = ops.einsum(
            "bpc,bqc->bpq",
            ops.reshape(a, (-1, rows * width, channels)),
            ops.reshape(b, (-1, b_rows * width, channels)),
        )
        y, x, dy, dx = np.ogrid[:rows, :width, -reach : reach + 1, -reach : reach + 1]
        b_y, b_x = y + dy + top - first, x + dx
        inside = (b_y >= 0) & (b_y < b_rows) & (b_x >= 0) & (b_x < width)
        index = np.where(inside, ((y * width + x) * b_rows + b_y) * width + b_x, 0)
        pairs = ops.reshape(pairs, (-1, rows * width * b_rows * width))
        near = ops.take(pairs, index.ravel().astype("int32"), axis=1)
        near = near * ops.cast((inside.ravel() / channels).astype("float32"), near.dtype)
        return ops.reshape(near, (-1, rows, width, self.offsets))

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return (*input_shape[0][:3], self.offsets)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "max_displacement": self.max_displacement}


def normalize_features(maps: Tensor) -> Tensor:
    """Centres each channel and scales each position, so that correlation gives cosines."""
    wide = ops.cast(maps, "float32")
    centred = wide - ops.mean(wide, axis=(1, 2), keepdims=True)
    return ops.cast(ops.rms_normalization(centred, epsilon=1e-8), maps.dtype)


def matching_costs(correlation: Tensor) -> Tensor:
    """Cosines `[batch, h, w, offsets]` as centred log distances, in which small motions show.

    Offset d at a position averages the match that leaves it with the one that arrives there. In a
    still scene d and -d then agree, whatever the texture. The logarithm takes out the contrast.
    """
    height, width, offsets = correlation.shape[1:]
    reach = math.isqrt(offsets) // 2
    y, x, dy, dx = np.ogrid[:height, :width, -reach : reach + 1, -reach : reach + 1]
    inside = (np.minimum(y, height - 1 - y) >= abs(dy)) & (np.minimum(x, width - 1 - x) >= abs(dx))
    places = np.arange(height * width * offsets, dtype="int32").reshape(inside.shape)
    index = np.where(inside, places - (dy * width + dx) * offsets, 0).astype("int32")
    leaving = ops.reshape(ops.cast(correlation, "float32"), (-1, places.size))
    arriving = ops.take(leaving, index.ravel(), axis=1)
    cosines = (leaving + arriving) * (inside.ravel() / 2).astype("float32")
    costs = ops.log(LEAST_COST + ops.relu(1 - ops.reshape(cosines, (-1, height, width, offsets))))
    return (ops.mean(costs, axis=-1, keepdims=True) - costs) / 2
