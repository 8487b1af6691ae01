"""The commands that make models: train, tables and export."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from drm_tf.cli import places
from drm_tf.cli.entry import start_tensorflow
from drm_tf.wording import training_unit

if TYPE_CHECKING:
    from drm_tf.training.job import Workspace

DEVICES = ("auto", "cpu", "gpu")
PRESETS_FOR_A_CPU = ("cpu", "modern")


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("train", help="train every stage; rerun it to resume")
    _add_training_flags(parser)
    parser.add_argument("--fold", help="a number from 1, or 'final' (default: every numbered fold)")
    parser.add_argument("--seed", type=int, help="default: 0, or the run's own")
    parser.add_argument(
        "--start-from", type=Path, metavar="RUN", help="begin with the weights of another run"
    )
    parser.set_defaults(command=train)

    parser = commands.add_parser("export", help="write a checked SavedModel")
    places.add_places(parser, run=places.RUNS, out=places.EXPORTS)
    parser.add_argument("--fold", help="default: the final model, else the lowest finished fold")
    parser.add_argument(
        "--device", choices=DEVICES, default="cpu", help="where it is checked (default: cpu)"
    )
    parser.set_defaults(command=export)

    parser = commands.add_parser("tables", help="train the rows of the paper's tables")
    _add_training_flags(parser)
    parser.add_argument("--rows", type=_words, help="rows or tables, such as 'table2,lrcn'")
    parser.add_argument("--folds", "--fold", type=_words, default=[], help="such as '1,2'")
    parser.add_argument("--seeds", type=_numbers, default=[0], help="such as '0,1,2'")
    parser.add_argument(
        "--no-finetune", action="store_true", help="stop every row before end-to-end fine-tuning"
    )
    parser.set_defaults(command=tables)


def train(flags: argparse.Namespace) -> None:
    from drm_tf.config import Recipe
    from drm_tf.data.description import read_description
    from drm_tf.runs.run import choose_settings

    _fill_in_places(flags)
    # Mistakes are refused before TensorFlow loads.
    recipe = Recipe(flags.preset, flags.gin_file, flags.gin_param)
    recipe.check()
    _, preset = choose_settings(
        recipe, read_description(flags.records), flags.run, flags.start_from
    )
    space = _workspace(flags, preset)
    from drm_tf.training.train import train

    unit = training_unit(space.records.description.step)
    for result in train(space, recipe, flags.fold, flags.seed, flags.start_from):
        print(
            f"Fold {result.fold} is trained on {result.training_clips} {unit}. "
            f"Last stage kept: {result.last_stage_kept}."
        )


def export(flags: argparse.Namespace) -> None:
    from drm_tf.runs.run import Run

    run, out = (
        Run(places.place(flags, "run", places.RUNS)),
        places.place(flags, "out", places.EXPORTS),
    )
    fold = run.choose_fold(flags.fold)
    start_tensorflow()
    from drm_tf.serving.card import read_card
    from drm_tf.serving.export import export
    from drm_tf.training.devices import use_device

    use_device(flags.device)
    folder = export(run, fold, out, places.RECORDS)
    print(f"Exported to {folder}\n{read_card(folder)}")


def tables(flags: argparse.Namespace) -> None:
    from drm_tf.experiments.rows import TablesPlan, choose_rows

    _fill_in_places(flags)
    choose_rows(flags.rows)  # A misspelt row is refused before TensorFlow loads.
    plan = TablesPlan(flags.preset, flags.gin_file, flags.gin_param, not flags.no_finetune)
    space = _workspace(flags, flags.preset)
    from drm_tf.experiments.runner import make_tables

    print(make_tables(space, plan, flags.rows, flags.folds, flags.seeds))


def _add_training_flags(parser: argparse.ArgumentParser) -> None:
    places.add_places(parser, records=places.RECORDS, run=places.RUNS)
    parser.add_argument(
        "--preset",
        help="modern, paper, gpu, cpu, demo or small (default: modern for your data, else paper)",
    )
    parser.add_argument("--gin_file", type=Path, action="append", default=[], metavar="FILE")
    parser.add_argument("--gin_param", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--device", choices=DEVICES, default="auto")
    parser.add_argument(
        "--cache",
        type=Path,
        metavar="DIR",
        help="runs that share one share finished stages too (default: cache/ in the run)",
    )


def _fill_in_places(flags: argparse.Namespace) -> None:
    flags.records = places.place(flags, "records", places.RECORDS)
    flags.run = places.place(flags, "run", places.RUNS)


def _workspace(flags: argparse.Namespace, preset: str | None) -> "Workspace":
    start_tensorflow()
    from drm_tf.data.records import Records
    from drm_tf.training.devices import choose_devices
    from drm_tf.training.job import Workspace

    devices = choose_devices(flags.device, cpu_accepted=preset in PRESETS_FOR_A_CPU)
    return Workspace(Records(flags.records), flags.run, flags.cache or flags.run / "cache", devices)


def _words(text: str) -> list[str]:
    return list(dict.fromkeys(text.replace(",", " ").split()))


def _numbers(text: str) -> list[int]:
    if not all(word.isdecimal() for word in _words(text)) or not _words(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of numbers, such as 0,1,2")
    return list(dict.fromkeys(map(int, _words(text))))
