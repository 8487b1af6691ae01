"""Which frames the backbone looks at, and how a look is pooled by what moves in it."""

from types import ModuleType

from drm_tf.modern import Array

# The backbone looks at frames 1, 4, 7 and so on, and each look stands for three steps.
STEPS_PER_LOOK = 3
LOOKS = slice(1, None, STEPS_PER_LOOK)
# Added to each cell's movement, so that a still picture is pooled evenly.
MOVEMENT_FLOOR = 0.02
# T and D are in the pixels of a frame of this height and width.
MOTION_SIZE = (128, 256)


def pooling_weights(xp: ModuleType, movement: Array) -> Array:
    """From each step's movement `[batch, steps, h, w]` to each look's `[batch, looks, h, w]`.

    A look reads only its own steps, so a video gives the same in one piece or in several.
    """
    padded = xp.concatenate([movement, movement[:, -1:], movement[:, -1:]], axis=1)
    nearby = (padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]) / STEPS_PER_LOOK
    return nearby[:, ::STEPS_PER_LOOK] + MOVEMENT_FLOOR


def pool(xp: ModuleType, cells: Array, weights: Array) -> Array:
    """Eq. 2, with movement for the mask: `[batch, looks, h, w, size]` to `[batch, looks, size]`."""
    shares = weights / xp.sum(weights, axis=(2, 3), keepdims=True)
    return xp.einsum("blhwc,blhw->blc", cells, shares)


def as_masks(xp: ModuleType, weights: Array) -> Array:
    """Each look's weights as a share of its largest. Where nothing moves, they stay faint."""
    largest = xp.max(weights, axis=(2, 3), keepdims=True)
    return weights / xp.maximum(largest, 10 * MOVEMENT_FLOOR)
