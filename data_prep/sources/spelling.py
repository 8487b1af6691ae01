"""Making one name of a label or a subject that was typed in several ways."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from data_prep.clips import Clip
from data_prep.notices import listed
from drm_tf.progress import say

LETTER = r"[^\W\d_]"
DASHES = r"\-\u2010-\u2014"
# Between digits these matter (`1-2` isn't `12`), and before one a dash may be a minus.
JOINT = re.compile(rf"(?<={LETTER})[ _]+(?=\d)|(?<=[^\W_])[ _{DASHES}]+(?={LETTER})")
# Formulas, and the numbers and dates that don't come back from a spreadsheet as they went in.
NOT_TEXT = re.compile(r"[=+\-@].*|0\d+|\d+([-/:.,eE]\d+)+")
SIDES = {
    "train": "train|training",
    "validation": "validation|validate|valid|val|dev",
    "test": "test|testing",
}


def tidy(name: str) -> str:
    """Drops outer spaces, and joins the accents that macOS stores apart from their letters."""
    return unicodedata.normalize("NFC", name).strip()


def spelled_as_text(label: str) -> str:
    """Puts an apostrophe before a label that a spreadsheet would run, or turn into another."""
    return f"'{label}" if NOT_TEXT.fullmatch(label.lstrip("'")) else label


def read_as_text(cell: str) -> str:
    """Undoes `spelled_as_text`."""
    return cell[1:] if cell.startswith("'") and NOT_TEXT.fullmatch(cell.lstrip("'")) else cell


def side_named(name: str) -> str | None:
    """The side of a split that a cell or a folder names: `train`, `validation` or `test`."""
    patterns = ((side, rf"({words})(set|data|clips|videos)?") for side, words in SIDES.items())
    return next((side for side, words in patterns if re.fullmatch(words, bare_label(name))), None)


def unify_spelling(clips: Sequence[Clip], subjects: bool, verbose: bool) -> list[Clip]:
    """Gives each label, and each subject if the groups are those, its commonest spelling."""
    labels = _commonest("label", (clip.label for clip in clips), bare_label, verbose)
    people = (clip.group for clip in clips if subjects)
    groups = _commonest("subject", people, _bare_subject, verbose)
    return [
        replace(clip, label=labels[clip.label], group=groups.get(clip.group, clip.group))
        for clip in clips
    ]


def bare_label(name: str) -> str:
    """What all spellings of a label share."""
    # Category Cf is the invisible marks that come along with pasted text.
    letters = unicodedata.normalize("NFKC", name).casefold()
    visible = "".join(letter for letter in letters if unicodedata.category(letter) != "Cf")
    return JOINT.sub("", " ".join(visible.split()).removesuffix("."))


def _bare_subject(name: str) -> str:
    """A spreadsheet turns `03` into `3`, or `3.0`, and nobody means two people by those."""
    joined = re.sub(rf"(?<={LETTER})[{DASHES}](?=\d)", "", bare_label(name))
    return re.sub(r"(?<![\d.])0+(?=\d)", "", re.sub(r"^(\d+)\.0$", r"\1", joined))


def _commonest(
    kind: str, names: Iterable[str], bare: Callable[[str], str], verbose: bool
) -> dict[str, str]:
    spellings = defaultdict(list)
    for name, _ in Counter(names).most_common():
        spellings[bare(name)].append(name)
    changes = [
        f"{' and '.join(map(repr, others))} as {usual!r}"
        for usual, *others in spellings.values()
        if others
    ]
    if changes:
        say(f"Reading the {kind} {listed(changes, verbose, '; ')}")
    return {name: each[0] for each in spellings.values() for name in each}
