"""The modern model's encoder: a frozen backbone's look, and Eq. 4 solved in place of learnt."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import ops

from drm_tf.layers import AttentionHead, MotionSolver
from drm_tf.layers.flow import resample
from drm_tf.layers.maps import Shape, Tensor, masked_mean, per_frame
from drm_tf.models.encoders import DEEP_MAP, Encoder, Tensors

# The backbone looks at frames 1, 4, 7 and so on, and each look lasts for three steps.
STEPS_PER_LOOK = 3
# Masks, T and D are in the pixels of a frame of this size.
MOTION_HEIGHT, MOTION_WIDTH = 128, 256
# D is pooled twice: finely for where things move, and coarsely for the path that they take.
PLACE_GRID, PATH_GRID = (8, 8), (3, 3)
DIRECTIONS = 4
PATH_SIZE = DIRECTIONS * PATH_GRID[0] * PATH_GRID[1]
LOCAL_MOTION_SIZE = DIRECTIONS * PLACE_GRID[0] * PLACE_GRID[1] + PATH_SIZE
GLOBAL_MOTION_SIZE = 12
# Added to the motion and to the mask that weigh a cell, so that neither can blank the other.
MOTION_FLOOR, MASK_FLOOR = 0.02, 0.5
# M0 is judged on this grid, which divides that frame.
MASK_GRID = (8, 16)
PICTURES = {"frames", "reference_masks"}


@keras.saving.register_keras_serializable("drm_tf")
class SolvedEncoder(Encoder):
    """Looks at every third frame, and solves Eq. 4 for every step.

    It explains at 128x256 whatever its input, and then gives the frames and the reference masks at
    that size too. Its mask is M0 enlarged, and its D covers the whole frame.

    Args:
        attention: Only its M0 is read.
        channels: The backbone's. Its `summary`, if it has one, takes the place of Eq. 3's mean.
    """

    looks = slice(1, None, STEPS_PER_LOOK)

    def __init__(
        self, attention: AttentionHead, channels: Mapping[str, int], **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.attention, self.channels = attention, dict(channels)
        self.solver = MotionSolver(name="solver")
        self.fixed = (DEEP_MAP, "summary", "camera_change", "cell_flow")
        self.sizes = {
            "global_appearance": channels.get("summary", channels[DEEP_MAP]),
            "global_motion": GLOBAL_MOTION_SIZE,
            "local_appearance": channels[DEEP_MAP],
            "local_motion": LOCAL_MOTION_SIZE,
        }

    @property
    def modules(self) -> dict[str, keras.Layer]:
        return {"attention": self.attention}

    def call(self, known: Mapping[str, Tensor], explain: bool = False) -> Tensors:
        fixed = known if "cell_flow" in known else {**known, **self.solve(known["frames"])}
        deep_map, change, field = (
            ops.cast(fixed[name], "float32") for name in (DEEP_MAP, "camera_change", "cell_flow")
        )
        summary = ops.cast(fixed.get("summary", ops.mean(deep_map, axis=(2, 3))), "float32")
        [m0] = per_frame(self.attention, [deep_map], refine=False)
        # What moves is a surer guide to the action than a mask that may be poor.
        moving = _movement(field, deep_map.shape[2:4]) + MOTION_FLOOR
        weights = moving * (ops.sigmoid(m0) + MASK_FLOOR)
        look_of_step = ops.arange(ops.shape(field)[1], dtype="int32") // STEPS_PER_LOOK
        local_look = per_frame(masked_mean, deep_map, weights)  # Eq. 2
        found = {
            "global_appearance": ops.take(summary, look_of_step, axis=1),
            "global_motion": per_frame(_camera_features, change),
            "local_appearance": ops.take(local_look, look_of_step, axis=1),
            "local_motion": per_frame(_field_features, field),
            "summary": summary,
            "camera_change": change,
            "cell_flow": field,
        }
        if not explain:
            return found
        size, frames = (MOTION_HEIGHT, MOTION_WIDTH), ops.arange(ops.shape(field)[1] + 1)
        nearest_look = ops.minimum(frames // STEPS_PER_LOOK, ops.shape(m0)[1] - 1)
        logits = ops.take(_resize(m0, MASK_GRID), nearest_look, axis=1)
        resized = {name: _resize(known[name], size) for name in known.keys() & PICTURES}
        return (
            found
            | resized
            | {
                "mask_logits": [logits],
                "masks": ops.sigmoid(_resize(logits, size)),
                "pooling_masks": ops.take(_resize(weights, MASK_GRID), look_of_step, axis=1),
                "transforms": change + np.eye(2, 3, dtype="float32"),
                "local_flow": _resize(field, size),
            }
        )

    def solve(self, frames: Tensor) -> Tensors:
        """T less the identity, which half precision keeps better, and D on its grid of cells."""
        grey = per_frame(_small_grey, ops.cast(frames, "float32"))
        solved = per_frame(self.solver, [grey[:, :-1], grey[:, 1:]])
        change = solved["transform"] - np.eye(2, 3, dtype="float32")
        return {"camera_change": change, "cell_flow": solved["field"]}

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "attention": self.attention,
            "channels": dict(self.channels),
        }


def _resize(maps: Tensor, size: Shape) -> Tensor:
    """`[batch, time, h, w, channels]`, in its own type."""
    return ops.cast(per_frame(ops.image.resize, ops.cast(maps, "float32"), size=size), maps.dtype)


def _small_grey(frames: Tensor) -> Tensor:
    # A product is several times as fast as a mean over three channels.
    grey = ops.matmul(ops.reshape(frames, (-1, 3)), np.full((3, 1), 1 / 3, "float32"))
    height, width = ops.shape(frames)[1:3]
    grey = ops.reshape(grey, (-1, height, width, 1))
    return ops.image.resize(grey, (MOTION_HEIGHT, MOTION_WIDTH))


def _movement(field: Tensor, grid: Shape) -> Tensor:
    """How much each cell moves in the three steps about each look, `[batch, looks, h, w, 1]`."""
    speed = ops.log1p(ops.sqrt(field[..., 0] ** 2 + field[..., 1] ** 2))
    speed = ops.pad(
        per_frame(lambda maps: resample(maps, grid), speed), ((0, 0), (1, 1), (0, 0), (0, 0))
    )
    nearby = (speed[:, :-2] + speed[:, 1:-1] + speed[:, 2:]) / 3
    return nearby[:, ::STEPS_PER_LOOK, ..., None]


def _camera_features(change: Tensor) -> Tensor:
    """T's shift of the centre and its four other parts, in pixels, and their absolute values."""
    centre = np.array([(MOTION_WIDTH - 1) / 2, (MOTION_HEIGHT - 1) / 2, 1], "float32")
    linear = ops.reshape(change[..., :2], (-1, 4)) * (MOTION_HEIGHT / 2)
    parts = _squash(ops.concatenate([ops.sum(change * centre, axis=-1), linear], axis=-1))
    return ops.concatenate([parts, ops.abs(parts)], axis=-1)


def _field_features(field: Tensor) -> Tensor:
    """D in each of four directions, so that opposite motions don't cancel, on both grids."""
    field = _squash(ops.transpose(field, (0, 3, 1, 2)))
    directions = ops.relu(ops.concatenate([field, -field], axis=1))
    pooled = [
        ops.reshape(resample(directions, grid), (-1, DIRECTIONS * grid[0] * grid[1]))
        for grid in (PLACE_GRID, PATH_GRID)
    ]
    return ops.sqrt(ops.concatenate(pooled, axis=-1))


def _squash(pixels: Tensor) -> Tensor:
    return ops.sign(pixels) * ops.log1p(ops.abs(pixels))
