"""Heads turn sequences of features into logits. Ablations and baselines swap the head."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import keras
import msgspec
import numpy as np
from keras import layers, ops

from drm_tf.data.sampling import FRAMES
from drm_tf.layers.interactive import InteractiveLSTM, plain_lstm
from drm_tf.layers.maps import Shape, Tensor
from drm_tf.modern.head import channel_scales
from drm_tf.settings import BLOCK_INPUTS, HeadSettings


class Standardize(layers.Layer):
    """Shifts and scales each channel by fixed statistics of the training clips.

    Keras' `Normalization` copies its statistics into constants, which restoring weights misses.
    """

    def build(self, input_shape: Shape) -> None:
        fixed = {"shape": input_shape[-1:], "trainable": False}
        self.mean = self.add_weight(initializer="zeros", name="mean", **fixed)
        self.scale = self.add_weight(initializer="ones", name="scale", **fixed)

    def calibrate(self, mean: np.ndarray, variance: np.ndarray) -> None:
        self.mean.assign(mean)
        self.scale.assign(channel_scales(variance))

    def call(self, inputs: Tensor) -> Tensor:
        return (inputs - self.mean) * self.scale


class Head(keras.Model):
    """What all heads share: standardised inputs, dropout, and the classifier (Eq. 15).

    Takes `[batch, steps, size]` by name, and gives logits `[batch, classes]`. A subclass makes
    its layers in `__init__`, and applies them in `summarize`.

    Args:
        sizes: The size of each input sequence, by name.
        labels_moments: Whether it labels the middle of a window on a recording, and not a clip.
    """

    steps = FRAMES - 1

    def __init__(
        self,
        settings: HeadSettings,
        sizes: Mapping[str, int],
        classes: int,
        labels_moments: bool = False,
        name: str = "head",
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, autocast=False, **kwargs)
        self.settings, self.sizes, self.classes = settings, dict(sizes), classes
        self.labels_moments = labels_moments
        self.standardizers = {
            each: Standardize(name=f"standardize_{each}", dtype="float32") for each in self.sizes
        }
        # One draw serves all of a clip's steps.
        self.feature_dropout = layers.SpatialDropout1D(settings.feature_dropout, dtype="float32")
        self.dropout = layers.Dropout(settings.dropout, dtype="float32")
        self.classifier = layers.Dense(classes, name="classifier", dtype="float32")

    @staticmethod
    def sources(settings: HeadSettings) -> dict[str, tuple[int, str]]:
        """For each of its inputs, the view that it comes from and the encoder's name for it."""
        return {name: BLOCK_INPUTS[name] for block in settings.blocks for name in block}

    def build(self, input_shape: Any = None) -> None:
        self.call({name: ops.zeros((1, self.steps, size)) for name, size in self.sizes.items()})

    def call(self, features: Mapping[str, Tensor], training: bool = False) -> Tensor:
        standardized = {
            name: self.feature_dropout(values, training=training)
            for name, values in self.standardize(features).items()
        }
        summary = self.summarize(standardized, training)
        return self.classifier(self.dropout(summary, training=training))

    def standardize(self, features: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {name: layer(features[name]) for name, layer in self.standardizers.items()}

    def summarize(self, features: Mapping[str, Tensor], training: bool) -> Tensor:
        """One vector for each clip, `[batch, size]`."""
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        # As pairs, because Keras sorts a dict's keys.
        own = {"settings": asdict(self.settings), "sizes": list(self.sizes.items())}
        return {
            **super().get_config(),
            **own,
            "classes": self.classes,
            "labels_moments": self.labels_moments,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Head":
        config = keras.saving.deserialize_keras_object(config)
        head = cls(**{**config, "settings": msgspec.convert(config["settings"], HeadSettings)})
        head.build()
        return head


@keras.saving.register_keras_serializable("drm_tf")
class InteractiveHead(Head):
    """The paper's head, and every row of its Tables 2 to 4. One block alone is a plain LSTM."""

    def __init__(self, settings: HeadSettings, *args: Any, **kwargs: Any) -> None:
        super().__init__(settings, *args, **kwargs)
        units, own = settings.units, {"dtype": self.dtype_policy}
        # The features of a block share its width, and the first takes any remainder.
        self.projections = [
            [
                layers.Dense(len(share), name=f"project{number}_{name}", **own)
                for name, share in zip(block, np.array_split(range(units), len(block)), strict=True)
            ]
            for number, block in enumerate(settings.blocks)
        ]
        dropouts = (settings.block_dropout, settings.relation_dropout)
        self.lstm = (
            InteractiveLSTM(
                units, settings.coupled, settings.relation, *dropouts, name="lstm", **own
            )
            if len(settings.blocks) == 2
            else plain_lstm(units, name="lstm", **own)
        )

    def summarize(self, features: Mapping[str, Tensor], training: bool) -> Tensor:
        blocks = [
            ops.concatenate(
                [project(features[name]) for name, project in zip(block, projections, strict=True)],
                axis=-1,
            )
            for block, projections in zip(self.settings.blocks, self.projections, strict=True)
        ]
        return self.lstm(blocks if len(blocks) == 2 else blocks[0], training=training)
