"""`drm compare`: what differs between runs, and whether that helped."""

import argparse
from pathlib import Path
from typing import Any

from drm_tf.cli.entry import print_result


def add_command(commands: Any) -> None:
    parser = commands.add_parser("compare", help="show how runs differ, and test each on the first")
    parser.add_argument(
        "runs", type=Path, nargs="+", metavar="RUN", help="a run, or a folder of one for each seed"
    )
    parser.add_argument("--json", action="store_true", help="print the comparison as JSON")
    parser.set_defaults(command=compare)


def compare(flags: argparse.Namespace) -> None:
    from drm_tf.experiments.comparison import compare

    print_result(compare(flags.runs), flags.json)
