"""The compiled training step and the evaluation pass, on any number of devices."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from drm_tf.data.pipeline import Batch, Take
from drm_tf.data.sampling import FRAMES
from drm_tf.evaluation.metrics import Measure
from drm_tf.models.model import Model
from drm_tf.models.objective import TERMS
from drm_tf.settings import Stage
from drm_tf.training.devices import Devices
from drm_tf.training.feed import Feed

Gradients = list[tf.Tensor]


class Trainer:
    """Steps of one stage. A batch is split evenly over the devices, and then into passes."""

    def __init__(self, model: Model, stage: Stage, devices: Devices) -> None:
        self.model, self.stage, self.devices = model, stage, devices
        self.passes = math.ceil(stage.batch_size / (stage.clips_per_pass * devices.replicas))
        self.clips_per_pass = math.ceil(stage.batch_size / (self.passes * devices.replicas))
        self.variables = [each for each in model.variables(stage.trains) if each.trainable]
        with devices.strategy.scope():
            self.optimizer = _optimizer(model, stage, self.variables)
        self.replica_pass = _compile(self._forward_and_backward, model, devices)

    def batches(self, feed: Feed, takes: Callable[[], Iterator[Take]]) -> Iterator[Batch]:
        """One item for each pass."""
        slots = self.passes * self.clips_per_pass * self.devices.replicas

        def filled() -> Iterator[Take]:
            stream = takes()
            while True:
                yield from _padded(list(islice(stream, self.stage.batch_size)), slots)

        return iter(_distribute(feed, filled, self.clips_per_pass, self.stage.frames, self.devices))

    def gradients(self, batches: Iterator[Batch]) -> tuple[Gradients, dict[str, float]]:
        """Each replica's share of one batch's gradient, and the batch mean of each loss term."""
        total = self._one_pass(next(batches))
        for _ in range(self.passes - 1):
            total = self._add(total, self._one_pass(next(batches)))
        gradients, terms = total
        return gradients, {name: float(value) for name, value in terms.items()}

    def apply(self, gradients: Gradients, learning_rate: float) -> None:
        self.optimizer.learning_rate = learning_rate
        self._apply(gradients)

    def _forward_and_backward(self, batch: Batch) -> tuple[Gradients, Batch]:
        watched = [variable.value for variable in self.variables]
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(watched)
            found, shares = self.model.analyze(batch), batch["weight"] / self.stage.batch_size
            terms: Batch = {
                name: tf.reduce_sum(shares * TERMS[name](self.model, found))
                for name in self.stage.losses
            }
            loss = sum(getattr(self.model.settings, name).weight * terms[name] for name in terms)
            loss = self.optimizer.scale_loss(loss)
        gradients = tape.gradient(loss, watched, unconnected_gradients="zero")
        return [tf.convert_to_tensor(gradient) for gradient in gradients], terms

    @tf.function(autograph=False)
    def _one_pass(self, batch: Batch) -> tuple[Gradients, Batch]:
        strategy = self.devices.strategy
        gradients, terms = _on_replicas(self.replica_pass, batch, self.devices)
        return gradients, {name: strategy.reduce("SUM", terms[name], None) for name in terms}

    @tf.function(autograph=False)
    def _add(
        self, first: tuple[Gradients, Batch], second: tuple[Gradients, Batch]
    ) -> tuple[Gradients, Batch]:
        gradients = self.devices.strategy.run(
            lambda a, b: tf.nest.map_structure(tf.add, a, b), (first[0], second[0])
        )
        return gradients, tf.nest.map_structure(tf.add, first[1], second[1])

    @tf.function(autograph=False)
    def _apply(self, gradients: Gradients) -> None:
        def on_replica(own: Gradients) -> None:
            # The optimizer sums over the replicas, for which each tensor must be on a device.
            own = [tf.identity(gradient) for gradient in own]
            if self.model.settings.training.precision == "mixed_float16":
                # Keras looks for an overflow on the first replica alone, so all must hold the same.
                own = tf.distribute.get_replica_context().all_reduce("MEAN", own)
            self.optimizer.apply(own)

        self.devices.strategy.run(on_replica, (gradients,))


class Evaluator:
    """Applies a measure to a fixed list of takes, each exactly once. Call it again and again."""

    def __init__(
        self,
        feed: Feed,
        measure: Measure,
        takes: Sequence[Take],
        devices: Devices,
        clips_per_pass: int = 1,
        frames: int = FRAMES,
    ) -> None:
        self.count, self.clips = len(takes), len({take.clip for take in takes})
        size = min(clips_per_pass, math.ceil(self.count / devices.replicas))
        group = size * devices.replicas
        padded = _padded(list(takes), math.ceil(self.count / group) * group)
        self.batches = _distribute(feed, lambda: iter(padded), size, frames, devices)
        self.rounds = len(padded) // group
        model, strategy = feed.model, devices.strategy
        on_replica = _compile(lambda batch: measure(model, model.analyze(batch)), model, devices)

        @tf.function(autograph=False)
        def gather(batch: Batch) -> Batch:
            measured = _on_replicas(on_replica, batch, devices)
            return {name: strategy.gather(measured[name], 0) for name in sorted(measured)}

        self._gather = gather

    def __call__(self) -> dict[str, np.ndarray]:
        """Each measured array, `[clips, takes of a clip, ...]`."""
        parts = [self._gather(batch) for batch in islice(self.batches, self.rounds)]
        joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return {
            name: array[: self.count].reshape(self.clips, -1, *array.shape[1:])
            for name, array in joined.items()
        }


def _optimizer(
    model: Model, stage: Stage, variables: Sequence[keras.Variable]
) -> keras.optimizers.Optimizer:
    optimizer = keras.optimizers.Adam(stage.learning_rate, weight_decay=stage.weight_decay or None)
    optimizer.exclude_from_weight_decay(var_names=["bias"])
    if model.settings.training.precision == "mixed_float16":
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    optimizer.build(variables)
    return optimizer


def _compile(function: Callable, model: Model, devices: Devices) -> Callable:
    xla = model.settings.training.xla
    if devices.kind == "GPU" if xla is None else xla:
        return tf.function(function, jit_compile=True, autograph=False)
    return function


def _on_replicas(function: Callable, batch: Batch, devices: Devices) -> Any:
    # Handed a compiled function itself, a strategy on CPUs compiles all replicas as one.
    return devices.strategy.run(lambda own: function(own), (batch,))


def _padded(takes: list[Take], size: int) -> list[Take]:
    """Batches keep one shape, so that nothing is traced twice."""
    return takes + [replace(takes[0], weight=0.0)] * (size - len(takes))


def _distribute(
    feed: Feed, takes: Callable[[], Iterator[Take]], size: int, frames: int, devices: Devices
) -> tf.distribute.DistributedDataset:
    """Deals the takes to the replicas in order, `size` at a time. A worker loads only its own."""

    def for_worker(context: tf.distribute.InputContext) -> tf.data.Dataset:
        workers, worker = context.num_input_pipelines, context.input_pipeline_id
        share = size * devices.replicas // workers

        def own_takes() -> Iterator[Take]:
            return (take for n, take in enumerate(takes()) if n // share % workers == worker)

        return feed.load(own_takes, size, frames)

    if devices.replicas == 1:
        return feed.load(takes, size, frames)
    return devices.strategy.distribute_datasets_from_function(for_worker)
