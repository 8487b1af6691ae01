"""The modern model in Keras: a frozen backbone's look, Eq. 4 solved, and a fitted head.

Training and prediction run these parts under LiteRT. `load_model` and the SavedModel run them here.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from drm_tf.data.sampling import FRAMES
from drm_tf.layers import MotionSolver
from drm_tf.layers.flow import resample
from drm_tf.layers.maps import Shape, Tensor, per_frame
from drm_tf.models.encoders import DEEP_MAP, Encoder, Tensors
from drm_tf.models.model import DualRelationModel
from drm_tf.modern import looks
from drm_tf.modern.descriptors import DIRECTIONS, PATH_GRID, PATH_SIZE, PLACE_GRID
from drm_tf.modern.head import FittedHead
from drm_tf.modern.looks import MOTION_SIZE

GLOBAL_MOTION_SIZE = 12
LOCAL_MOTION_SIZE = DIRECTIONS * PLACE_GRID[0] * PLACE_GRID[1] + PATH_SIZE


def look(maps: Mapping[str, Tensor], channels: Collection[str]) -> Tensors:
    """A backbone's `summary` `[..., size]`, or else Eq. 3's mean, and its deepest `cells`."""
    deepest = [ops.cast(maps[name], "float32") for name in _deepest(channels)]
    summary = maps["summary"] if "summary" in channels else ops.mean(deepest[0], axis=(-3, -2))
    return {"summary": ops.cast(summary, "float32"), "cells": ops.concatenate(deepest, axis=-1)}


def solve_steps(solver: MotionSolver, frames: Tensor) -> Tensors:
    """From `[batch, frames, height, width, 3]` to each step's T, D and two motion features."""
    grey = per_frame(_small_grey, ops.cast(frames, "float32"))
    solved = per_frame(solver, [grey[:, :-1], grey[:, 1:]])
    return {
        "transforms": solved["transform"],
        "fields": solved["field"],
        "global_motion": per_frame(_camera_features, solved["transform"]),
        "local_motion": per_frame(_field_features, solved["field"]),
    }


def movement(fields: Tensor, grid: Shape) -> Tensor:
    """How much each cell of a backbone's grid moves in each step, `[batch, steps, h, w]`."""
    speed = ops.log1p(ops.sqrt(fields[..., 0] ** 2 + fields[..., 1] ** 2))
    return per_frame(lambda maps: resample(maps, grid), speed)


def resize_maps(maps: Tensor, size: Shape) -> Tensor:
    """`[batch, time, h, w, channels]`."""
    return per_frame(ops.image.resize, maps, size=size)


@keras.saving.register_keras_serializable("drm_tf")
class ModernEncoder(Encoder):
    """Looks at every third frame, and solves Eq. 4 for every step. It has no weights.

    It explains at 128x256 whatever its input. Its `masks` are the pooling weights, scaled to
    reach one where most moves, and its D covers the whole frame.

    Args:
        channels: The backbone's.
    """

    looks = looks.LOOKS
    fixed = (DEEP_MAP,)

    def __init__(self, channels: Mapping[str, int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.channels, self.solver = dict(channels), MotionSolver(name="solver")
        self.sizes = {
            "global_appearance": channels.get("summary", channels[DEEP_MAP]),
            "global_motion": GLOBAL_MOTION_SIZE,
            "local_appearance": sum(channels[name] for name in _deepest(channels)),
            "local_motion": LOCAL_MOTION_SIZE,
        }

    def solve(self, frames: Tensor) -> Tensors:
        return solve_steps(self.solver, frames)

    def call(self, known: Mapping[str, Tensor], explain: bool = False) -> Tensors:
        steps = known if "fields" in known else self.solve(known["frames"])
        seen, count = look(known, self.channels), ops.shape(steps["fields"])[1]
        weights = self.pooling_weights(seen["cells"], steps["fields"])
        look_of_step = ops.arange(count, dtype="int32") // looks.STEPS_PER_LOOK
        local_look = looks.pool(ops, seen["cells"], weights)
        found = {
            "global_appearance": ops.take(seen["summary"], look_of_step, axis=1),
            "global_motion": steps["global_motion"],
            "local_appearance": ops.take(local_look, look_of_step, axis=1),
            "local_motion": steps["local_motion"],
        }
        if not explain:
            return found
        return found | {
            "masks": self.masks(seen["cells"], weights, count),
            "transforms": steps["transforms"],
            "local_flow": resize_maps(steps["fields"], MOTION_SIZE),
        }

    def pooling_weights(self, cells: Tensor, fields: Tensor) -> Tensor:
        """`[batch, looks, h, w]`."""
        return looks.pooling_weights(ops, movement(fields, cells.shape[2:4]))

    def masks(self, cells: Tensor, weights: Tensor, steps: Tensor) -> Tensor:
        """`[batch, steps + 1, 128, 256, 1]`. The first frame shares the second's."""
        look_of_frame = ops.maximum(ops.arange(steps + 1) - 1, 0) // looks.STEPS_PER_LOOK
        shown = resize_maps(looks.as_masks(ops, weights)[..., None], MOTION_SIZE)
        return ops.take(shown, look_of_frame, axis=1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "channels": dict(self.channels)}


@keras.saving.register_keras_serializable("drm_tf")
class RidgeHead(keras.Model):
    """Holds a `FittedHead`'s weights. Takes `[batch, steps, size]` by name, and gives logits.

    Args:
        shapes: Each weight's name and shape.
    """

    steps = FRAMES - 1

    def __init__(
        self,
        inputs: Sequence[str],
        labels_moments: bool,
        shapes: Sequence[tuple[str, Shape]],
        name: str = "head",
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.reads, self.labels_moments, self.shapes = tuple(inputs), labels_moments, tuple(shapes)
        self.fitted_weights = [
            self.add_weight(tuple(shape), "zeros", trainable=False, name=key.replace("/", "."))
            for key, shape in shapes
        ]
        self.built = True

    @staticmethod
    def holding(fitted: FittedHead) -> "RidgeHead":
        shapes = [(name, values.shape) for name, values in fitted.weights.items()]
        head = RidgeHead(fitted.inputs, fitted.labels_moments, shapes)
        head.set_weights(list(fitted.weights.values()))
        return head

    @property
    def fitted(self) -> FittedHead:
        named = zip(self.shapes, self.fitted_weights, strict=True)
        weights = {name: ops.convert_to_tensor(weight) for (name, _), weight in named}
        return FittedHead(self.reads, self.labels_moments, weights, ops)

    @property
    def sizes(self) -> dict[str, int]:
        return self.fitted.sizes

    def call(self, features: Mapping[str, Tensor], training: bool = False) -> Tensor:
        return self.fitted.logits(self.fitted.steps(features))

    def get_config(self) -> dict[str, Any]:
        own = {"inputs": self.reads, "labels_moments": self.labels_moments, "shapes": self.shapes}
        return {**super().get_config(), **own}


@keras.saving.register_keras_serializable("drm_tf")
class ModernModel(DualRelationModel):
    """From uint8 RGB `[batch, 20, height, width, 3]` to logits, with a `RidgeHead`."""

    views, explains = 1, True

    def head_inputs(self, views: Sequence[Tensors]) -> Tensors:
        return {name: views[0][name] for name in self.head.reads}

    def steps(self, found: Tensors) -> Tensor:
        return self.head.fitted.steps(found)

    def classify_steps(self, steps: Tensor) -> Tensor:
        return self.head.fitted.logits(steps)


def _deepest(channels: Collection[str]) -> list[str]:
    return sorted(name for name in channels if name.startswith(DEEP_MAP))


def _small_grey(frames: Tensor) -> Tensor:
    # A product is several times as fast as a mean over three channels.
    grey = ops.matmul(ops.reshape(frames, (-1, 3)), np.full((3, 1), 1 / 3, "float32"))
    height, width = ops.shape(frames)[1:3]
    return ops.image.resize(ops.reshape(grey, (-1, height, width, 1)), MOTION_SIZE)


def _camera_features(transform: Tensor) -> Tensor:
    """T's shift of the centre and its four other parts, in pixels, and their absolute values."""
    height, width = MOTION_SIZE
    change = transform - np.eye(2, 3, dtype="float32")
    centre = np.array([(width - 1) / 2, (height - 1) / 2, 1], "float32")
    linear = ops.reshape(change[..., :2], (-1, 4)) * (height / 2)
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
