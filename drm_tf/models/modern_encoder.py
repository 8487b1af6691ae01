"""The modern model's four features a step, from a frozen transformer and a solved Eq. 4.

`FrozenEncoder` learns nothing, so one cache of its results serves every fold. `ModernEncoder`
turns those results into the features, and holds the attention, which each fold trains.
"""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import ops

from drm_tf.layers.flow import MotionSolver, resample
from drm_tf.layers.maps import Shape, Tensor, masked_mean
from drm_tf.models.extractor import per_frame

# The backbone looks at frames 1, 4, 7 and so on, and each look lasts for three steps.
STEPS_PER_LOOK = 3
# T and D are in the pixels of a frame of this size.
MOTION_HEIGHT, MOTION_WIDTH = 128, 256
# D is pooled twice: finely for where things move, and coarsely for the path that they take.
PLACE_GRID, PATH_GRID = (8, 8), (3, 3)
DIRECTIONS = 4
PATH_SIZE = DIRECTIONS * PATH_GRID[0] * PATH_GRID[1]
LOCAL_MOTION_SIZE = DIRECTIONS * PLACE_GRID[0] * PLACE_GRID[1] + PATH_SIZE
GLOBAL_MOTION_SIZE = 12
# Added to the motion and to the mask that weigh a cell, so that neither can blank the other.
MOTION_FLOOR, MASK_FLOOR = 0.02, 0.5


@keras.saving.register_keras_serializable("drm_tf")
class FrozenEncoder(keras.Model):
    """Runs the backbone on every third frame, and solves Eq. 4 for every step.

    Takes RGB `[batch, frames, height, width, 3]` in 0 to 255, with two frames or more. Returns
    the backbone's `stride32` `[batch, looks, h, w, channels]` and `summary`
    `[batch, looks, channels]`, with T as `transform` `[batch, steps, 2, 3]` and D as `field`
    `[batch, steps, 16, 32, 2]`. T and D are in pixels at 128x256.
    """

    def __init__(self, backbone: keras.Model, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.backbone = backbone
        self.backbone.trainable = False
        self.solver = MotionSolver(name="solver")
        self.built = True

    def call(self, frames: Tensor) -> dict[str, Tensor]:
        looks = per_frame(self.backbone, frames[:, 1::STEPS_PER_LOOK])
        grey = per_frame(_small_grey, frames)
        return {**looks, **per_frame(self.solver, [grey[:, :-1], grey[:, 1:]])}

    def get_config(self) -> dict[str, Any]:
        backbone = keras.saving.serialize_keras_object(self.backbone)
        return {**super().get_config(), "backbone": backbone}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "FrozenEncoder":
        backbone = keras.saving.deserialize_keras_object(config["backbone"])
        return cls(**{**config, "backbone": backbone})


@keras.saving.register_keras_serializable("drm_tf")
class ModernEncoder(keras.Model):
    """Turns `FrozenEncoder`'s results into the four features, each `[batch, steps, size]`.

    Args:
        attention: An `AttentionHead` without skip connections. Only its M0 is read.
        channels: The backbone's, by the name of each output.
    """

    def __init__(
        self, attention: keras.layers.Layer, channels: Mapping[str, int], **kwargs: Any
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.attention, self.channels = attention, dict(channels)
        self.sizes = {
            "global_appearance": channels["summary"],
            "global_motion": GLOBAL_MOTION_SIZE,
            "local_appearance": channels["stride32"],
            "local_motion": LOCAL_MOTION_SIZE,
        }
        self.build()

    def build(self, input_shape: Mapping[str, Shape] | None = None) -> None:
        if not self.attention.built:
            self.attention.build([(None, None, None, self.channels["stride32"])])

    def call(self, frozen: Mapping[str, Tensor]) -> dict[str, Tensor]:
        deep_map, field = frozen["stride32"], frozen["field"]
        steps = ops.shape(field)[1]
        mask = ops.sigmoid(per_frame(self.attention, [deep_map])[0])
        # What moves is a surer guide to the action than a mask that may be poor.
        weights = (_movement(field, deep_map.shape[2:4]) + MOTION_FLOOR) * (mask + MASK_FLOOR)
        return {
            "global_appearance": _hold(frozen["summary"], steps),
            "global_motion": per_frame(_camera_features, frozen["transform"]),
            "local_appearance": _hold(per_frame(masked_mean, deep_map, weights), steps),  # Eq. 2
            "local_motion": per_frame(_field_features, field),
        }

    def get_config(self) -> dict[str, Any]:
        attention = keras.saving.serialize_keras_object(self.attention)
        return {**super().get_config(), "attention": attention, "channels": dict(self.channels)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "ModernEncoder":
        attention = keras.saving.deserialize_keras_object(config["attention"])
        return cls(**{**config, "attention": attention})


def _small_grey(frames: Tensor) -> Tensor:
    # A product is several times as fast as a mean over three channels.
    grey = ops.matmul(ops.reshape(frames, (-1, 3)), np.full((3, 1), 1 / 3, "float32"))
    height, width = ops.shape(frames)[1:3]
    grey = ops.reshape(grey, (-1, height, width, 1))
    return ops.image.resize(grey, (MOTION_HEIGHT, MOTION_WIDTH))


def _hold(looks: Tensor, steps: Tensor) -> Tensor:
    """`[batch, looks, size]` to `[batch, steps, size]`."""
    return ops.take(looks, ops.arange(steps, dtype="int32") // STEPS_PER_LOOK, axis=1)


def _movement(field: Tensor, grid: Shape) -> Tensor:
    """How much each cell moves in the three steps about each look, `[batch, looks, h, w, 1]`."""
    speed = ops.log1p(ops.sqrt(field[..., 0] ** 2 + field[..., 1] ** 2))
    speed = ops.pad(
        per_frame(lambda maps: resample(maps, grid), speed), ((0, 0), (1, 1), (0, 0), (0, 0))
    )
    nearby = (speed[:, :-2] + speed[:, 1:-1] + speed[:, 2:]) / 3
    return nearby[:, ::STEPS_PER_LOOK, ..., None]


def _camera_features(transform: Tensor) -> Tensor:
    """T's shift of the centre and its four other parts, in pixels, and their absolute values."""
    change = transform - np.eye(2, 3, dtype="float32")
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
