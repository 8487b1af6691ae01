"""How a user names a command and its options: as flags, or as a make target and its variables."""

import os
import shlex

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
_MODEL = {"DATASET": "--dataset", "EXPORT": "--model"}
# For each target that takes variables, the flag that each one becomes. A bare word is positional.
VARIABLES: dict[str, dict[str, str]] = {
    "train": _TRAINING | {"SEED": "--seed", "FROM": "--start-from"},
    "tables": _TRAINING | {"ROWS": "--rows", "SEEDS": "--seeds", "SEED": "--seeds"},
    "tensorboard": _RUN,
    "evaluate": _RUN | _MODEL | {"RECORDS": "--records", "SOURCE": "--source", "OUT": "--out"},
    "compare": {"RUNS": "RUN"},
    "export": _RUN | {"FOLD": "--fold", "DEVICE": "--device", "OUT": "--out", "EXPORT": "--out"},
    "predict": _MODEL | {"VIDEO": "VIDEO", "OUT": "--out"},
    "watch": _MODEL | {"VIDEO": "SOURCE"},
    "overlay": _MODEL | {"VIDEO": "VIDEO", "OUT": "--out"},
    "tfrecords": _SOURCE | {"RECORDS": "--out", "OUT": "--out"},
    "mask-frames": _SOURCE | {"OUT": "--out"},
    "inspect": {"DATASET": "--dataset", "RECORDS": "records"},
    "demo": {"DEVICE": "--device"},
    "check-gpu": {"DEVICE": "--device", "GIN": "--gin_param"},
}
_PREPARING = {"tfrecords": "build", "mask-frames": "frames", "inspect": "inspect"}


def target() -> str | None:
    """The make target that started this process, if one did."""
    name = os.environ.get("DRM_TARGET")
    return name if name in VARIABLES else None


def command(name: str) -> str:
    """A target, or else the command that it calls."""
    if target():
        return f"`make {name}`"
    return f"`drm-prep {_PREPARING[name]}`" if name in _PREPARING else f"`drm {name}`"


def option(flag: str, value: object = None) -> str:
    """A flag, or under make what stands for it: its variable, or else FLAGS."""
    if made := None if is_in_flags(flag) else target():
        for variables in (VARIABLES[made], *VARIABLES.values()):
            if names := [name for name in variables if variables[name] == flag]:
                name = next(filter(os.environ.get, names), names[0])
                return f"{name}={'' if value is None else _quoted(str(value))}"
    return plain_flag(flag, *([] if value is None else [str(value)]))


def plain_flag(flag: str, *values: str) -> str:
    """A flag that no variable stands for."""
    words = " ".join([flag, *map(_quoted, values)])
    return f"FLAGS={_quoted(words)}" if target() and not is_in_flags(flag) else words


def is_in_flags(flag: str) -> bool:
    return flag in (word.partition("=")[0] for word in os.environ.get("FLAGS", "").split())


def _quoted(text: str) -> str:
    """For a shell, and as people would type it."""
    return f'"{text}"' if "'" in text and not set(text) & set('"$`\\!') else shlex.quote(text)
