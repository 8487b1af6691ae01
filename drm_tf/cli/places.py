"""Where a data set's folders are, unless a flag names another."""

import argparse
from pathlib import Path

from drm_tf.errors import UserError
from drm_tf.usage import option

SOURCES = Path("data/raw")
MASK_FRAMES = Path("data/mask-frames")
RECORDS = Path("data/records")
RUNS = Path("runs")
EXPORTS = Path("exports")
REPORTS = Path("reports")


def add_places(parser: argparse.ArgumentParser, **parents: Path) -> None:
    """Adds `--dataset`, and for each name a flag that is by default that folder of its parent."""
    parser.add_argument("--dataset", metavar="NAME", help="gives the default folders")
    for name, parent in parents.items():
        parser.add_argument(f"--{name}", type=Path, metavar="DIR", help=f"default: {parent}/NAME")


def place(flags: argparse.Namespace, name: str, parent: Path) -> Path:
    if given := getattr(flags, name):
        return given
    if not flags.dataset:
        raise UserError(
            f"Name a data set, as in {option('--dataset', 'pev')}, or a folder, as in "
            f"{option(f'--{name}', parent / 'pev')}."
        )
    return parent / flags.dataset
