"""How far a run's score moves with its head's seed alone, on the same attention and motion.

    python -m tests.benchmarks.head_seeds --run runs/pool --records few --tested all

Each head is scored on those clips of `--tested` that the run's first fold didn't learn from.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from drm_tf import load_model
from drm_tf.cli import entry

FOLD, SEEDS = "1", range(5)


def measure(flags):
    entry.start_tensorflow()
    from drm_tf.data.records import Records
    from drm_tf.runs.run import Run
    from drm_tf.training.devices import Devices
    from drm_tf.training.feed import evaluated_versions, feature_feed
    from drm_tf.training.initial import initial_model
    from drm_tf.training.job import Training, Workspace
    from drm_tf.training.stages import train_stages
    from tests.tiny import first_batch

    settings, trained = Run(flags.run).description.settings, load_model(flags.run, FOLD)
    settings = replace(settings, training=replace(settings.training, stages=("interaction",)))

    def new_head(records, seed, folder):
        space = Workspace(records, folder, folder / "cache", Devices())
        training = Training(space, settings, FOLD, seed, f"seed-{seed}")
        job = training.begin(initial_model(training))
        job.model.encoder.set_weights(trained.encoder.get_weights())
        return job

    records, tested = Records(flags.records), Records(flags.tested)
    fold = records.description.fold(FOLD)
    unseen = sorted(tested.clips.keys() - {*fold.train, *fold.validation})
    with tempfile.TemporaryDirectory() as scratch:
        job = new_head(tested, 0, Path(scratch))
        batch = first_batch(feature_feed(job, evaluated_versions(job, unseen)))
        for seed in SEEDS:
            job = new_head(records, seed, Path(scratch))
            train_stages(job)
            right = job.model.classify(batch["views"]).numpy().argmax(1) == batch["label"].numpy()
            print(f"Seed {seed}: {right.mean():.1%} of {len(right)} clips", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=Path, required=True)
    parser.add_argument("--records", type=Path, required=True, help="the run's own")
    parser.add_argument("--tested", type=Path, required=True, help="more, with the same classes")
    parser.set_defaults(command=measure)
    entry.run(parser)
