"""Pooling and resizing of feature maps."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from keras import ops, tree

# Whichever backend's tensor Keras runs on.
Tensor: TypeAlias = Any
Shape: TypeAlias = tuple[Any, ...]

MIN_AREA = 1e-3


def any_map(channels: int) -> Shape:
    """The shape that builds a convolution for maps of any size."""
    return (None, None, None, channels)


def per_frame(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Applies a function of `[batch, ...]` tensors to `[batch, time, ...]` ones, in one call."""
    time = ops.shape(tree.flatten(arguments)[0])[1]
    folded = tree.map_structure(lambda x: ops.reshape(x, (-1, *ops.shape(x)[2:])), arguments)
    results = function(*folded, **options)
    return tree.map_structure(lambda x: ops.reshape(x, (-1, time, *x.shape[1:])), results)


def masked_mean(features: Tensor, mask: Tensor) -> Tensor:
    """Pools `[batch, h, w, channels]` under a `[batch, h, w, 1]` mask in [0, 1] (Eq. 2)."""
    # Dividing first keeps the sum within half precision. The mask may be empty.
    weights = mask / ops.maximum(ops.sum(mask, axis=(1, 2), keepdims=True), MIN_AREA)
    return ops.einsum("bhwc,bhw->bc", features, ops.cast(weights[..., 0], features.dtype))


def position_means(features: Tensor, mask: Tensor) -> Tensor:
    """The masked means of `features`, `features * x` and `features * y`: `[batch, 3 * channels]`.

    Roll and zoom move opposite sides of a frame in opposite ways, so a plain mean cancels them.
    """
    height, width = features.shape[1:3]
    x = np.linspace(-1, 1, width, dtype="float32")[:, None]
    y = np.linspace(-1, 1, height, dtype="float32")[:, None, None]
    weighted = [features, *(features * ops.cast(axis, features.dtype) for axis in (x, y))]
    return ops.concatenate([masked_mean(each, mask) for each in weighted], axis=-1)


def enlarge(maps: Tensor, factor: int) -> Tensor:
    """Bilinear upsampling, in float32 because it carries logits and coordinates."""
    height, width = maps.shape[1:3]
    return ops.image.resize(ops.cast(maps, "float32"), (height * factor, width * factor))


def shrink(maps: Tensor, factor: int) -> Tensor:
    """Downsampling by area, in a form that XLA compiles."""
    return maps if factor == 1 else ops.average_pool(maps, factor, factor)
