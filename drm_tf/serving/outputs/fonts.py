"""Finding installed fonts for names in any script."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import matplotlib
from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

# It comes with Matplotlib, and has Latin, Greek, Cyrillic, Arabic and Hebrew.
USUAL = str(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"))


def legible(name: str) -> str:
    """On one line. A letter that no font has becomes its code, so that names still differ."""
    letters = " ".join(name.split())
    return "".join(each if font_with(each) else f"[{ord(each):04X}]" for each in letters)


@cache
def font_with(letters: str) -> str | None:
    """The path of a font that has all these letters."""
    codes = set(map(ord, letters))
    if _has(USUAL, codes):
        return USUAL
    return next((path for path in _installed() if _has(path, codes)), None)


def families_for(text: str) -> list[str]:
    """Matplotlib's names for fonts that have these letters between them, the usual one first."""
    paths = dict.fromkeys([USUAL, *filter(None, map(font_with, sorted(set(text))))])
    return list(map(_register, paths))


@cache
def _register(path: str) -> str:
    # Matplotlib's own list is as old as its first run.
    font_manager.fontManager.addfont(path)
    return FT2Font(path).family_name


@cache
def _installed() -> list[str]:
    """Plain sans-serif faces first."""
    return sorted(
        font_manager.findSystemFonts(),
        key=lambda path: ("Sans" not in path, "Regular" not in path, len(path), path),
    )


def _has(path: str, codes: set[int]) -> bool:
    with suppress(OSError, RuntimeError):
        font = FT2Font(path)
        return font.scalable and all(map(font.get_char_index, codes))
    return False
