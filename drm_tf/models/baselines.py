"""The heads of Table 1's baselines. Each reads the backbone's mean feature of every frame."""

from collections.abc import Mapping

import numpy as np
from keras import layers, ops

from drm_tf import settings
from drm_tf.data.sampling import FRAMES
from drm_tf.layers.interactive import plain_lstm
from drm_tf.layers.maps import Tensor
from drm_tf.models.heads import Head

INPUT = "frame_appearance"
TUPLE_LENGTHS = tuple(range(2, 9))
TUPLES_PER_LENGTH = 3


class FrameAverage(Head):
    """One stream of two-stream: a linear classifier on each frame or flow stack, averaged."""

    def __init__(self, config: settings.Head, sizes: Mapping[str, int], classes: int) -> None:
        super().__init__(config, sizes, classes, sizes[INPUT])

    def summarize(self, parts: Mapping[str, Tensor], noise: Tensor | None) -> Tensor:
        return ops.mean(parts[INPUT], axis=1)


class LRCN(Head):
    """An LSTM over the frames, with the logits of all its steps averaged."""

    def __init__(self, config: settings.Head, sizes: Mapping[str, int], classes: int) -> None:
        super().__init__(config, sizes, classes, config.units)
        self.project = layers.Dense(config.units, name="project")
        self.lstm = plain_lstm(config.units, return_sequences=True, name="lstm")

    def build_summary(self) -> None:
        self.project.build((None, None, self.sizes[INPUT]))
        self.lstm.build((None, None, self.config.units))

    def summarize(self, parts: Mapping[str, Tensor], noise: Tensor | None) -> Tensor:
        return ops.mean(self.lstm(self.project(parts[INPUT])), axis=1)


class TRN(Head):
    """Multi-scale temporal relations: one perceptron for each length of ordered frame tuple."""

    def __init__(self, config: settings.Head, sizes: Mapping[str, int], classes: int) -> None:
        scales = len(TUPLE_LENGTHS)
        super().__init__(
            config, sizes, classes, scales * config.units, scales * TUPLES_PER_LENGTH * FRAMES
        )
        self.project = layers.Dense(config.units, activation="relu", name="project")
        self.relations = [
            layers.Dense(config.units, activation="relu", name=f"relation{length}")
            for length in TUPLE_LENGTHS
        ]

    def build_summary(self) -> None:
        self.project.build((None, None, self.sizes[INPUT]))
        for length, relation in zip(TUPLE_LENGTHS, self.relations, strict=True):
            relation.build((None, None, length * self.config.units))

    def summarize(self, parts: Mapping[str, Tensor], noise: Tensor | None) -> Tensor:
        frames = self.project(parts[INPUT])
        scales = len(TUPLE_LENGTHS)
        noises = [None] * scales if noise is None else ops.split(noise, scales, axis=-1)
        summaries = []
        for length, relation, draws in zip(TUPLE_LENGTHS, self.relations, noises, strict=True):
            picks = ops.one_hot(frame_tuples(length, draws), FRAMES, dtype=frames.dtype)
            chosen = ops.matmul(
                ops.reshape(picks, (-1, TUPLES_PER_LENGTH * length, FRAMES)), frames
            )
            tuples = ops.reshape(chosen, (-1, TUPLES_PER_LENGTH, length * self.config.units))
            summaries.append(ops.mean(relation(tuples), axis=1))
        # One classifier on the joined scales is the sum of a classifier for each.
        return ops.concatenate(summaries, axis=-1)


def frame_tuples(length: int, noise: Tensor | None) -> Tensor:
    """Rising frame numbers `[batch, 3, length]`: random in training, else evenly spread."""
    if noise is None:
        shifts = (np.arange(TUPLES_PER_LENGTH)[None, :, None] + 0.5) / TUPLES_PER_LENGTH
        return ((np.arange(length) + shifts) * FRAMES / length).astype("int32")
    _, chosen = ops.top_k(ops.reshape(noise, (-1, TUPLES_PER_LENGTH, FRAMES)), length)
    return ops.sort(chosen, axis=-1)
