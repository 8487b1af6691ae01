"""Where a data set's folders are, unless the user names others."""

from pathlib import Path

from drm_tf.errors import UserError
from drm_tf.usage import option

SOURCES = Path("data/raw")
MASK_FRAMES = Path("data/mask-frames")
RECORDS = Path("data/records")
FEATURES = Path("data/features")
RUNS = Path("runs")
EXPORTS = Path("exports")
REPORTS = Path("reports")


def place(given: Path | None, dataset: str | None, parent: Path, flag: str) -> Path:
    """The folder that was given as `flag`, or else the data set's in this parent."""
    if given:
        return given
    if not dataset:
        raise UserError(
            f"Name a data set, as in {option('--dataset', 'pev')}, or a folder, as in "
            f"{option(flag, parent / 'pev')}."
        )
    return parent / dataset


def name_of(source: Path) -> str:
    """A name for a data set. Many lists are called `labels`, so their folder's goes first."""
    source = source.resolve()
    return source.name if source.is_dir() else f"{source.parent.name}-{source.stem}".lstrip("-")
