"""`drm export`: a checked SavedModel."""

import argparse
from typing import Any

from drm_tf import api, places
from drm_tf.cli import folder_flags


def add_command(commands: Any) -> None:
    parser = commands.add_parser("export", help="write a checked SavedModel")
    folder_flags.add_places(parser, run=places.RUNS, out=places.EXPORTS)
    parser.add_argument("--fold", help="default: the final model, else the lowest finished fold")
    parser.add_argument(
        "--device",
        choices=("auto", "cpu", "gpu"),
        default="cpu",
        help="where it is checked (default: cpu)",
    )
    parser.set_defaults(command=export)


def export(flags: argparse.Namespace) -> None:
    run = folder_flags.place(flags, "run", places.RUNS)
    out = flags.out or (places.EXPORTS / flags.dataset if flags.dataset else None)
    version = api.export(run, out, fold=flags.fold, device=flags.device)
    print(f"Exported to {version.folder}\n{version.card}")
