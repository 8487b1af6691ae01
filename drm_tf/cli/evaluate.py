"""`drm evaluate`: a run on its test folds, or any model on other labelled video."""

import argparse
from pathlib import Path
from typing import Any

from drm_tf import api, places
from drm_tf.cli import folder_flags, model_flags
from drm_tf.cli.entry import print_result
from drm_tf.cli.source_flags import add_label_flags, given_flags
from drm_tf.errors import UserError
from drm_tf.usage import option


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "evaluate", help="score a run on its test folds, or a model on other labelled video"
    )
    model_flags.add_model(parser)
    add = parser.add_argument
    add("--run", type=Path, metavar="DIR", help=f"default: {places.RUNS}/NAME")
    add("--records", type=Path, metavar="DIR", help="check that the run's scores are of these")
    add("--source", type=Path, metavar="PATH", help="class folders, a list, or annotation files")
    add(
        "--out",
        type=Path,
        metavar="DIR",
        help=f"for report.html (default: the run, or for other video a folder in {places.REPORTS})",
    )
    add("--json", action="store_true", help="print the scores as JSON")
    add(
        "--show-frames",
        action="store_true",
        help="put frames of the mistakes in the report (default: only for built-in data sets)",
    )
    model_flags.add_unseen(parser)
    folder_flags.add_store(parser)
    add_label_flags(parser)
    parser.set_defaults(command=evaluate)


def evaluate(flags: argparse.Namespace) -> None:
    if flags.model and flags.run:
        raise UserError(f"Give {option('--model')} or {option('--run')}, and not both.")
    if flags.source and not flags.run:
        model = model_flags.choose_model(flags)
    else:
        model = flags.model or folder_flags.place(flags, "run", places.RUNS)
    if flags.records:
        _check_records(model, flags.records, flags.source)
    summary = api.evaluate(
        model,
        flags.source,
        out=flags.out,
        show_frames=flags.show_frames,
        unseen=flags.unseen,
        cache=flags.cache,
        **given_flags(flags, add_label_flags),
    )
    print_result(summary, flags.json)


def _check_records(run: Path, records: Path, source: Path | None) -> None:
    from drm_tf.data.description import read_description
    from drm_tf.runs.run import Run

    if source:
        raise UserError(f"Give {option('--source')} or {option('--records')}, and not both.")
    if read_description(records).fingerprint != Run(run).description.data.fingerprint:
        raise UserError(
            f"{run} was not trained and tested on {option('--records', records)}, so its scores "
            f"aren't of those. To score it on other video, name that with {option('--source')}."
        )
