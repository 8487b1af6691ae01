"""The Makefile's helper. Each variable becomes a flag or is refused, and none is dropped.

Without arguments it checks the variables, before any goal starts. With a command, it runs that.
"""

import difflib
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence

from drm_tf import usage
from drm_tf.addresses import may_be_address
from drm_tf.errors import UserError
from drm_tf.usage import VARIABLES

KNOWN = list(dict.fromkeys(name for names in VARIABLES.values() for name in names))
# The Makefile's own, and those that make hands on to libraries through the environment.
PASSED_ON = re.compile(
    r"VENV|BIN|PYTHON\w*|PATH|TMPDIR|(CUDA|DRM|HF|KERAS|LD|NVIDIA|OMP|PIP|TF|XDG|XLA)_\w+"
    r"|(?i:\w+_proxy)"
)
WITHOUT_FLAGS = {"help", "install", "demo", "check-gpu", "lint", "test-addons", "test-wheel"}
# These belong to other targets first, so that `make tfrecords train evaluate SOURCE=x` is a job
# from start to end. They count here only if they are typed, and no other goal takes them.
BORROWED = {
    "train": {"SOURCE", "LISTS", "MASKS"},
    "evaluate": {"SOURCE", "EXPORT", "OUT"},
    "export": {"OUT"},
    "predict": {"OUT"},
    "summarize": {"OUT"},
    "tfrecords": {"OUT", "SEED"},
    "mask-frames": {"SEED"},
}
REPEATABLE = ("--gin_file", "--gin_param")


def read_by(target: str, goals: Sequence[str], typed: Sequence[str]) -> list[str]:
    def own(goal: str) -> set[str]:
        return VARIABLES.get(goal, {}).keys() - BORROWED.get(goal, set())

    spare = set(typed).difference(*map(own, goals))
    if target == "evaluate" and "train" in goals:
        spare -= {"SOURCE"}  # Nothing is left to score in what was just trained on.
    return [name for name in VARIABLES.get(target, ()) if name in own(target) | spare]


def check(goals: Sequence[str], typed: Sequence[str]) -> None:
    """Refuses a variable on make's command line that no goal reads.

    One in the environment may be meant for a later command, so it gets a note.
    """
    if any(map(may_be_address, (*goals, *typed))):  # The messages below would repeat it.
        raise UserError("Give an address as a variable, in quotes: make watch VIDEO='rtsp://...'")
    read = [name for goal in goals for name in read_by(goal, goals, typed)]
    read += ["FLAGS"] if set(goals) - WITHOUT_FLAGS else []
    unread = f"`make {' '.join(goals)}` doesn't read"
    for name in dict.fromkeys([*typed, *KNOWN]):
        if name in read or not os.environ.get(name) or PASSED_ON.fullmatch(name):
            continue
        if name not in typed:
            print(f"Note: {unread} {name} from the environment.", file=sys.stderr)
            continue
        offered = list(dict.fromkeys(each for goal in goals for each in VARIABLES.get(goal, ())))
        advice = [f"It reads {', '.join(offered)}."] if offered else []
        if owners := [goal for goal, names in VARIABLES.items() if name in names]:
            advice.append(f"{name}= is for {', '.join(owners)}.")
        elif name != "FLAGS":
            advice.append("A variable for the environment goes before `make`.")
        if near := difflib.get_close_matches(name.upper(), offered, 1, 0.75):
            advice.insert(0, f"Did you mean {near[0]}=?")
        raise UserError(" ".join([f"{unread} {name}=.", *advice]))


def arguments(target: str, names: Sequence[str], flags: Sequence[str]) -> list[str]:
    """These variables as the target's command takes them, around the user's own flags."""
    options: list[str] = []
    positional: list[str] = []
    givers: dict[str, str] = {}
    for name in names:
        flag = VARIABLES[target][name]
        if not (value := os.environ.get(name)):
            continue
        other = givers.get(flag) or (flag if usage.is_in_flags(flag) else None)
        if other == "EXPORT=" and name == "RUN":
            continue  # As in `make export predict RUN=a EXPORT=b`.
        if other and flag not in REPEATABLE:
            raise UserError(f"{name}= and {other} say the same thing. Give only one.")
        givers[flag] = f"{name}="
        # A shell leaves ~ alone after NAME= in an argument.
        values = map(os.path.expanduser, _split(value) if name == "RUNS" else [value])
        if flag.startswith("--"):
            options += [f"{flag}={each}" for each in values]
        else:
            positional += values
    return [*options, *flags, *(["--", *positional] if positional else [])]


def _split(value: str) -> list[str]:
    try:
        return shlex.split(value)
    except ValueError as error:
        raise UserError(f"RUNS= is a list with spaces between its folders: {error}.") from error


@usage.as_command()
def main(words: Sequence[str]) -> None:
    goals, typed = (os.environ[name].split() for name in ("DRM_GOALS", "DRM_TYPED"))
    try:
        if not words:
            return check(goals, typed)
        (program, command, *flags), target = words, os.environ["DRM_TARGET"]
        flags = arguments(target, read_by(target, goals, typed), flags)
        if sys.platform == "win32":  # There, `execv` would return to make at once.
            sys.exit(subprocess.call([program, command, *flags]))
        os.execv(program, [program, command, *flags])
    except UserError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main(sys.argv[1:])
