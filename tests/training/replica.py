"""One process of test_distribution.py: `python -m tests.training.replica RECORDS OUT DEVICES`."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import tensorflow as tf

from drm_tf.data.records import Records
from drm_tf.evaluation.metrics import measure_classes
from drm_tf.runs import weights
from drm_tf.training import train
from drm_tf.training.devices import choose_devices
from drm_tf.training.feed import plain_feed
from drm_tf.training.job import Job
from drm_tf.training.steps import Evaluator, Trainer
from tests.tiny import tiny_settings, workspace

# Three clips don't divide among two devices.
BINDINGS = ("interaction_stage.batch_size = 3", "training.stages = ('motion', 'interaction')")


def probe(space, *bindings):
    """The gradient of one global batch, and the probabilities of an odd number of clips."""
    settings, strategy = tiny_settings(*BINDINGS, *bindings), space.devices.strategy
    job = Job(space, train.initial_model(space, settings, "1", 0), "1", 0, "probe")
    feed, trainer = (
        plain_feed(space.records, job.model),
        Trainer(job.model, settings.interaction_stage, space.devices),
    )
    batches = trainer.batches(
        replace(feed, class_weights=job.class_weights),
        lambda: job.takes.training(job.clips.train, 20, "seed"),
    )
    shares, _ = trainer.gradients(batches)
    gradient = np.concatenate([np.ravel(strategy.reduce("SUM", each, None)) for each in shares])
    takes = job.takes.evaluation(job.clips.train[:5])
    return {"gradient": gradient, **Evaluator(feed, measure_classes, takes, space.devices, 2)()}


def after_an_overflow_on_the_last_replica(space):
    settings, strategy = (
        tiny_settings("training.precision = 'mixed_float16'"),
        space.devices.strategy,
    )
    model = train.initial_model(space, settings, "1", 0)
    trainer = Trainer(model, settings.motion_stage, space.devices)

    def gradients(context):
        value = np.inf if context.replica_id_in_sync_group == 1 else 1.0
        return [tf.fill(variable.shape, value) for variable in trainer.variables]

    before = weights.digest(trainer.variables)
    trainer.apply(strategy.experimental_distribute_values_from_function(gradients), 0.1)
    return {"step_was_skipped": np.array(weights.digest(trainer.variables) == before)}


def main(records, out, count):
    tf.config.set_visible_devices([], "GPU")
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(
        cpu, [tf.config.LogicalDeviceConfiguration()] * count
    )
    space = workspace(Records(records), out / "run", choose_devices(cpu_accepted=True))
    # Under XLA, as on GPUs.
    found = probe(space, "training.xla = True") | after_an_overflow_on_the_last_replica(space)
    models, build = [], train.initial_model
    train.initial_model = lambda *arguments: models.append(build(*arguments)) or models[-1]
    train.train(space, tiny_settings(*BINDINGS), "1")
    copies = [
        space.devices.strategy.experimental_local_results(v.value) for v in models[0].variables()
    ]
    found["weights"] = np.concatenate([np.reshape(each, (count, -1)) for each in copies], axis=1)
    weights.save(out / "found.safetensors", {k: np.ascontiguousarray(v) for k, v in found.items()})


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
