"""Solving Eq. 4 for T and D from two frames, with nothing to learn. Everything here is float32.

Maps have no channel axis: a vector field is `[batch, 2, h, w]`, as x and then y. Every filter is
then a small matrix product, which a CPU runs far faster than a pooling of one channel.
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from drm_tf.layers.maps import Shape, Tensor
from drm_tf.layers.warping import sample_bilinear

CELLS = (16, 32)
# The size of each level, from coarse to fine, and how many times its flow is refined.
LEVELS = (((8, 16), 3), ((16, 32), 3), ((32, 64), 3), ((64, 128), 2))
CELL_SIZE = LEVELS[-1][0][0] // CELLS[0]
# Radii in a level's pixels: of the local mean that is removed, and of the window that moves as one.
LIGHTING_RADIUS, WINDOW_RADIUS = 6.0, 3.0
# The squared gradient, in grey levels, below which a window mostly keeps the coarser flow.
DAMPING = 0.2
# The least texture that is more than noise. Trust levels off above it, or a busy figure would
# outvote a plain wall.
FAINT_TEXTURE = 0.05
# A squared error, in grey levels, that compression and resampling explain.
NOISE_VARIANCE = 4.0
# How far a cell may be from T and still count as the scene, in cells, in each round of the fit.
TOLERANCES = (0.5, 0.25, 0.12, 0.06, 0.06, 0.04, 0.04)


@keras.saving.register_keras_serializable("drm_tf")
class MotionSolver(keras.layers.Layer):
    """Finds T and D such that pixel X of frame n was at `T (X + D)` in frame n-1 (Eq. 4).

    Dense Lucas-Kanade flow is split into the affine motion of the scene, and what is left.
    Takes `[frame n-1, frame n]`, each `[batch, height, width, channels]` in 0 to 255. Returns
    `transform` `[batch, 2, 3]` and `field` `[batch, 16, 32, 2]`, both in the frames' pixels.
    The field is D on a grid of cells: resize it to the frames' size for `Warp`.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})

    def call(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        previous, current = (_grey(frames) for frames in inputs)
        levels = [(_detail(previous, size), _detail(current, size)) for size, _ in LEVELS]
        flow, texture = _dense_flow(levels)
        change = _fit_camera(_in_cells(flow), resample(texture, CELLS))
        field = _local_flow(_in_cells(flow), change) * _support(*levels[-1], flow, change)
        height, width = inputs[0].shape[1:3]
        cell = np.array([width / CELLS[1], height / CELLS[0]], "float32")
        centre = np.array([width - 1, height - 1], "float32") / 2
        linear = change[..., :2] * (cell[:, None] / cell)
        shift = change[..., 2] * cell - ops.sum(linear * centre, axis=-1)
        transform = ops.concatenate([linear, shift[..., None]], axis=-1)
        return {
            "transform": transform + np.eye(2, 3, dtype="float32"),
            "field": ops.transpose(field, (0, 2, 3, 1)) * cell,
        }

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> dict[str, Shape]:
        batch = input_shape[0][0]
        return {"transform": (batch, 2, 3), "field": (batch, *CELLS, 2)}


def _grey(frames: Tensor) -> Tensor:
    """The finest level. Centring keeps more of it through a GPU's rounded products."""
    grey = ops.mean(ops.cast(frames, "float32"), axis=-1) - 127.5
    return resample(grey, LEVELS[-1][0])


def _dense_flow(levels: Sequence[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    """The way back to frame n-1, in the finest level's pixels, and trust in it, from 0 to 1."""
    flow = ops.zeros((ops.shape(levels[0][0])[0], 2, 2, 4))
    for (before, after), (size, refinements) in zip(levels, LEVELS, strict=True):
        # Windows overlap, so every second one is enough.
        flow = 2 * resample(flow, (size[0] // 2, size[1] // 2))
        for _ in range(refinements):
            flow, texture = _refine(before, after, flow)
    return flow, texture


def _in_cells(flow: Tensor) -> Tensor:
    return resample(flow, CELLS) / CELL_SIZE


def _detail(frame: Tensor, size: tuple[int, int]) -> Tensor:
    """One level of a frame, less its local mean, which changes with the exposure."""
    level = resample(frame, size)
    return level - resample(level, size, LIGHTING_RADIUS)


def _refine(before: Tensor, after: Tensor, flow: Tensor) -> tuple[Tensor, Tensor]:
    """One Lucas-Kanade step. Each window solves for its whole flow, which also smooths it."""
    height, width = after.shape[1:]
    u, v = ops.unstack(resample(flow, (height, width)), axis=1)
    warped, inside = _warp(before, u, v)
    both = (warped + after) / 2
    across = _filter_rows(both, _derivative(width)) * inside
    down = _filter_columns(both, _derivative(height)) * inside
    target = across * u + down * v + after - warped
    xx, xy, yy, xt, yt = (
        resample(product, flow.shape[2:], WINDOW_RADIUS)
        for product in (across**2, across * down, down**2, across * target, down * target)
    )
    u, v = ops.unstack(flow, axis=1)
    solved = _solve(xx + DAMPING, xy, xy, yy + DAMPING, xt + DAMPING * u, yt + DAMPING * v)
    # The linear model holds for about a pixel.
    step = ops.clip(ops.stack(solved, axis=1) - flow, -1.0, 1.0)
    corner = ops.relu(xx * yy - xy * xy) / (xx + yy + DAMPING)
    return flow + step, corner / (corner + FAINT_TEXTURE)


def _warp(before: Tensor, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    """Frame n as rebuilt along a flow, and 1 where its source is inside frame n-1."""
    height, width = before.shape[1:]
    x, y = u + np.arange(width, dtype="float32"), v + np.arange(height, dtype="float32")[:, None]
    warped = sample_bilinear(before[..., None], ops.stack([x, y], axis=-1))[..., 0]
    return warped, ops.cast((x > 0) & (x < width - 1) & (y > 0) & (y < height - 1), "float32")


def _fit_camera(flow: Tensor, texture: Tensor) -> Tensor:
    """T less the identity, `[batch, 2, 3]`, in cells and about the centre.

    One robust fit would settle between the scene and a large figure. So a fit starts from each
    of several regions, and the one that most cells agree with wins. Cells near the edge count
    for more, since people are mostly filmed in the middle.
    """
    x, y = (axis.ravel() for axis in _cell_centres())
    across, down = x / x.max(), y / y.max()
    rim = np.maximum(abs(across), abs(down))
    regions = [rim > 0, abs(across) > 0.7, across < -0.4, across > 0.4, down < -0.4, down > 0.4]
    trust = ops.reshape(texture, (-1, 1, x.size)) * (0.25 + across**2 + down**2 / 2)
    flow = ops.reshape(flow, (-1, 1, 2, x.size))
    agreement = np.array(regions, "float32")
    for tolerance in TOLERANCES:
        change = _affine_fit(flow, trust * agreement, x, y)
        error = flow - (change[..., :1] * x + change[..., 1:2] * y + change[..., 2:])
        agreement = (1 + ops.sum(error**2, axis=2) / tolerance**2) ** -2
    # Keras' `argmax` doesn't convert to LiteRT.
    _, winner = ops.top_k(ops.sum(trust * agreement, axis=-1), 1)
    best = ops.cast(winner == np.arange(len(regions), dtype="int32"), "float32")
    return ops.sum(change * best[..., None, None], axis=1)


def _affine_fit(flow: Tensor, weights: Tensor, x: np.ndarray, y: np.ndarray) -> Tensor:
    """Least squares of `[batch, 1, 2, cells]` for each of `[batch, fits, cells]` weights."""
    weights = (weights / (ops.sum(weights, axis=-1, keepdims=True) + 1e-6))[:, :, None]

    def mean(values: Tensor) -> Tensor:
        return ops.sum(weights * values, axis=-1)

    mean_x, mean_y, mean_flow = mean(x), mean(y), mean(flow)
    # The added variance gives a plain shift where the texture lies on one line or in one spot.
    xx, yy = mean(x * x) - mean_x**2 + 0.02, mean(y * y) - mean_y**2 + 0.02
    xy = mean(x * y) - mean_x * mean_y
    by_x, by_y = _solve(
        xx, xy, xy, yy, mean(flow * x) - mean_flow * mean_x, mean(flow * y) - mean_flow * mean_y
    )
    # No camera does more between two frames, and this keeps T invertible across a cut.
    by_x, by_y = ops.clip(by_x, -0.4, 0.4), ops.clip(by_y, -0.4, 0.4)
    return ops.stack([by_x, by_y, mean_flow - by_x * mean_x - by_y * mean_y], axis=-1)


def _local_flow(flow: Tensor, change: Tensor) -> Tensor:
    """D `[batch, 2, 16, 32]`, in cells: what T leaves of the flow, taken back through T."""
    by_x, by_y, _ = ops.unstack(change[:, :, None, None], axis=-1)
    u, v = ops.unstack(flow - _camera_flow(change), axis=1)
    return ops.stack(_solve(1 + by_x[:, 0], by_y[:, 0], by_x[:, 1], 1 + by_y[:, 1], u, v), axis=1)


def _support(before: Tensor, after: Tensor, flow: Tensor, change: Tensor) -> Tensor:
    """The share of T's error that the flow removes, `[batch, 1, 16, 32]`.

    Any flow fits a plain wall, so D is kept only as far as the frames show it.
    """
    size = after.shape[1:]
    (by_camera, inside), (by_flow, _) = (
        _warp(before, *ops.unstack(resample(each, size), axis=1))
        for each in (_camera_flow(change) * CELL_SIZE, flow)
    )
    camera_error, flow_error = (
        resample(inside * (warped - after) ** 2, CELLS) for warped in (by_camera, by_flow)
    )
    return (ops.relu(camera_error - flow_error) / (camera_error + NOISE_VARIANCE))[:, None]


def _camera_flow(change: Tensor) -> Tensor:
    x, y = _cell_centres()
    by_x, by_y, shift = ops.unstack(change[:, :, None, None], axis=-1)
    return by_x * x + by_y * y + shift


def _solve(a: Tensor, b: Tensor, c: Tensor, d: Tensor, u: Tensor, v: Tensor) -> list[Tensor]:
    """The inverse of `[[a, b], [c, d]]` times `[u, v]`, for a positive determinant."""
    determinant = ops.maximum(a * d - b * c, 1e-6)
    return [(d * u - b * v) / determinant, (a * v - c * u) / determinant]


def _cell_centres() -> Sequence[np.ndarray]:
    return np.meshgrid(*(np.arange(n, dtype="float32") - (n - 1) / 2 for n in CELLS[::-1]))


def resample(maps: Tensor, size: Sequence[int], radius: float = 1.0) -> Tensor:
    """Resizes `[batch, ..., h, w]` without aliasing, by a tent of `radius` pixels or more."""
    height, width = maps.shape[-2:]
    if (height, width) == tuple(size) and radius == 1:
        return maps
    maps = _filter_rows(maps, _tent(width, size[1], radius))
    return _filter_columns(maps, _tent(height, size[0], radius))


def _tent(old: int, new: int, radius: float) -> np.ndarray:
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    weights = np.maximum(1 - abs(np.arange(old) - centres) / max(radius, old / new), 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype("float32")


def _derivative(size: int) -> np.ndarray:
    return np.asarray(np.gradient(np.eye(size), axis=0), "float32")


def _filter_rows(maps: Tensor, matrix: np.ndarray) -> Tensor:
    rows = ops.matmul(ops.reshape(maps, (-1, maps.shape[-1])), matrix.T)
    return ops.reshape(rows, (-1, *maps.shape[1:-1], len(matrix)))


def _filter_columns(maps: Tensor, matrix: np.ndarray) -> Tensor:
    return ops.matmul(matrix, maps)
