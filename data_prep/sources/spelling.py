"""Catching a label or a subject that was typed in two ways."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

from data_prep.clips import Clip, Problem


def tidy(name: str) -> str:
    """Drops outer spaces, and joins the accents that macOS stores apart from their letters."""
    return unicodedata.normalize("NFC", name).strip()


def consistently_spelt(clips: Sequence[Clip], subjects: bool) -> tuple[list[Clip], list[Problem]]:
    """Sets aside clips whose label or subject differs from a commoner one in case or spacing."""
    columns = {"label": [clip.label for clip in clips]}
    if subjects:
        columns["subject"] = [clip.group for clip in clips]
    problems, misspelt = [], set()
    for kind, names in columns.items():
        usual: dict[str, str] = {}
        for name, _ in Counter(names).most_common():
            usual.setdefault(_bare(name), name)
        for clip, name in zip(clips, names, strict=True):
            if name != (other := usual[_bare(name)]):
                cause = f"The {kind} {name!r} differs from {other!r} only in case or spacing."
                problems.append(Problem(clip.origin, f"{cause} Spell them alike."))
                misspelt.add(clip.id)
    return [clip for clip in clips if clip.id not in misspelt], problems


def _bare(name: str) -> str:
    # Category Cf is the invisible marks that come along with pasted text.
    letters = unicodedata.normalize("NFKC", name).casefold()
    return "".join(c for c in letters if not c.isspace() and unicodedata.category(c) != "Cf")
