"""How far a run's score moves with its head's seed alone, on the same attention and motion.

    python -m tests.benchmarks.head_seeds --run runs/ut --records data/records/ut

Each fold's new heads are scored on the clips that the fold didn't learn from.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from drm_tf import load_model
from drm_tf.cli import entry
from drm_tf.native_output import start_tensorflow

SEEDS = range(5)


def measure(flags):
    start_tensorflow()
    from drm_tf.data.records import Records
    from drm_tf.evaluation.summary import tested_folds
    from drm_tf.runs.run import Run
    from drm_tf.training.devices import Devices
    from drm_tf.training.feed import evaluated_versions, feature_feed
    from drm_tf.training.initial import initial_model
    from drm_tf.training.job import Training, Workspace
    from drm_tf.training.stages import train_stages
    from tests.tiny import first_batch

    run = Run(flags.run)
    settings = run.description.settings
    settings = replace(settings, training=replace(settings.training, stages=("interaction",)))
    records, tested = Records(flags.records), Records(flags.tested or flags.records)

    def accuracies(fold, folder):
        encoder = load_model(flags.run, fold).encoder

        def new_head(clips, seed):
            space = Workspace(clips, folder, folder / "cache", Devices())
            training = Training(space, settings, fold, seed, f"fold-{fold} seed-{seed}")
            job = training.begin(initial_model(training))
            job.model.encoder.set_weights(encoder.get_weights())
            return job

        split = records.description.fold(fold)
        unseen = sorted(tested.clips.keys() - {*split.train, *split.validation})
        job = new_head(tested, 0)
        batch = first_batch(feature_feed(job, evaluated_versions(job, unseen)))
        for seed in SEEDS:
            job = new_head(records, seed)
            train_stages(job)
            labels = job.model.classify(batch["views"]).numpy().argmax(1)
            yield fmean(labels == batch["label"].numpy())

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        # Only the maps are shared: these stages' keys don't know the encoder that they got.
        (folder / "cache").mkdir()
        for maps in flags.run.glob("cache/maps-*"):
            (folder / "cache" / maps.name).symlink_to(maps.resolve())
        by_fold = [list(accuracies(result.fold, folder)) for result in tested_folds(run)]
    for seed, scores in zip(SEEDS, zip(*by_fold, strict=True), strict=True):
        print(f"Seed {seed}: {fmean(scores):.1%}, from", *(f"{each:.1%}" for each in scores))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=Path, required=True)
    parser.add_argument("--records", type=Path, required=True, help="the run's own")
    parser.add_argument("--tested", type=Path, help="more, with the same classes")
    parser.set_defaults(command=measure)
    entry.run(parser)
