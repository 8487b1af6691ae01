"""`drm tensorboard`: TensorBoard on one run, or on all."""

import argparse
import os
import runpy
import sys
from typing import Any

from drm_tf import places
from drm_tf.cli import folder_flags


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "tensorboard",
        help=f"watch one run, or all in {places.RUNS}; other flags go to TensorBoard",
        allow_abbrev=False,
    )
    folder_flags.add_places(parser, run=places.RUNS)
    parser.set_defaults(command=tensorboard, other_flags=[])


def tensorboard(flags: argparse.Namespace) -> None:
    folder = (
        folder_flags.place(flags, "run", places.RUNS) if flags.run or flags.dataset else places.RUNS
    )
    sys.argv = ["tensorboard", f"--logdir={folder}", *flags.other_flags]
    del os.environ["TF_ENABLE_ONEDNN_OPTS"]  # It would only print a notice.
    runpy.run_module("tensorboard.main", run_name="__main__")
