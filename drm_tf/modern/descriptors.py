"""Summing up standardised steps `[batch, 19, size]` over time, as named blocks `[batch, size]`."""

from collections.abc import Mapping, Sequence
from types import ModuleType

import numpy as np

from drm_tf.modern import Array

# D is pooled twice: finely for where things move, and coarsely for the path that they take.
PLACE_GRID, PATH_GRID = (8, 8), (3, 3)
DIRECTIONS = 4
PATH_SIZE = DIRECTIONS * PATH_GRID[0] * PATH_GRID[1]
# For moments, which are many, features are reduced to this many principal components.
LOOK_COMPONENTS, PLACE_COMPONENTS, PATH_COMPONENTS = 96, 32, 16
# The steps over which one motion still counts as leading to another.
ORDER_MEMORY = 4.0
# Of a window's bins.
BINS = 19
NEAR, BEFORE, PRESENT, AFTER = slice(5, 14), slice(5, 8), slice(8, 11), slice(11, 14)


def describe_clips(
    xp: ModuleType, features: Mapping[str, Array], path_size: int = PATH_SIZE
) -> dict[str, Array]:
    """Means, deviations and trends of each feature, and the order of the motions."""

    def trends(steps: Array, orders: Sequence[int], spread_share: float) -> Array:
        spread = xp.std(steps, axis=1) * spread_share
        return xp.concatenate([_cosines(xp, steps, orders), spread], axis=-1)

    blocks, paths = {}, []
    for place in ("global", "local"):
        if (look := features.get(f"{place}_appearance")) is not None:
            blocks[f"{place}_look"] = trends(look, [0], 2)
            blocks[f"{place}_change"] = _cosines(xp, look, [1, 2])
    if (camera := features.get("global_motion")) is not None:
        blocks["camera"] = trends(camera, range(4), 1)
        paths.append(camera)
    if (motion := features.get("local_motion")) is not None:
        blocks["places"] = trends(motion[..., :-path_size], range(4), 0.5)
        paths.append(motion[..., -path_size:])
    if paths:
        blocks["order"] = _lagged_products(xp, xp.concatenate(paths, axis=-1))
    return blocks


def describe_moments(
    xp: ModuleType, bins: Mapping[str, Array], path_size: int = PATH_SIZE
) -> dict[str, Array]:
    """A clip's blocks for the whole window, and more for what happens near its middle and at it."""
    blocks = describe_clips(xp, bins, path_size)
    near = {name: steps[:, NEAR] for name, steps in bins.items() if "motion" in name}
    blocks |= {f"near_{name}": own for name, own in describe_clips(xp, near, path_size).items()}
    for name in bins.keys() - {"global_motion"}:
        blocks[f"present_{name}"] = xp.mean(bins[name][:, PRESENT], axis=1)
    for name in bins.keys() - near.keys():
        sides = [xp.mean(bins[name][:, side], axis=1) for side in (BEFORE, AFTER)]
        blocks[f"around_{name}"] = xp.concatenate(sides, axis=-1)
    return blocks


def describe_widely(xp: ModuleType, means: Mapping[str, Array]) -> dict[str, Array]:
    """From each reduced feature's 19 bins and then its four wide means, which stay as they are."""
    blocks = describe_moments(xp, {k: own[:, :BINS] for k, own in means.items()}, PATH_COMPONENTS)
    for name, own in means.items():
        blocks[f"wide_{name}"] = xp.reshape(own[:, BINS:], (-1, 4 * own.shape[2]))
    return blocks


def unit_length(xp: ModuleType, block: Array) -> Array:
    """So that a vigorous clip is no surer. A constant block's rounding errors stay small."""
    return block / xp.maximum(xp.sqrt(xp.sum(block * block, axis=-1, keepdims=True)), 1e-2)


def _cosines(xp: ModuleType, sequence: Array, orders: Sequence[int]) -> Array:
    """Coefficients over time, `[batch, len(orders) * size]`. That of order 0 is the mean."""
    steps, size = sequence.shape[1:]
    basis = np.cos(np.pi * np.outer(orders, np.arange(steps) + 0.5) / steps) / steps
    return xp.reshape(xp.matmul(basis.astype("float32"), sequence), (-1, len(orders) * size))


def _lagged_products(xp: ModuleType, sequence: Array) -> Array:
    """How much each channel follows each other one, `[batch, size * size]`.

    They tell a path from its reverse, and who moved first, at whatever time it happened.
    """
    steps, size = sequence.shape[1:]
    lag = np.subtract.outer(np.arange(steps), np.arange(steps))
    memory = ((lag > 0) * np.exp(-abs(lag) / ORDER_MEMORY)).astype("float32")
    sequence = sequence - xp.mean(sequence, axis=1, keepdims=True)
    products = xp.matmul(xp.swapaxes(xp.matmul(memory, sequence), 1, 2), sequence)
    return xp.reshape(products / xp.sqrt(xp.abs(products) + 1e-4), (-1, size * size))
