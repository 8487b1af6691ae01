"""The modern model's head: a linear map of a clip's descriptor, plus small interactive LSTMs.

The linear path wins on a hundred clips, and the LSTMs can learn what its descriptor leaves out.
`drm_tf.training.head_fit` sets every weight but the LSTMs', and how much each path counts.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from drm_tf.layers.interactive import InteractiveLSTM
from drm_tf.layers.maps import Shape, Tensor
from drm_tf.models.heads import Standardize
from drm_tf.models.modern_encoder import PATH_SIZE

FEATURES = ("global_appearance", "global_motion", "local_appearance", "local_motion")
# The steps over which one motion still counts as leading to another.
ORDER_MEMORY = 4.0
MEMBER_DROPOUT = 0.5


@keras.saving.register_keras_serializable("drm_tf")
class MixedHead(keras.Model):
    """Turns the four features, each `[batch, steps, size]`, into logits `[batch, classes]`.

    Args:
        sizes: Each feature's size, as `ModernEncoder` gives them.
        steps: The length of every sequence.
        members: How many LSTMs are averaged. Each learns without one part of the clips.
        units: The size of each LSTM's state.
    """

    def __init__(
        self,
        sizes: Mapping[str, int],
        classes: int,
        steps: int = 19,
        members: int = 3,
        units: int = 32,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        if set(sizes) != set(FEATURES):
            raise ValueError(f"`sizes` must name {FEATURES}, got {tuple(sizes)}.")
        if members < 2:
            raise ValueError(f"`members` must be at least 2, got {members}.")
        self.sizes, self.classes, self.steps, self.units = dict(sizes), classes, steps, units
        self.standardize = FeatureScaler(name="standardize", dtype="float32")
        self.describe = ClipDescriptor(name="describe", dtype="float32")
        self.normalize = BlockNormalizer(name="normalize", dtype="float32")
        fitted = {"kernel_initializer": "zeros", "trainable": False, "dtype": "float32"}
        self.linear = layers.Dense(classes, name="linear", **fitted)
        self.members = [
            MemberLSTM(classes, units, name=f"member{number}", dtype="float32")
            for number in range(members)
        ]
        self.member_weight = self.add_weight(
            shape=(), initializer="zeros", trainable=False, name="member_weight"
        )
        self.build()

    def build(self, input_shape: Mapping[str, Shape] | None = None) -> None:
        if self.linear.built:
            return
        shapes = {name: (None, self.steps, size) for name, size in self.sizes.items()}
        blocks = self.describe.compute_output_shape(shapes)
        self.standardize.build(shapes)
        for member in self.members:
            member.build(shapes)
        self.normalize.build(blocks)
        self.linear.build((None, sum(size for _, size in blocks.values())))

    def call(self, features: Mapping[str, Tensor], training: bool = False) -> Tensor:
        # A graph that takes any number of frames doesn't know its steps until it is told.
        features = self.standardize(
            {name: _with_steps(features[name], self.steps) for name in FEATURES}
        )
        blocks = self.normalize(self.describe(features))
        linear = self.linear(ops.concatenate([blocks[name] for name in sorted(blocks)], axis=-1))
        members = ops.stack([member(features, training=training) for member in self.members])
        return linear + self.member_weight * ops.mean(members, axis=0)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "sizes": dict(self.sizes),
            "classes": self.classes,
            "steps": self.steps,
            "members": len(self.members),
            "units": self.units,
        }


class FeatureScaler(layers.Layer):
    """Standardises each channel of whichever features it is given."""

    def build(self, input_shape: Mapping[str, Shape]) -> None:
        self.scalers = {name: Standardize(name=name, dtype="float32") for name in FEATURES}
        for name, scaler in self.scalers.items():
            scaler.build(input_shape[name])

    def call(self, features: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {name: self.scalers[name](values) for name, values in features.items()}


class ClipDescriptor(layers.Layer):
    """Sums up standardised sequences over time, as named blocks `[batch, size]`."""

    def call(self, features: Mapping[str, Tensor]) -> dict[str, Tensor]:
        look, camera, local_look, motion = (features[name] for name in FEATURES)
        places, path = motion[..., :-PATH_SIZE], motion[..., -PATH_SIZE:]
        # The factors set the deviation's share of each block.
        return {
            "global_look": _join(_cosines(look, [0]), ops.std(look, axis=1) * 2),
            "global_change": _cosines(look, [1, 2]),
            "local_look": _join(_cosines(local_look, [0]), ops.std(local_look, axis=1) * 2),
            "local_change": _cosines(local_look, [1, 2]),
            "camera": _join(_cosines(camera, range(4)), ops.std(camera, axis=1)),
            "places": _join(_cosines(places, range(4)), ops.std(places, axis=1) / 2),
            "order": _lagged_products(_join(camera, path)),
        }

    def compute_output_shape(self, input_shape: Mapping[str, Shape]) -> dict[str, Shape]:
        look, camera, local_look, motion = (input_shape[name][-1] for name in FEATURES)
        sizes = {
            "global_look": 2 * look,
            "global_change": 2 * look,
            "local_look": 2 * local_look,
            "local_change": 2 * local_look,
            "camera": 5 * camera,
            "places": 5 * (motion - PATH_SIZE),
            "order": (camera + PATH_SIZE) ** 2,
        }
        return {name: (input_shape[FEATURES[0]][0], size) for name, size in sizes.items()}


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


class MemberLSTM(layers.Layer):
    """A small form of the paper's head (Eqs. 7-15), from standardised features to logits.

    It reads only the two motions. Given appearance too, it learns the training clips by heart.
    """

    def __init__(self, classes: int, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        own = {"dtype": self.dtype_policy}
        self.units = units
        # A channel is dropped for a whole clip, or the next step would give it away.
        self.dropout = layers.Dropout(MEMBER_DROPOUT, (None, 1, None), name="dropout", **own)
        self.to_ego = layers.Dense(units, name="ego", **own)
        self.to_exo = layers.Dense(units, name="exo", **own)
        self.lstm = InteractiveLSTM(units, name="lstm", **own)
        self.classifier = layers.Dense(classes, name="classifier", **own)

    def build(self, input_shape: Mapping[str, Shape]) -> None:
        self.to_ego.build(input_shape["global_motion"])
        self.to_exo.build(input_shape["local_motion"])
        self.lstm.build([(None, None, self.units)] * 2)
        self.classifier.build((None, self.units))

    def call(self, features: Mapping[str, Tensor], training: bool = False) -> Tensor:
        ego = self.to_ego(features["global_motion"])
        exo = self.to_exo(self.dropout(features["local_motion"], training=training))
        return self.classifier(self.lstm([ego, exo]))


def _with_steps(sequence: Tensor, steps: int) -> Tensor:
    if sequence.shape[1] not in (None, steps):
        raise ValueError(f"The head was made for {steps} steps, got {sequence.shape[1]}.")
    return ops.reshape(sequence, (ops.shape(sequence)[0], steps, sequence.shape[2]))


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
