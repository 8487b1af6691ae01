"""How far a run's score moves with its head's seed alone, on the same attention and motion.

    python -m tests.benchmarks.head_seeds --run runs/ut --records data/records/ut [--rows table2]

Each fold's new heads are scored on the clips that the fold didn't learn from.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from drm_tf import load_model
from drm_tf.cli import entry
from drm_tf.native_output import start_tensorflow

SEEDS = range(5)


def measure(flags):
    start_tensorflow()
    from drm_tf.data.records import Records
    from drm_tf.evaluation.summary import tested_folds
    from drm_tf.experiments.rows import TablesPlan, choose_rows
    from drm_tf.runs.run import Run
    from drm_tf.training.devices import Devices
    from drm_tf.training.feed import evaluated_versions, feature_feed
    from drm_tf.training.initial import initial_model
    from drm_tf.training.job import Training, Workspace
    from drm_tf.training.stages import train_stages
    from tests.tiny import first_batch

    run, records, tested = (
        Run(flags.run),
        Records(flags.records),
        Records(flags.tested or flags.records),
    )
    bindings = [*flags.gin_param, "training.stages = ('interaction',)"]
    plan = TablesPlan(run.description.preset, [], bindings, False, run=run.description)
    data = records.description
    relations = [data.classes.index(name) for name in data.relation_classes]

    def accuracies(space, fold, row):
        """For each seed, on all unseen clips and then on any classes that need the relation."""
        encoder, settings = load_model(flags.run, fold).encoder, plan.settings(row)

        def new_head(clips, seed):
            name = f"{row} fold-{fold} seed-{seed}"
            training = Training(replace(space, records=clips), settings, fold, seed, name)
            job = training.begin(initial_model(training))
            job.model.encoder.set_weights(encoder.get_weights())
            return job

        split, job = data.fold(fold), new_head(tested, 0)
        unseen = sorted(tested.clips.keys() - {*split.train, *split.validation})
        batch = first_batch(feature_feed(job, evaluated_versions(job, unseen)))
        labels = batch["label"].numpy()
        for seed in SEEDS:
            train_stages(job := new_head(records, seed))
            right = job.model.classify(batch["views"]).numpy().argmax(1) == labels
            yield [right.mean(), *([right[np.isin(labels, relations)].mean()] if relations else [])]

    with tempfile.TemporaryDirectory() as scratch:
        space = Workspace(records, Path(scratch), Path(scratch) / "cache", Devices())
        # Stored stages aren't shared: these stages' keys don't know the encoder that they got.
        space.cache.mkdir()
        for cache in (flags.cache or flags.run / "cache").glob("*-*"):
            (space.cache / cache.name).symlink_to(cache.resolve())
        for row in choose_rows(flags.rows.split(",")):
            by_fold = [list(accuracies(space, each.fold, row)) for each in tested_folds(run)]
            for title, scores in zip(
                (row, "  relation classes"), 100 * np.mean(by_fold, 0).T, strict=False
            ):
                listed = ", ".join(f"{each:.1f}" for each in scores)
                print(
                    f"{title}: mean {scores.mean():.1f}, range {np.ptp(scores):.1f}, from {listed}",
                    flush=True,
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=Path, required=True)
    parser.add_argument("--records", type=Path, required=True, help="the run's own")
    parser.add_argument("--tested", type=Path, help="more, with the same classes")
    parser.add_argument("--cache", type=Path, help="the run's, if it is not inside it")
    parser.add_argument("--rows", default="full", help="rows that differ only in their head")
    parser.add_argument("--gin_param", action="append", default=[], help="for the new heads")
    parser.set_defaults(command=measure)
    entry.run(parser)
