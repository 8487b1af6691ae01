"""The motion layer, which separates the camera's motion from the interactor's (Section 3.2)."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from drm_tf.layers.correlation import matching_costs
from drm_tf.layers.maps import Shape, Tensor, any_map, enlarge, masked_mean, position_means
from drm_tf.layers.warping import pixel_grid, source_points

# What a cell on the person counts in T's fit, so that there is one when the mask fills the frame.
PERSON_WEIGHT = 0.02
# Each refit halves the weight of a vote that missed the last fit by this many cells.
REFITS, OUTLIER_CELLS = 5, 0.1
# Holds roll and zoom near zero when all of the weight lies in one row or column.
RIDGE = 1e-3


@keras.saving.register_keras_serializable("drm_tf")
class MotionLayer(layers.Layer):
    """Turns a correlation into two motion features, and into the T and D of Eq. 4.

    Takes `[correlation, mask]`: `[batch, h, w, offsets]`, and the interactor's mask at any size.
    Returns `global_motion` and `local_motion` `[batch, feature_size]`, `transform`
    `[batch, 2, 3]` and `field` `[batch, h * stride, w * stride, 2]`. T and D are float32, in
    pixels, and start as no motion. `Warp` applies them.

    Args:
        width: Channels of the shared embedding. Each branch has half as many.
        stride: Pixels to a cell of the correlation.
        pool_with_position: Whether the features also hold means weighted by x and by y.
        fit_camera: Whether each cell votes for the camera's motion, T is fitted to the votes
            outside the mask, and D is the decoded motion less T's. Otherwise a dense layer gives
            T from the global feature, and the decoder gives D itself.
    """

    def __init__(
        self,
        width: int = 128,
        stride: int = 8,
        pool_with_position: bool = True,
        fit_camera: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if stride < 2 or stride % 2:
            raise ValueError(f"`stride` must be a positive even number, got {stride}.")
        self.width, self.stride = width, stride
        self.pool_with_position, self.fit_camera = pool_with_position, fit_camera
        self.feature_size = width // 2 * (3 if pool_with_position else 1)
        hidden = {"padding": "same", "activation": "relu", "dtype": self.dtype_policy}
        self.embed = layers.Conv2D(width, 1, name="embed", **hidden)
        self.global_branch = layers.Conv2D(width // 2, 1, name="global_branch", **hidden)
        if fit_camera:  # At a short budget's rates, the decoder's ReLUs can all die.
            hidden["activation"] = "leaky_relu"
        self.local_branch = layers.Conv2D(width // 2, 3, name="local_branch", **hidden)
        self.deconvolve = layers.Conv2DTranspose(width // 8, 4, 2, name="deconvolve", **hidden)
        still = {"kernel_initializer": "zeros", "dtype": "float32"}
        # A vote is a cell's motion and the logit of its weight.
        self.to_transform = layers.Dense(3 if fit_camera else 6, name="transform", **still)
        self.to_field = layers.Conv2D(2, 3, padding="same", name="field", **still)

    def build(self, input_shape: Sequence[Shape]) -> None:
        self.cells = tuple(input_shape[0][1:3])
        self.embed.build(input_shape[0])
        self.global_branch.build(any_map(self.width))
        self.local_branch.build(any_map(self.width))
        self.deconvolve.build(any_map(self.width // 2))
        self.to_transform.build(
            any_map(self.width // 2) if self.fit_camera else (None, self.feature_size)
        )
        self.to_field.build(any_map(self.width // 8))

    def call(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        correlation, mask = inputs
        mask = ops.image.resize(ops.cast(mask, "float32"), self.cells)
        embedding = self.embed(matching_costs(correlation) if self.fit_camera else correlation)
        global_map, local_map = self.global_branch(embedding), self.local_branch(embedding)
        pool = position_means if self.pool_with_position else masked_mean
        global_motion = pool(global_map, ops.ones_like(mask))
        # One unit of the decoder's output is one cell.
        field = enlarge(self.to_field(self.deconvolve(local_map)) * self.stride, self.stride // 2)
        if self.fit_camera:
            votes = self.to_transform(global_map)
            weights = ops.sigmoid(votes[..., 2:]) * (1 + PERSON_WEIGHT - ops.stop_gradient(mask))
            transform = self._transform(fit_affine(votes[..., :2], weights))
            # The decoder sees a few cells, in which it can't tell the camera's part from the rest.
            field -= source_points(transform, ops.zeros_like(field)) - pixel_grid(*field.shape[1:3])
        else:
            transform = self._transform(ops.reshape(self.to_transform(global_motion), (-1, 2, 3)))
        return {
            "global_motion": global_motion,
            "local_motion": pool(local_map, mask),
            "transform": transform,
            "field": field,
        }

    def _transform(self, change: Tensor) -> Tensor:
        """T, from `[batch, 2, 3]` about the centre, in which one unit moves an edge by one cell."""
        height, width = (cells * self.stride for cells in self.cells)
        centre = np.array([width - 1, height - 1], "float32") / 2
        change *= self.stride
        linear = change[..., :2] / (width / 2)
        shift = change[..., 2:] - ops.sum(linear * centre, axis=-1, keepdims=True)
        return ops.concatenate([linear, shift], axis=-1) + np.eye(2, 3, dtype="float32")

    def get_config(self) -> dict[str, Any]:
        own = ("width", "stride", "pool_with_position", "fit_camera")
        return {**super().get_config(), **{name: getattr(self, name) for name in own}}


def fit_affine(votes: Tensor, weights: Tensor) -> Tensor:
    """Weighted least squares, repeated so that votes which disagree count less.

    Args:
        votes: Each cell's motion, `[batch, h, w, 2]`.
        weights: `[batch, h, w, 1]`, above zero.

    Returns:
        `[batch, 2, 3]`, which takes (x, y, 1) to motion. x and y count half widths from the centre.
    """
    height, width = votes.shape[1:3]
    x = (np.arange(width, dtype="float32")[:, None] - (width - 1) / 2) / (width / 2)
    y = (np.arange(height, dtype="float32")[:, None, None] - (height - 1) / 2) / (width / 2)

    def fit(trust: Tensor) -> list[Tensor]:
        shares = trust / ops.sum(trust, (1, 2), keepdims=True)

        def mean(values: Tensor) -> Tensor:
            return ops.sum(shares * values, (1, 2), keepdims=True)

        dx, dy = ops.subtract(x, mean(x)), ops.subtract(y, mean(y))
        xx, yy, xy = mean(dx * dx) + RIDGE, mean(dy * dy) + RIDGE, mean(dx * dy)
        with_x, with_y, determinant = mean(dx * votes), mean(dy * votes), xx * yy - xy * xy
        by_x = (yy * with_x - xy * with_y) / determinant
        by_y = (xx * with_y - xy * with_x) / determinant
        return [by_x, by_y, mean(votes) - by_x * mean(x) - by_y * mean(y)]

    by_x, by_y, shift = fit(weights)
    for _ in range(REFITS):
        missed = ops.stop_gradient(votes - by_x * x - by_y * y - shift) / OUTLIER_CELLS
        by_x, by_y, shift = fit(weights / (1 + ops.sum(missed**2, axis=-1, keepdims=True)))
    return ops.stack([by_x, by_y, shift], axis=-1)[:, 0, 0]
