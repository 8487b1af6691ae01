"""The heads of Table 1's baselines. Each reads the backbone's mean feature of every frame."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from drm_tf.data.sampling import FRAMES
from drm_tf.layers.interactive import plain_lstm
from drm_tf.layers.maps import Tensor
from drm_tf.models.encoders import FRAME_APPEARANCE
from drm_tf.models.heads import Head
from drm_tf.settings import HeadSettings

TUPLE_LENGTHS = tuple(range(2, 9))
TUPLES_PER_LENGTH = 3


class BaselineHead(Head):
    steps = FRAMES

    @staticmethod
    def sources(settings: HeadSettings) -> dict[str, tuple[int, str]]:
        return {FRAME_APPEARANCE: (0, FRAME_APPEARANCE)}


@keras.saving.register_keras_serializable("drm_tf")
class FrameAverage(BaselineHead):
    """One stream of two-stream: a linear classifier on each frame or flow stack, averaged."""

    def summarize(self, features: Mapping[str, Tensor], training: bool) -> Tensor:
        return ops.mean(features[FRAME_APPEARANCE], axis=1)


@keras.saving.register_keras_serializable("drm_tf")
class LRCN(BaselineHead):
    """An LSTM over the frames, with the logits of all its steps averaged."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.project = layers.Dense(self.settings.units, name="project")
        self.lstm = plain_lstm(self.settings.units, return_sequences=True, name="lstm")

    def summarize(self, features: Mapping[str, Tensor], training: bool) -> Tensor:
        return ops.mean(self.lstm(self.project(features[FRAME_APPEARANCE])), axis=1)


@keras.saving.register_keras_serializable("drm_tf")
class TRN(BaselineHead):
    """Multi-scale temporal relations: one perceptron for each length of ordered frame tuple."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.project = layers.Dense(self.settings.units, activation="relu", name="project")
        self.relations = [
            layers.Dense(self.settings.units, activation="relu", name=f"relation{length}")
            for length in TUPLE_LENGTHS
        ]
        self.seeds = keras.random.SeedGenerator()

    def summarize(self, features: Mapping[str, Tensor], training: bool) -> Tensor:
        frames = self.project(features[FRAME_APPEARANCE])
        draws = (ops.shape(frames)[0], TUPLES_PER_LENGTH, FRAMES)
        summaries = []
        for length, relation in zip(TUPLE_LENGTHS, self.relations, strict=True):
            noise = keras.random.uniform(draws, seed=self.seeds) if training else None
            picks = ops.one_hot(frame_tuples(length, noise), FRAMES, dtype=frames.dtype)
            chosen = ops.matmul(
                ops.reshape(picks, (-1, TUPLES_PER_LENGTH * length, FRAMES)), frames
            )
            tuples = ops.reshape(chosen, (-1, TUPLES_PER_LENGTH, length * self.settings.units))
            summaries.append(ops.mean(relation(tuples), axis=1))
        # One classifier on the joined scales is the sum of a classifier for each.
        return ops.concatenate(summaries, axis=-1)


def frame_tuples(length: int, noise: Tensor | None) -> Tensor:
    """Rising frame numbers `[batch, 3, length]`: by `[batch, 3, 20]` noise, else evenly spread."""
    if noise is None:
        shifts = (np.arange(TUPLES_PER_LENGTH)[None, :, None] + 0.5) / TUPLES_PER_LENGTH
        return ((np.arange(length) + shifts) * FRAMES / length).astype("int32")
    return ops.sort(ops.top_k(noise, length)[1], axis=-1)
