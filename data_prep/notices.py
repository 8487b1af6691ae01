"""Many notices of one kind, as one that has their count and a way to list them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from drm_tf.usage import option
from drm_tf.wording import MAX_NAMED, some

MAX_ALIKE = 4
QUOTED = re.compile(r"(?<!\w)(['\"]).*?\1")
PLAIN_WORD = re.compile(r"(?<!\S)[a-z]+(?=[.,]?(?:\s|$))")


def listed(names: Sequence[str], verbose: bool, separator: str = ", ") -> str:
    if verbose or len(names) <= MAX_NAMED:
        return separator.join(names)
    return f"{some(names, separator)} ({option('--verbose')} lists them all)"


def folded(notices: Iterable[object], verbose: bool) -> list[str]:
    """Notices of the form `origin: text`, where the first of many alike stands for them all."""
    texts = list(map(str, notices))
    kinds = defaultdict(list)
    for text in texts:
        kinds[_kind(text)].append(text)
    lines = []
    for text in texts:
        alike = kinds[_kind(text)]
        if verbose or len(alike) <= MAX_ALIKE:
            lines.append(text)
        elif text is alike[0]:
            origins = some([other.partition(": ")[0] for other in alike[1:]])
            lines.append(
                f"{text}\n  There are {len(alike)} like this, and {option('--verbose')} lists "
                f"them. The others are {origins}."
            )
    return lines


def _kind(notice: str) -> tuple[str, ...]:
    """The words of its first line, less its origin, names and numbers."""
    text = notice.partition("\n")[0].partition(": ")[2]
    return tuple(PLAIN_WORD.findall(QUOTED.sub("", text)))
