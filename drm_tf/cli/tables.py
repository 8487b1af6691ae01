"""`drm tables`: the rows of the paper's tables."""

import argparse
from typing import Any

from drm_tf import places
from drm_tf.cli import folder_flags
from drm_tf.cli.train import add_training_flags
from drm_tf.native_output import start_tensorflow


def add_command(commands: Any) -> None:
    parser = commands.add_parser("tables", help="train the rows of the paper's tables")
    add_training_flags(parser)
    parser.add_argument("--rows", type=_words, help="rows or tables, such as 'table2,lrcn'")
    parser.add_argument("--folds", "--fold", type=_words, default=[], help="such as '1,2'")
    parser.add_argument("--seeds", type=_numbers, default=[0], help="such as '0,1,2'")
    parser.add_argument(
        "--no-finetune", action="store_true", help="stop every row before end-to-end fine-tuning"
    )
    parser.set_defaults(command=tables)


def tables(flags: argparse.Namespace) -> None:
    from drm_tf.experiments.rows import TablesPlan, choose_rows

    records = folder_flags.place(flags, "records", places.RECORDS)
    run = folder_flags.place(flags, "run", places.RUNS)
    choose_rows(flags.rows)  # A misspelt row is refused before TensorFlow loads.
    plan = TablesPlan(flags.preset, flags.gin_file, flags.gin_param, not flags.no_finetune)
    start_tensorflow()
    from drm_tf.experiments.runner import make_tables
    from drm_tf.features.store import Store
    from drm_tf.training.job import Workspace

    space = Workspace.open(records, run, flags.cache, flags.device, flags.preset)
    store = Store(flags.cache or places.FEATURES)
    print(make_tables(space, plan, flags.rows, flags.folds, flags.seeds, store))


def _words(text: str) -> list[str]:
    return list(dict.fromkeys(text.replace(",", " ").split()))


def _numbers(text: str) -> list[int]:
    if not all(word.isdecimal() for word in _words(text)) or not _words(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of numbers, such as 0,1,2")
    return list(dict.fromkeys(map(int, _words(text))))
