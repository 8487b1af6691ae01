"""The motion layer, which separates the camera's motion from the interactor's (Section 3.2)."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from drm_tf.layers.maps import Shape, Tensor, any_map, enlarge, masked_mean, position_means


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
    """

    def __init__(
        self, width: int = 128, stride: int = 8, pool_with_position: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if stride < 2 or stride % 2:
            raise ValueError(f"`stride` must be a positive even number, got {stride}.")
        self.width, self.stride, self.pool_with_position = width, stride, pool_with_position
        self.feature_size = width // 2 * (3 if pool_with_position else 1)
        hidden = {"padding": "same", "activation": "relu", "dtype": self.dtype_policy}
        self.embed = layers.Conv2D(width, 1, name="embed", **hidden)
        self.global_branch = layers.Conv2D(width // 2, 1, name="global_branch", **hidden)
        self.local_branch = layers.Conv2D(width // 2, 3, name="local_branch", **hidden)
        self.deconvolve = layers.Conv2DTranspose(width // 8, 4, 2, name="deconvolve", **hidden)
        still = {"kernel_initializer": "zeros", "dtype": "float32"}
        self.to_transform = layers.Dense(6, name="transform", **still)
        self.to_field = layers.Conv2D(2, 3, padding="same", name="field", **still)

    def build(self, input_shape: Sequence[Shape]) -> None:
        self.cells = tuple(input_shape[0][1:3])
        self.embed.build(input_shape[0])
        self.global_branch.build(any_map(self.width))
        self.local_branch.build(any_map(self.width))
        self.deconvolve.build(any_map(self.width // 2))
        self.to_transform.build((None, self.feature_size))
        self.to_field.build(any_map(self.width // 8))

    def call(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        correlation, mask = inputs
        embedding = self.embed(correlation)
        global_map, local_map = self.global_branch(embedding), self.local_branch(embedding)
        pool = position_means if self.pool_with_position else masked_mean
        global_motion = pool(global_map, ops.ones_like(embedding[..., :1], "float32"))
        # One unit of the decoder's output is one cell.
        field = self.to_field(self.deconvolve(local_map)) * self.stride
        return {
            "global_motion": global_motion,
            "local_motion": pool(
                local_map, ops.image.resize(ops.cast(mask, "float32"), self.cells)
            ),
            "transform": self._transform(global_motion),
            "field": enlarge(field, self.stride // 2),
        }

    def _transform(self, global_motion: Tensor) -> Tensor:
        """T. It acts about the centre, and one unit of any output moves an edge by one cell."""
        height, width = (cells * self.stride for cells in self.cells)
        centre = np.array([width - 1, height - 1], "float32") / 2
        change = ops.reshape(self.to_transform(global_motion), (-1, 2, 3)) * self.stride
        linear = change[..., :2] / (width / 2)
        shift = change[..., 2:] - ops.sum(linear * centre, axis=-1, keepdims=True)
        return ops.concatenate([linear, shift], axis=-1) + np.eye(2, 3, dtype="float32")

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "width": self.width,
            "stride": self.stride,
            "pool_with_position": self.pool_with_position,
        }
