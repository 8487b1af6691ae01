"""The compiled training step and the evaluation pass, on any number of devices."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from drm_tf.data import excerpts
from drm_tf.data.pipeline import Batch, FeatureFeed, Feed
from drm_tf.data.sampling import FRAMES
from drm_tf.models.encoders import Tensors
from drm_tf.models.objective import TERMS, analyze, total_loss
from drm_tf.settings import Stage
from drm_tf.training.devices import Devices
from drm_tf.training.forecast import Work
from drm_tf.training.job import Job

Gradients = list[tf.Tensor]

PREFETCHED_PASSES = 2
FEATURES_PER_PASS = 64
# How many draws a layer can make in one pass before it meets the next layer's.
DRAWS_PER_LAYER = 1024


class Trainer:
    """Steps of one stage. A batch is split evenly over the devices, and then into passes.

    Nothing here waits for a result, so the host runs ahead of a GPU.

    Attributes:
        seconds_waited: For input, so far.
    """

    def __init__(self, job: Job, stage: Stage, feed: Feed | FeatureFeed) -> None:
        self.job, self.stage, self.feed = job, stage, feed
        self.devices = devices = job.workspace.devices
        most = devices.clips_per_pass(job.settings, stage, any(feed.decoded))
        self.model = job.model_for(feed)
        self.passes = math.ceil(stage.batch_size / (most * devices.replicas))
        self.clips_per_pass = math.ceil(stage.batch_size / (self.passes * devices.replicas))
        self.variables = [
            each for each in job.model.named_weights(stage.trains).values() if each.trainable
        ]
        with devices.strategy.scope():
            self.optimizer = self._optimizer()
        self.replica_pass = _compile(self._forward_and_backward, job)
        self.seconds_waited = 0.0

    def batches(self, stream: tf.data.Dataset) -> Iterator[Batch]:
        """One item for each pass over a stream of excerpts."""
        slots = self.passes * self.clips_per_pass * self.devices.replicas
        filled = excerpts.padded(stream, self.stage.batch_size, slots)
        return iter(_deal(self.feed, filled, self.clips_per_pass, self.stage.frames, self.devices))

    def gradients(self, batches: Iterator[Batch], seed: int) -> tuple[Gradients, Tensors]:
        """Each replica's share of one batch's gradient, and the batch mean of each loss term.

        Args:
            seed: Fixes the batch's dropout.
        """
        total = None
        for number in range(self.passes):
            asked = time.monotonic()
            batch = next(batches)
            self.seconds_waited += time.monotonic() - asked
            found = self._one_pass(batch, np.array([seed, number], np.int32))
            total = self._add(total, found) if total else found
        assert total
        return total

    def apply(self, gradients: Gradients, learning_rate: float) -> None:
        self._apply(gradients, np.float32(learning_rate))

    def loss_terms(self, found: Tensors) -> Tensors:
        """The stage's terms of Eq. 17, each `[batch]`."""
        found = found | {"class_weight": tf.gather(self.job.class_weights, found["label"])}
        return {name: TERMS[name](found, self.job.settings) for name in self.stage.losses}

    def _forward_and_backward(self, batch: Batch) -> tuple[Gradients, Tensors]:
        stage = self.stage
        watched, shares = (
            [each.value for each in self.variables],
            batch["weight"] / stage.batch_size,
        )
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(watched)
            found = analyze(self.model, batch, stage.classifies, stage.explains, training=True)
            by_clip = self.loss_terms(found)
            terms: Tensors = {name: tf.reduce_sum(shares * by_clip[name]) for name in by_clip}
            loss = total_loss(terms, self.job.settings, stage)
            loss = self.optimizer.scale_loss(loss + tf.reduce_sum(shares) * self._l2_penalty())
        gradients = tape.gradient(loss, watched, unconnected_gradients="zero")
        return [tf.convert_to_tensor(gradient) for gradient in gradients], terms

    def _l2_penalty(self) -> tf.Tensor:
        return sum(
            strength * tf.nn.l2_loss(weight.value)
            for name in self.stage.trains
            if (strength := getattr(self.job.settings, name).l2)
            for weight in self.job.model.modules[name].trainable_weights
            if weight.ndim > 1
        )

    def _reseed(self, seed: tf.Tensor) -> None:
        """Makes every layer's draws a function of the step, the pass and the replica."""
        states = [each for each in self.job.model.variables if each.name == "seed_generator_state"]
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        first = (seed[1] * self.devices.replicas + replica) * len(states)
        for number, state in enumerate(states):
            state.assign(tf.cast([seed[0], (first + number) * DRAWS_PER_LAYER], state.dtype))

    @tf.function(autograph=False)
    def _one_pass(self, batch: Batch, seed: tf.Tensor) -> tuple[Gradients, Tensors]:
        def on_replica(own: Batch) -> tuple[Gradients, Tensors]:
            self._reseed(seed)
            return self.replica_pass(own)

        strategy = self.devices.strategy
        gradients, terms = strategy.run(on_replica, (batch,))
        return gradients, {name: strategy.reduce("SUM", terms[name], None) for name in terms}

    @tf.function(autograph=False)
    def _add(
        self, first: tuple[Gradients, Tensors], second: tuple[Gradients, Tensors]
    ) -> tuple[Gradients, Tensors]:
        gradients = self.devices.strategy.run(
            lambda a, b: tf.nest.map_structure(tf.add, a, b), (first[0], second[0])
        )
        return gradients, tf.nest.map_structure(tf.add, first[1], second[1])

    @tf.function(autograph=False)
    def _apply(self, gradients: Gradients, learning_rate: tf.Tensor) -> None:
        def on_replica(own: Gradients) -> None:
            # The optimizer sums over the replicas, for which each tensor must be on a device.
            own = [tf.identity(gradient) for gradient in own]
            if self.job.settings.training.precision == "mixed_float16":
                # Keras looks for an overflow on the first replica alone, so all must hold the same.
                own = tf.distribute.get_replica_context().all_reduce("MEAN", own)
            self.optimizer.apply(own)

        self.optimizer.learning_rate = learning_rate
        self.devices.strategy.run(on_replica, (gradients,))

    def _optimizer(self) -> keras.optimizers.Optimizer:
        rate, decay = self.stage.learning_rate, self.stage.weight_decay
        optimizer = keras.optimizers.Adam(rate, weight_decay=decay or None)
        optimizer.exclude_from_weight_decay(var_names=["bias"])
        if self.job.settings.training.precision == "mixed_float16":
            optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
        optimizer.build(self.variables)
        return optimizer


class Evaluator:
    """Applies a measure to each of a feed's versions, from each start. Call it again and again.

    Args:
        measure: From a batch to named `[batch, ...]` tensors.
        work: What the forecast counts its clips as.
    """

    def __init__(
        self,
        job: Job,
        feed: Feed | FeatureFeed,
        measure: Callable[[Batch], Tensors],
        clips_per_pass: int | None = None,
        frames: int = FRAMES,
        work: Work | None = None,
    ) -> None:
        devices, starts = job.workspace.devices, feed.starts(frames)[1]
        self.count = len(feed.versions) * len(starts)
        self.clips = self.count if feed.by_moment else len({each.clip for each in feed.versions})
        usual = FEATURES_PER_PASS if isinstance(feed, FeatureFeed) else 1
        size = min(clips_per_pass or usual, math.ceil(self.count / devices.replicas))
        self.rounds = math.ceil(self.count / (size * devices.replicas))
        slots = self.rounds * size * devices.replicas
        stream = excerpts.padded(excerpts.in_order(feed.versions, starts), self.count, slots)
        self.batches = _deal(feed, stream, size, frames, devices)
        on_replica = _compile(measure, job)
        clips_per_round = len({each.clip for each in feed.versions}) / self.rounds
        self._timing = partial(job.workspace.forecast.timing, work, clips_per_round)
        self._is_traced = False

        @tf.function(autograph=False)
        def gather(batch: Batch) -> Tensors:
            # Handed a compiled function itself, a strategy on CPUs compiles all replicas as one.
            measured = devices.strategy.run(lambda own: on_replica(own), (batch,))
            return {name: devices.strategy.gather(measured[name], 0) for name in sorted(measured)}

        self._gather = gather

    def __call__(self) -> dict[str, np.ndarray]:
        """Each measured array, `[clips, excerpts of a clip, ...]`. Each moment counts as a clip."""
        parts, batches = [], iter(self.batches)
        for _ in range(self.rounds):
            with self._timing() if self._is_traced else nullcontext():
                measured = self._gather(next(batches))
                parts.append({name: values.numpy() for name, values in measured.items()})
            self._is_traced = True
        joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return {
            name: array[: self.count].reshape(self.clips, -1, *array.shape[1:])
            for name, array in joined.items()
        }


def _compile(function: Callable, job: Job) -> Callable:
    xla = job.settings.training.xla
    if job.workspace.devices.kind == "GPU" if xla is None else xla:
        return tf.function(function, jit_compile=True, autograph=False)
    return function


def _deal(
    feed: Feed | FeatureFeed, stream: tf.data.Dataset, size: int, frames: int, devices: Devices
) -> Any:
    """Deals excerpts to the replicas in order, `size` at a time. A worker loads only its own."""
    local_replicas = devices.replicas // devices.workers

    def load(own: tf.data.Dataset) -> tf.data.Dataset:
        return feed.batches(own, size, frames).prefetch(PREFETCHED_PASSES * local_replicas)

    def for_worker(context: tf.distribute.InputContext) -> tf.data.Dataset:
        shares = stream.batch(size * local_replicas)
        return load(shares.shard(devices.workers, context.input_pipeline_id).unbatch())

    if devices.replicas > 1:
        # This prefetches to each replica's device.
        return devices.strategy.distribute_datasets_from_function(for_worker)
    if devices.kind == "CPU":
        return load(stream)
    return load(stream).apply(tf.data.experimental.prefetch_to_device("GPU:0", PREFETCHED_PASSES))
