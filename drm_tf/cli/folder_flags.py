"""The flags that name a data set and its folders."""

import argparse
from pathlib import Path

from drm_tf import places


def add_places(parser: argparse.ArgumentParser, **parents: Path) -> None:
    """Adds `--dataset`, and for each name a flag that is by default that folder of its parent."""
    parser.add_argument("--dataset", metavar="NAME", help="gives the default folders")
    for name, parent in parents.items():
        parser.add_argument(f"--{name}", type=Path, metavar="DIR", help=f"default: {parent}/NAME")


def place(flags: argparse.Namespace, name: str, parent: Path) -> Path:
    return places.place(getattr(flags, name), flags.dataset, parent, f"--{name}")


def add_store(parser: argparse.ArgumentParser, more: str = "") -> None:
    about = f"the modern model's store of features (default: {places.FEATURES}){more}"
    parser.add_argument("--cache", type=Path, metavar="DIR", help=about)


def add_scheduler(parser: argparse.ArgumentParser) -> None:
    about = "a Dask cluster on which the modern model analyses whole recordings"
    parser.add_argument("--scheduler", metavar="ADDRESS", help=about)
