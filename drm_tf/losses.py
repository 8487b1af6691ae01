"""The terms of Eq. 17. Each takes float32 and gives one value for each item of the batch."""

from collections.abc import Sequence

import numpy as np
from keras import ops

from drm_tf.layers.maps import Tensor, shrink
from drm_tf.layers.warping import Warp, rescale_transform, source_points

IMAGE_AXES = (1, 2, 3)


def segmentation_loss(mask_logits: Sequence[Tensor], reference: Tensor) -> Tensor:
    """The pixel mean of binary cross-entropy, summed over scales (Eq. 1).

    Args:
        mask_logits: `[batch, h, w, 1]` at each scale.
        reference: `[batch, height, width, 1]`, in [0, 1].
    """
    total = 0.0
    for logits in mask_logits:
        target = shrink(reference, reference.shape[1] // logits.shape[1])
        total += ops.mean(ops.binary_crossentropy(target, logits, from_logits=True), IMAGE_AXES)
    return total


def reconstruction_loss(
    previous: Tensor,
    current: Tensor,
    transform: Tensor,
    local_flow: Tensor,
    scales: Sequence[int] = (1,),
    in_frame_only: bool = False,
) -> Tensor:
    """The mean absolute error of frame n as rebuilt from frame n-1 (Eq. 5).

    Args:
        previous: Frame n-1, `[batch, height, width, 3]`, in [-1, 1].
        current: Frame n, likewise.
        transform: T, `[batch, 2, 3]`.
        local_flow: M3 * D, `[batch, height, width, 2]`.
        scales: The factors by which the frames shrink. Their errors add up.
        in_frame_only: Whether to leave out pixels whose source lies outside frame n-1.
    """
    total = 0.0
    for scale in scales:
        motion = [rescale_transform(transform, 1 / scale), shrink(local_flow, scale) / scale]
        rebuilt = Warp()([shrink(previous, scale), *motion])
        error = ops.mean(ops.abs(shrink(current, scale) - rebuilt), axis=-1)
        counted = _in_frame(source_points(*motion)) if in_frame_only else ops.ones_like(error)
        total += ops.sum(error * counted, (1, 2)) / ops.maximum(ops.sum(counted, (1, 2)), 1.0)
    return total


def smoothness_loss(field: Tensor) -> Tensor:
    """First-order L1 on D `[batch, height, width, 2]`, from pixels to units of half a frame."""
    height, width = field.shape[1:3]
    field = field / np.array([width / 2, height / 2], "float32")
    across = ops.abs(field[:, :, 1:] - field[:, :, :-1])
    down = ops.abs(field[:, 1:] - field[:, :-1])
    return ops.mean(across, IMAGE_AXES) + ops.mean(down, IMAGE_AXES)


def classification_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy of `[batch, classes]` logits and `[batch]` class indices (Eqs. 15-16)."""
    return ops.sparse_categorical_crossentropy(labels, logits, from_logits=True)


def _in_frame(points: Tensor) -> Tensor:
    height, width = points.shape[1:3]
    x, y = points[..., 0], points[..., 1]
    return ops.cast((x >= 0) & (x <= width - 1) & (y >= 0) & (y <= height - 1), "float32")
