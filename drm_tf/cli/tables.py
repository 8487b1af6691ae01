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
    parser.add_argument(
        "--rows",
        type=_words,
        default=[],
        help="rows, tables or gin files, such as 'table2,lrcn,mine.gin'",
    )
    parser.add_argument("--folds", "--fold", type=_words, default=[], help="such as '1,2'")
    parser.add_argument("--seeds", type=_numbers, default=[0], help="such as '0,1,2'")
    parser.add_argument(
        "--no-finetune", action="store_true", help="stop every row before end-to-end fine-tuning"
    )
    parser.set_defaults(command=tables)


def tables(flags: argparse.Namespace) -> None:
    from drm_tf.data.description import FILE_NAME
    from drm_tf.experiments.rows import COSTS, TablesPlan, choose_rows, split_own

    asked, own = split_own(flags.rows)
    choose_rows(asked)  # A misspelt row is refused before TensorFlow loads.
    plan = TablesPlan(flags.preset, flags.gin_file, flags.gin_param, not flags.no_finetune, own)
    has_records = flags.records or (places.RECORDS / (flags.dataset or "") / FILE_NAME).is_file()
    if asked == [COSTS] and not (has_records or flags.dry_run):
        start_tensorflow()
        from drm_tf.experiments.runner import count_costs

        print(count_costs(plan))
        return
    records = folder_flags.place(flags, "records", places.RECORDS)
    run = folder_flags.place(flags, "run", places.RUNS)
    start_tensorflow()
    from drm_tf.experiments.runner import TablesJob
    from drm_tf.features.store import Store
    from drm_tf.training.job import Workspace

    space = Workspace.open(records, run, flags.cache, flags.device, flags.preset)
    store = Store(flags.cache or places.FEATURES)
    job = TablesJob.of(space, plan, asked, flags.folds, flags.seeds, store)
    print(job.dry_run() if flags.dry_run else job.run())


def _words(text: str) -> list[str]:
    return list(dict.fromkeys(text.replace(",", " ").split()))


def _numbers(text: str) -> list[int]:
    if not all(word.isdecimal() for word in _words(text)) or not _words(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of numbers, such as 0,1,2")
    return list(dict.fromkeys(map(int, _words(text))))
