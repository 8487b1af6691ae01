"""The attention head, which finds the interactor (Section 3.1)."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import layers, ops

from drm_tf.layers.maps import Shape, Tensor, any_map, enlarge

DEEPEST_STRIDE = 32
DECODER_STRIDES = (16, 8, 4, 2)


@keras.saving.register_keras_serializable("drm_tf")
class AttentionHead(layers.Layer):
    """Predicts M0 from a stride-32 map, and refines it to M1, M2 and M3 by deconvolution.

    Takes a list: the stride-32 map, then one map for each of `skip_strides`. Returns float32
    logits `[batch, h, w, 1]` of M0 to M3, at strides 32, 4, 2 and 1. Called with
    `refine=False`, it takes no skips and returns M0 alone: all that classification needs.

    Args:
        width: Channels at stride 32. Each deconvolution halves them.
        skip_strides: Which of the strides 16, 8, 4 and 2 have a skip connection.
    """

    def __init__(
        self, width: int = 128, skip_strides: Sequence[int] = (4, 2), **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if not set(skip_strides) <= set(DECODER_STRIDES):
            raise ValueError(f"`skip_strides` must be among {DECODER_STRIDES}, got {skip_strides}.")
        self.width = width
        self.skip_strides = tuple(skip_strides)
        own = {"dtype": self.dtype_policy}
        self.reduce = layers.Conv2D(width, 1, activation="relu", name="reduce", **own)
        self.mix = layers.Conv2D(width, 3, padding="same", activation="relu", name="mix", **own)
        self.decoder = [
            _DecoderStep(width >> depth, name=f"stride{stride}", **own)
            for depth, stride in enumerate(DECODER_STRIDES, 1)
        ]
        self.to_m0 = layers.Conv2D(1, 1, name="m0", **own)
        self.to_m1 = layers.Conv2D(1, 1, name="m1", **own)
        self.to_m2 = layers.Conv2D(1, 1, name="m2", **own)
        # Four values a cell, laid out 2x2: a deconvolution, without its slow one-channel kernel.
        self.to_m3 = layers.Conv2D(4, 3, padding="same", name="m3", **own)

    def build(self, input_shape: Sequence[Shape]) -> None:
        deep_shape, *skip_shapes = input_shape
        skips = dict(zip(self.skip_strides, skip_shapes, strict=True))
        self.reduce.build(deep_shape)
        self.mix.build(any_map(self.width))
        self.to_m0.build(any_map(self.width))
        channels = self.width + 1
        for stride, step in zip(DECODER_STRIDES, self.decoder, strict=True):
            step.build([any_map(channels), *([skips[stride]] if stride in skips else [])])
            channels = step.width
        self.to_m1.build(any_map(self.decoder[-2].width))
        self.to_m2.build(any_map(channels))
        self.to_m3.build(any_map(channels))

    def call(self, inputs: Sequence[Tensor], refine: bool = True) -> list[Tensor]:
        deep_map, *skips = inputs
        hidden = self.mix(self.reduce(deep_map))
        m0 = ops.cast(self.to_m0(hidden), "float32")
        return [m0, *self._refine(hidden, m0, skips)] if refine else [m0]

    def _refine(self, hidden: Tensor, m0: Tensor, skips: Sequence[Tensor]) -> list[Tensor]:
        """The logits of M1 to M3, each a correction to the one before."""
        skip_at = dict(zip(self.skip_strides, skips, strict=True))
        hidden = ops.concatenate([hidden, ops.cast(m0, hidden.dtype)], axis=-1)
        decoded = {}
        for stride, step in zip(DECODER_STRIDES, self.decoder, strict=True):
            hidden = step([hidden, *([skip_at[stride]] if stride in skip_at else [])])
            decoded[stride] = hidden
        m1 = enlarge(m0, DEEPEST_STRIDE // 4) + ops.cast(self.to_m1(decoded[4]), "float32")
        m2 = enlarge(m1, 2) + ops.cast(self.to_m2(decoded[2]), "float32")
        m3 = enlarge(m2, 2) + ops.cast(ops.depth_to_space(self.to_m3(decoded[2]), 2), "float32")
        return [m1, m2, m3]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "width": self.width, "skip_strides": self.skip_strides}


class _DecoderStep(layers.Layer):
    """Doubles a map's size by deconvolution, and merges a skip connection if it is given one."""

    def __init__(self, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.width = width

    def build(self, input_shape: Sequence[Shape]) -> None:
        own = {"padding": "same", "activation": "relu", "dtype": self.dtype_policy}
        self.deconvolve = layers.Conv2DTranspose(self.width, 4, 2, name="deconvolve", **own)
        self.deconvolve.build(input_shape[0])
        if len(input_shape) > 1:
            self.reduce_skip = layers.Conv2D(self.width, 1, name="reduce_skip", **own)
            self.reduce_skip.build(input_shape[1])
            self.merge = layers.Conv2D(self.width, 3, name="merge", **own)
            self.merge.build(any_map(2 * self.width))

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        hidden = self.deconvolve(inputs[0])
        if len(inputs) == 1:
            return hidden
        return self.merge(ops.concatenate([hidden, self.reduce_skip(inputs[1])], axis=-1))
