"""One reader for each kind of data set. All of them give a `Source`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from data_prep.clips import ANNOTATION_OPTIONS, Request, Source
from data_prep.sources import benchmarks, custom, synthetic
from drm_tf.errors import UserError
from drm_tf.usage import argument, option

# The fields of a request that only some readers take.
OWN_OPTIONS = (
    "background",
    "background_class",
    "columns",
    "time_unit",
    "merge_tiers",
    *ANNOTATION_OPTIONS,
)
OPTIONS = ("lists", "folds", "second_view", "subjects", "takes", *OWN_OPTIONS)
# Each data set's reader, and which of those it takes.
READERS: dict[str, tuple[Callable[[Request], Source], tuple[str, ...]]] = {
    "pev": (benchmarks.read_pev, ("lists", "second_view")),
    "nus": (benchmarks.read_nus, ("lists", "folds")),
    "nus_hh": (benchmarks.read_nus, ("lists", "folds")),
    "jpl": (benchmarks.read_jpl, ("lists", "folds")),
    "ut": (benchmarks.read_ut, ()),
    "custom": (custom.read_custom, ("folds", "second_view", *OWN_OPTIONS)),
    "synthetic": (synthetic.read_synthetic, ("folds", "second_view", "subjects", "takes")),
}


def read_source(request: Request, out: Path) -> Source:
    """Lists a data set's clips. Generated videos go inside `out` unless a source is named."""
    read, takes = READERS[request.dataset]
    for name in OPTIONS:
        if getattr(request, name) and name not in takes:
            others = ", ".join(dataset for dataset, (_, own) in READERS.items() if name in own)
            flag = argument(name)
            raise UserError(f"{flag} is for {others}, not for {request.dataset}.")
    if request.dataset == "synthetic":
        request = replace(request, source=request.source or out / "videos")
    elif not request.root.exists():
        raise UserError(
            f"There is no {request.root}. Say where the clips are, with {option('--source')}."
        )
    return read(request)
