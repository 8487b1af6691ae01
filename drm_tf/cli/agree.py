"""`drm agree`: how well two coders agree. Either may be a model."""

import argparse
from pathlib import Path
from typing import Any

from drm_tf import api
from drm_tf.cli.entry import print_result
from drm_tf.cli.model_flags import add_unseen
from drm_tf.cli.source_flags import add_label_flags, given_flags


def add_command(commands: Any) -> None:
    parser = commands.add_parser("agree", help="measure how well two coders, or a model, agree")
    about = "an annotation file, a list, a timeline, or a folder of them"
    parser.add_argument("first", type=Path, metavar="FIRST", help=about)
    parser.add_argument("second", type=Path, metavar="SECOND", help="another")
    parser.add_argument("--json", action="store_true", help="print the agreement as JSON")
    add_unseen(parser)
    add_label_flags(parser)
    parser.set_defaults(command=agree)


def agree(flags: argparse.Namespace) -> None:
    reading = given_flags(flags, add_label_flags)
    found = api.agree(flags.first, flags.second, unseen=flags.unseen, **reading)
    print_result(found, flags.json)
