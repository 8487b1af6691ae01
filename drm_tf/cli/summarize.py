"""`drm summarize`: a study's tables, from timelines, from people's labels, or from both."""

import argparse
from pathlib import Path
from typing import Any

from drm_tf import api, places
from drm_tf.cli.source_flags import add_label_flags, given_flags


def add_command(commands: Any) -> None:
    parser = commands.add_parser("summarize", help="write a study's tables, for R, pandas or Excel")
    parser.add_argument(
        "sources",
        type=Path,
        nargs="+",
        metavar="SOURCE",
        help="an annotation file, a list, a timeline, or a folder of them",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help=f"gets the folder tables (default: that of the timelines, or one in {places.REPORTS})",
    )
    add_table_flags(parser)
    add_label_flags(parser)
    parser.set_defaults(command=summarize)


def add_table_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("a study's tables").add_argument
    add("--bin", type=float, metavar="SECONDS", help="give the summary by time bins of this length")
    add(
        "--within",
        type=float,
        metavar="SECONDS",
        help="how long after a span's end another still follows it (default: 3)",
    )


def summarize(flags: argparse.Namespace) -> None:
    given = given_flags(flags, add_table_flags) | given_flags(flags, add_label_flags)
    print(api.summarize(*flags.sources, out=flags.out, **given))
