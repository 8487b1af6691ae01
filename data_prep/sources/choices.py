"""Matching a flag's values with the names that a source offers, and listing those names."""

import fnmatch
from collections.abc import Collection, Iterable, Mapping, Sequence

from data_prep.sources.spelling import bare_label
from drm_tf.errors import UserError
from drm_tf.usage import bare_flag

MAX_CHOICES = 60


class UnknownChoice(UserError):
    """A flag's value means none of a source's names."""

    def __init__(self, flag: str, pattern: str, choices: Mapping[str, str]) -> None:
        offer = listing(flag, choices)
        super().__init__(f"{bare_flag(flag)} names {pattern!r}. The choices are:{offer}")
        self.flag, self.pattern = flag, pattern


def matching(patterns: Iterable[str], names: Collection[str]) -> dict[str, list[str]]:
    """The names that each pattern means: itself in any spelling, or else as a wildcard."""
    return {
        pattern: [name for name in names if bare_label(name) == bare_label(pattern)]
        or [name for name in names if fnmatch.fnmatchcase(name.casefold(), pattern.casefold())]
        for pattern in patterns
    }


def choose(flag: str, patterns: Sequence[str], choices: Mapping[str, str]) -> set[str]:
    """The names that a flag's values mean. `choices` has a remark, or nothing, for each name."""
    found = matching(patterns, choices)
    if unknown := [pattern for pattern, names in found.items() if not names]:
        raise UnknownChoice(flag, unknown[0], choices)
    return {name for names in found.values() for name in names}


def listing(flag: str, choices: Mapping[str, str]) -> str:
    lines = [f"{bare_flag(flag, name)}  {remark}".rstrip() for name, remark in choices.items()]
    rest = [f"and {len(lines) - MAX_CHOICES} more"] if len(lines) > MAX_CHOICES else []
    return "".join(f"\n  {line}" for line in lines[:MAX_CHOICES] + rest) or " none"
