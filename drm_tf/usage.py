"""How a user names a command and its options: as flags, under make, or from Python."""

import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_SOURCE = {
    "DATASET": "--dataset",
    "SOURCE": "--source",
    "LISTS": "--lists",
    "SEED": "--seed",
    "MASKS": "--masks",
}
_RUN = {"DATASET": "--dataset", "RUN": "--run"}
_TRAINING = _RUN | {
    "RECORDS": "--records",
    "FOLD": "--fold",
    "PRESET": "--preset",
    "GIN_FILE": "--gin_file",
    "GIN": "--gin_param",
    "DEVICE": "--device",
    "CACHE": "--cache",
}
_MODEL = {"DATASET": "--dataset", "EXPORT": "--model", "RUN": "--model"}
_CACHE = {"CACHE": "--cache"}
# For each target that takes variables, the flag that each one becomes. A bare word is positional.
VARIABLES: dict[str, dict[str, str]] = {
    "train": _TRAINING | _SOURCE | {"FROM": "--start-from"},
    "teach": _CACHE | {"SOURCE": "FOLDER", "RUN": "--run", "OUT": "--out", "GIN": "--gin_param"},
    "tables": _TRAINING | {"ROWS": "--rows", "SEEDS": "--seeds", "SEED": "--seeds"},
    "tensorboard": _RUN,
    "evaluate": _MODEL
    | _RUN
    | _CACHE
    | {"RECORDS": "--records", "SOURCE": "--source", "OUT": "--out"},
    "compare": {"RUNS": "RUN"},
    "export": _RUN | {"FOLD": "--fold", "DEVICE": "--device", "OUT": "--out", "EXPORT": "--out"},
    "predict": _MODEL | _CACHE | {"VIDEO": "VIDEO", "OUT": "--out"},
    "agree": {"FIRST": "FIRST", "SECOND": "SECOND"},
    "summarize": {"TIMELINES": "TIMELINES", "SOURCE": "SOURCE", "OUT": "--out"},
    "watch": _MODEL | {"VIDEO": "SOURCE"},
    "overlay": _MODEL | {"VIDEO": "VIDEO", "OUT": "--out"},
    "tfrecords": _SOURCE | {"RECORDS": "--out", "OUT": "--out"},
    "mask-frames": _SOURCE | {"OUT": "--out"},
    "inspect": {"DATASET": "--dataset", "RECORDS": "records"},
    "demo": {"DEVICE": "--device"},
    "check-gpu": {"DEVICE": "--device", "GIN": "--gin_param"},
}
_PREPARING = {"tfrecords": "build", "mask-frames": "frames", "inspect": "inspect"}


_FUNCTIONS = {"tfrecords": "prepare", "train": "train", "evaluate": "evaluate", "export": "export"}
# What a flag without a value is in Python, where that isn't its own name.
_ARGUMENTS = {
    "--background": "background=True",
    "--no-background": "background=False",
    "--label-unfamiliar": "label_unfamiliar=True",
    "--merge-tiers": "merge_tiers=True",
    "--second-view": "second_view=True",
    "--show-frames": "show_frames=True",
    "--skip-bad": "skip_bad=True",
    "--timeline": "`Recognizer.timeline`",
    "--verbose": "verbose=True",
}
_is_command = False


@contextmanager
def as_command(is_command: bool = True) -> Iterator[None]:
    """Meanwhile, messages name commands and flags, and not functions and arguments."""
    global _is_command
    before, _is_command = _is_command, is_command
    try:
        yield
    finally:
        _is_command = before


def target() -> str | None:
    """The make target that started this process, if one did."""
    name = os.environ.get("DRM_TARGET")
    return name if _is_command and name in VARIABLES else None


def command(name: str) -> str:
    """A target, or else the command that it calls."""
    if target():
        return f"`make {name}`"
    if not _is_command and name in _FUNCTIONS:
        return f"`drm_tf.{_FUNCTIONS[name]}`"
    return f"`drm-prep {_PREPARING[name]}`" if name in _PREPARING else f"`drm {name}`"


def option(flag: str, value: object = None) -> str:
    """A flag, or under make what stands for it: its variable, or else FLAGS."""
    if made := None if is_in_flags(flag) else target():
        for variables in (VARIABLES[made], *VARIABLES.values()):
            if names := [name for name in variables if variables[name] == flag]:
                name = next(filter(os.environ.get, names), names[0])
                return f"{name}={'' if value is None else quoted(str(value))}"
    return plain_flag(flag, *([] if value is None else [str(value)]))


def argument(name: str) -> str:
    """As `option`, from the name that it has in Python."""
    return option(f"--{name.replace('_', '-')}")


def plain_flag(flag: str, *values: str) -> str:
    """A flag that no variable stands for."""
    words = bare_flag(flag, *values)
    return f"FLAGS={quoted(words)}" if target() and not is_in_flags(flag) else words


def bare_flag(flag: str, *values: str) -> str:
    """A flag as it stands in FLAGS or on the command line, or else as a Python argument."""
    if _is_command:
        return " ".join([flag, *map(quoted, values)])
    name = flag.removeprefix("--").replace("-", "_")
    if not values:
        return _ARGUMENTS.get(flag, f"`{name}`")
    if len(values) > 1:
        return f"{name}={[values]!r}"
    return f"{name}={values[0] if values[0].isdecimal() else repr(values[0])}"


def is_in_flags(flag: str) -> bool:
    return flag in (word.partition("=")[0] for word in os.environ.get("FLAGS", "").split())


def quoted(text: str) -> str:
    """For a shell, and as people would type it."""
    if sys.platform == "win32":  # Its shell knows only double quotes.
        return subprocess.list2cmdline([text])
    return f'"{text}"' if "'" in text and not set(text) & set('"$`\\!') else shlex.quote(text)
