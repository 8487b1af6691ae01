"""Heads turn sequences of feature vectors into logits. Ablations and baselines swap the head."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from keras import layers, ops

from drm_tf import settings
from drm_tf.layers.interactive import InteractiveLSTM, plain_lstm
from drm_tf.layers.maps import Shape, Tensor

# Added to each variance, as a share of their mean, so that a nearly dead channel stays small.
VARIANCE_FLOOR = 0.1


class Standardize(layers.Layer):
    """Shifts and scales each channel by fixed statistics of the training clips."""

    def build(self, input_shape: Shape) -> None:
        fixed = {"shape": input_shape[-1:], "trainable": False}
        self.mean = self.add_weight(initializer="zeros", name="mean", **fixed)
        self.scale = self.add_weight(initializer="ones", name="scale", **fixed)

    def calibrate(self, mean: np.ndarray, variance: np.ndarray) -> None:
        self.mean.assign(mean)
        self.scale.assign(1 / np.sqrt(variance + VARIANCE_FLOOR * variance.mean() + 1e-12))

    def call(self, inputs: Tensor) -> Tensor:
        return (inputs - self.mean) * self.scale


class Head(layers.Layer):
    """What all heads share: standardised inputs, dropout, and the classifier (Eq. 15).

    A head draws no random numbers. In training each clip brings its own `noise`, uniform
    `[batch, noise_size]`, so dropout is the same on any number of devices and after a restart.
    A subclass builds its layers in `build_summary` and applies them in `summarize`.

    Args:
        sizes: The name and size of each input sequence.
        summary_size: The size of `summarize`'s result.
        own_noise: How much noise `summarize` takes.
    """

    def __init__(
        self,
        config: settings.Head,
        sizes: Mapping[str, int],
        classes: int,
        summary_size: int,
        own_noise: int = 0,
    ) -> None:
        super().__init__(name="head", autocast=False)
        self.config, self.sizes, self.summary_size = config, dict(sizes), summary_size
        self.noise_sizes = (*sizes.values(), summary_size, own_noise)
        self.noise_size = sum(self.noise_sizes)
        self.standardizers = {
            name: Standardize(name=f"standardize_{name}", dtype="float32") for name in sizes
        }
        self.classifier = layers.Dense(classes, name="classifier", dtype="float32")

    def build(self, input_shape: Any = None) -> None:
        for name, size in self.sizes.items():
            self.standardizers[name].build((None, None, size))
        self.build_summary()
        self.classifier.build((None, self.summary_size))

    def call(self, features: Mapping[str, Tensor], noise: Tensor | None = None) -> Tensor:
        """`[batch, steps, size]` by name, to `[batch, classes]`."""
        parts = {name: self.standardizers[name](features[name]) for name in self.sizes}
        if noise is None:
            return self.classifier(self.summarize(parts, None))
        ends = np.cumsum(self.noise_sizes)[:-1].tolist()
        *part_noises, summary_noise, own_noise = ops.split(noise, ends, axis=-1)
        for name, part_noise in zip(self.sizes, part_noises, strict=True):
            parts[name] = _dropout(parts[name], self.config.feature_dropout, part_noise[:, None])
        summary = self.summarize(parts, own_noise)
        return self.classifier(_dropout(summary, self.config.dropout, summary_noise))

    def build_summary(self) -> None:
        pass

    def summarize(self, parts: Mapping[str, Tensor], noise: Tensor | None) -> Tensor:
        """One vector for each clip, `[batch, summary_size]`."""
        raise NotImplementedError


class InteractiveHead(Head):
    """The paper's head, and every row of its Tables 2 to 4. One block alone is a plain LSTM."""

    def __init__(self, config: settings.Head, sizes: Mapping[str, int], classes: int) -> None:
        paired = len(config.blocks) == 2
        joined = paired and not config.relation
        super().__init__(config, sizes, classes, config.units * (2 if joined else 1))
        # The parts of a block share its width, and the first takes any remainder.
        self.projections = [
            [
                layers.Dense(len(share), name=f"project{number}_{name}")
                for name, share in zip(
                    block, np.array_split(range(config.units), len(block)), strict=True
                )
            ]
            for number, block in enumerate(config.blocks)
        ]
        self.lstm = (
            InteractiveLSTM(config.units, config.coupled, config.relation, name="lstm")
            if paired
            else plain_lstm(config.units, name="lstm")
        )

    def build_summary(self) -> None:
        for block, projections in zip(self.config.blocks, self.projections, strict=True):
            for name, projection in zip(block, projections, strict=True):
                projection.build((None, None, self.sizes[name]))
        shape: Shape = (None, None, self.config.units)
        self.lstm.build([shape, shape] if len(self.config.blocks) == 2 else shape)

    def summarize(self, parts: Mapping[str, Tensor], noise: Tensor | None) -> Tensor:
        blocks = [
            ops.concatenate(
                [project(parts[name]) for name, project in zip(block, projections, strict=True)], -1
            )
            for block, projections in zip(self.config.blocks, self.projections, strict=True)
        ]
        return self.lstm(blocks if len(blocks) == 2 else blocks[0])


def _dropout(values: Tensor, rate: float, noise: Tensor) -> Tensor:
    return values * ops.cast(ops.cast(noise >= rate, "float32") / (1 - rate), values.dtype)
