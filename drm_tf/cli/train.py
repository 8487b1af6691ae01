"""`drm train`: from labelled video, or from records, to a scored model."""

import argparse
from pathlib import Path
from typing import Any

from drm_tf import api, places
from drm_tf.cli import folder_flags
from drm_tf.cli.source_flags import add_source_flags, given_flags
from drm_tf.progress import say
from drm_tf.usage import command


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "train", help="train and score a model; rerun it to resume, or when the data have changed"
    )
    add = parser.add_argument
    add("--source", type=Path, metavar="PATH", help="class folders, a list, or annotation files")
    add_training_flags(parser)
    add("--fold", help="a number from 1, or 'final' (default: all)")
    add("--seed", type=int, help="default: 0, or the run's own")
    add("--start-from", type=Path, metavar="RUN", help="the paper's model: another run's weights")
    folder_flags.add_scheduler(parser)
    add(
        "--describe",
        type=_description,
        action="append",
        default=[],
        metavar="CLASS=WORDS",
        help="a few English words for a class, as in 'shake=shaking hands' (can be repeated)",
    )
    add_source_flags(parser)
    parser.set_defaults(command=train)


def add_training_flags(parser: argparse.ArgumentParser) -> None:
    folder_flags.add_places(parser, records=places.RECORDS, run=places.RUNS)
    parser.add_argument(
        "--preset",
        help="modern, paper, gpu, cpu, demo or small (default: modern for your data, else paper)",
    )
    parser.add_argument("--gin_file", type=Path, action="append", default=[], metavar="FILE")
    parser.add_argument("--gin_param", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--device", choices=("auto", "cpu", "gpu"), default="auto")
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="time a little of the job, print its hours, memory and disk, and leave no run",
    )
    folder_flags.add_store(parser, ", or the paper's model's cache (default: in the run)")


def train(flags: argparse.Namespace) -> None:
    own = ("dataset", "records", "preset", "gin_file", "gin_param", "fold", "seed", "start_from")
    arguments = {name: getattr(flags, name) for name in (*own, "cache", "device", "scheduler")}
    arguments |= given_flags(flags, add_source_flags) | {"describe": dict(flags.describe)}
    if flags.dry_run:
        print(api.train(flags.source, flags.run, dry_run=True, **arguments))
        return
    run = api.train(flags.source, flags.run, dry_run=False, **arguments)
    from drm_tf.evaluation.summary import summarize, tested, tested_folds

    if tested_folds(run):
        print(summarize(tested(run)))
    if run.finished_folds():
        say(f"The model is in {run.folder}. Use it with {command('predict')}.")


def _description(text: str) -> tuple[str, str]:
    name, _, words = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"{text} is not like 'shake=shaking hands'")
    return name, words
