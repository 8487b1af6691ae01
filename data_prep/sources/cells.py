"""What the cells of a user's CSV mean. A cell that is unclear raises `ValueError`."""

import re
import unicodedata
from collections.abc import Mapping

from data_prep.sources.table import Table
from drm_tf.data.video import Span

SIDES = (
    dict.fromkeys(["train", "training"], "train")
    | dict.fromkeys(["validation", "val", "valid", "dev"], "validation")
    | dict.fromkeys(["test", "testing"], "test")
)
SECONDS = re.compile(r"(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d\d?)?")
CLOCK = re.compile(r"\d+(:[0-5]?\d){1,2}([.,]\d+)?")
MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")


def decimal_marks(table: Table) -> set[str]:
    """The marks that the table's unambiguous times use, or else the one its delimiter implies."""
    times = (row.cells.get(column, "") for row in table.rows for column in ("start", "end"))
    clear = "".join(time for time in times if not MAYBE_THOUSANDS.fullmatch(time))
    return set(clear) & {".", ","} or {"," if table.delimiter == ";" else "."}


def parse_span(cells: Mapping[str, str], marks: set[str]) -> Span:
    start, end = cells.get("start"), cells.get("end")
    if not start and not end:
        return Span()
    if not start or not end:
        raise ValueError("It has only one of start and end. Give both, or neither for all of it.")
    span = Span(_parse_time("start", start, marks), _parse_time("end", end, marks))
    if span.end <= span.start:
        raise ValueError(f"Its end, {span.end:g} s, is not after its start, {span.start:g} s.")
    return span


def parse_fold(text: str) -> int:
    if not (match := re.fullmatch(r"(\d{1,9})([.,]0)?", text)):
        raise ValueError(f"Its fold is {text!r}. Write a whole number.")
    return int(match[1])


def parse_side(text: str) -> str:
    if text.casefold() not in SIDES:
        raise ValueError(f"Its split is {text!r}. Write train, validation or test.")
    return SIDES[text.casefold()]


def _parse_time(column: str, text: str, marks: set[str]) -> float:
    text = unicodedata.normalize("NFKC", text)  # East Asian keyboards type wide digits and marks.
    if not SECONDS.fullmatch(text) and not CLOCK.fullmatch(text):
        raise ValueError(f"Its {column} is {text!r}. Write seconds (75.5) or mm:ss.s (01:15.5).")
    if (match := MAYBE_THOUSANDS.fullmatch(text)) and {match[1]} != marks:
        raise ValueError(
            f"Its {column}, {text!r}, could be a decimal or thousands. Write {text}0 for the "
            f"one, or {text.replace(match[1], '')} for the other."
        )
    parts = reversed(text.replace(",", ".").split(":"))
    return round(sum(float(part) * 60**power for power, part in enumerate(parts)), 6)
