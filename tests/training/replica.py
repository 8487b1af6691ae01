"""One process of test_distribution.py: `python -m tests.training.replica RECORDS OUT DEVICES`."""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

from drm_tf.data.records import Records
from drm_tf.models.objective import analyze
from drm_tf.runs import weights
from drm_tf.training import folds, train
from drm_tf.training.devices import choose_devices
from drm_tf.training.feed import evaluated_versions, plain_feed, training_excerpts
from drm_tf.training.metrics import measure_classes
from drm_tf.training.steps import Evaluator, Trainer
from tests.tiny import NO_DROPOUT, tiny_job, tiny_recipe, workspace

# Three clips don't divide among two devices.
BINDINGS = ("interaction_stage.batch_size = 3", "training.stages = ('motion', 'interaction')")


def probe(space, *bindings):
    """The gradient of one global batch, and the probabilities of an odd number of clips."""
    job = tiny_job(space, *BINDINGS, NO_DROPOUT, "training.cached_clips = 0", *bindings)
    stage, feed = (
        job.settings.interaction_stage,
        plain_feed(job, evaluated_versions(job, job.clips.train[:5])),
    )
    trainer = Trainer(job, stage, feed)
    shares, _ = trainer.gradients(trainer.batches(training_excerpts(job, "", stage, feed, 0)), 0)
    summed = [space.devices.strategy.reduce("SUM", each, None) for each in shares]
    measured = Evaluator(job, feed, lambda batch: measure_classes(analyze(job.model, batch)), 2)()
    return {"gradient": np.concatenate([np.ravel(each) for each in summed]), **measured}


def after_an_overflow_on_the_last_replica(space):
    job, strategy = tiny_job(space, "training.precision = 'mixed_float16'"), space.devices.strategy
    trainer = Trainer(job, job.settings.motion_stage, plain_feed(job, []))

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
    models, build = [], folds.initial_model
    folds.initial_model = lambda *arguments: models.append(build(*arguments)) or models[-1]
    train.train(space, tiny_recipe(*BINDINGS), "1")
    copies = [space.devices.strategy.experimental_local_results(v.value) for v in models[0].weights]
    seeds = space.devices.strategy.experimental_local_results(
        models[0].head.dropout.variables[0].value
    )
    found["dropout_seeds"] = np.array(seeds)
    found["weights"] = np.concatenate([np.reshape(each, (count, -1)) for each in copies], axis=1)
    weights.save(out / "found.safetensors", {k: np.ascontiguousarray(v) for k, v in found.items()})


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
