"""The modern model's head: a linear map of a clip's descriptor, plus small interactive LSTMs.

The linear path wins on a hundred clips, and the LSTMs can learn what its descriptor leaves out.
`drm_tf.training.head_fit` sets every weight but the LSTMs', and how much each path counts.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from drm_tf.layers.maps import Shape, Tensor
from drm_tf.models.heads import Head, InteractiveHead
from drm_tf.models.solved_encoder import PATH_SIZE
from drm_tf.settings import HeadSettings

# Each learns without one part of the training clips, and is judged on that part.
MEMBERS = 3
# The steps over which one motion still counts as leading to another.
ORDER_MEMORY = 4.0
# Of a window's 19 bins.
NEAR, BEFORE, PRESENT, AFTER = slice(5, 14), slice(5, 8), slice(8, 11), slice(11, 14)


@keras.saving.register_keras_serializable("drm_tf")
class MixedHead(Head):
    """Its classifier is the linear path, to which a share of the members' mean logits is added."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.normalize = BlockNormalizer(name="normalize", dtype="float32")
        count = MEMBERS if "lstm" in self.settings.paths else 0
        self.members = [self.new_member(f"member{number}") for number in range(count)]
        self.member_weight = self.add_weight(
            shape=(), initializer="zeros", trainable=False, name="member_weight"
        )

    def new_member(self, name: str) -> "MemberHead":
        """It reads only the motions. Given appearance too, it learns its clips by heart."""
        motions = [[each for each in block if "motion" in each] for block in self.settings.blocks]
        blocks = tuple(tuple(block) for block in motions if block) or self.settings.blocks
        settings: HeadSettings = replace(self.settings, blocks=blocks)
        sizes = {each: self.sizes[each] for block in blocks for each in block}
        return MemberHead(settings, sizes, self.classes, self.labels_moments, name=name)

    def describe(self, features: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The linear path's blocks. A moment's also say what happens near it, and at it."""
        features = self.standardize(features)
        blocks = describe_steps(features)
        if self.labels_moments:
            near = {name: steps[:, NEAR] for name, steps in features.items() if "motion" in name}
            blocks |= {f"near_{name}": block for name, block in describe_steps(near).items()}
            for name in sorted(features.keys() - {"global_motion"}):
                blocks[f"present_{name}"] = ops.mean(features[name][:, PRESENT], axis=1)
            for name in sorted(features.keys() - near.keys()):
                sides = (ops.mean(features[name][:, side], axis=1) for side in (BEFORE, AFTER))
                blocks[f"around_{name}"] = _join(*sides)
        return blocks

    def call(self, features: Mapping[str, Tensor], training: bool = False) -> Tensor:
        blocks = self.normalize(self.describe(features))
        logits = self.classifier(_join(*(blocks[name] for name in sorted(blocks))))
        for member in self.members:
            logits += self.member_weight / len(self.members) * member(features, training=training)
        return logits


@keras.saving.register_keras_serializable("drm_tf")
class MemberHead(InteractiveHead):
    """A small form of the paper's head."""

    # The camera's motion has too few channels to lose any.
    undropped = ("global_motion",)


def describe_steps(features: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Sums up standardised `[batch, steps, size]` over time, as named blocks `[batch, size]`.

    The factors set the deviation's share of each block.
    """
    blocks, paths = {}, []
    for place in ("global", "local"):
        if (look := features.get(f"{place}_appearance")) is not None:
            blocks[f"{place}_look"] = _join(_cosines(look, [0]), ops.std(look, axis=1) * 2)
            blocks[f"{place}_change"] = _cosines(look, [1, 2])
    if (camera := features.get("global_motion")) is not None:
        blocks["camera"] = _join(_cosines(camera, range(4)), ops.std(camera, axis=1))
        paths.append(camera)
    if (motion := features.get("local_motion")) is not None:
        places = motion[..., :-PATH_SIZE]
        blocks["places"] = _join(_cosines(places, range(4)), ops.std(places, axis=1) / 2)
        paths.append(motion[..., -PATH_SIZE:])
    return blocks | ({"order": _lagged_products(_join(*paths))} if paths else {})


class BlockNormalizer(layers.Layer):
    """Centres each block and gives it length one, so that a vigorous clip is no surer."""

    def build(self, input_shape: Mapping[str, Shape]) -> None:
        self.centres = {
            name: self.add_weight(shape=shape[1:], initializer="zeros", trainable=False, name=name)
            for name, shape in sorted(input_shape.items())
        }

    def call(self, blocks: Mapping[str, Tensor]) -> dict[str, Tensor]:
        centred = {name: blocks[name] - centre for name, centre in self.centres.items()}
        # The floor keeps the rounding errors of a constant block from passing for a signal.
        return {name: ops.normalize(block, epsilon=1e-2) for name, block in centred.items()}


def _join(*parts: Tensor) -> Tensor:
    return ops.concatenate(parts, axis=-1)


def _cosines(sequence: Tensor, orders: Sequence[int]) -> Tensor:
    """Coefficients over time, `[batch, len(orders) * size]`. That of order 0 is the mean."""
    steps, size = sequence.shape[1:]
    basis = np.cos(np.pi * np.outer(orders, np.arange(steps) + 0.5) / steps) / steps
    return ops.reshape(ops.matmul(basis.astype("float32"), sequence), (-1, len(orders) * size))


def _lagged_products(sequence: Tensor) -> Tensor:
    """How much each channel follows each other one, `[batch, size * size]`.

    They tell a path from its reverse, and who moved first, at whatever time it happened.
    """
    steps, size = sequence.shape[1:]
    lag = np.subtract.outer(np.arange(steps), np.arange(steps))
    memory = ((lag > 0) * np.exp(-abs(lag) / ORDER_MEMORY)).astype("float32")
    sequence = sequence - ops.mean(sequence, axis=1, keepdims=True)
    products = ops.matmul(ops.swapaxes(ops.matmul(memory, sequence), 1, 2), sequence)
    return ops.reshape(products * ops.rsqrt(ops.abs(products) + 1e-4), (-1, size * size))
