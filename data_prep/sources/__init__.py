"""One reader for each kind of data set. All of them give a `Source`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from data_prep.clips import ANNOTATION_OPTIONS, Request, Source
from data_prep.sources import benchmarks, custom, synthetic
from drm_tf.errors import UserError

READERS: dict[str, Callable[[Request], Source]] = {
    "pev": benchmarks.read_pev,
    "nus": benchmarks.read_nus,
    "nus_hh": benchmarks.read_nus,
    "jpl": benchmarks.read_jpl,
    "ut": benchmarks.read_ut,
    "custom": custom.read_custom,
    "synthetic": synthetic.read_synthetic,
}
APPLIES_TO = {
    "lists": ("pev", "nus", "nus_hh", "jpl"),
    "second_view": ("pev", "synthetic", "custom"),
    "background": ("custom",),
    **dict.fromkeys(("background_class", "columns", *ANNOTATION_OPTIONS), ("custom",)),
    "folds": ("nus", "nus_hh", "jpl", "custom", "synthetic"),
    "subjects": ("synthetic",),
    "takes": ("synthetic",),
}


def read_source(request: Request, out: Path) -> Source:
    """Lists a data set's clips. Generated videos go inside `out` unless a source is named."""
    for option, datasets in APPLIES_TO.items():
        if getattr(request, option) and request.dataset not in datasets:
            flag = option.replace("_", "-")
            raise UserError(f"--{flag} is for {', '.join(datasets)}, not for {request.dataset}.")
    if request.dataset == "synthetic":
        request = replace(request, source=request.source or out / "videos")
    elif not request.root.exists():
        raise UserError(f"There is no {request.root}. Say where the clips are, with SOURCE=.")
    return READERS[request.dataset](request)
