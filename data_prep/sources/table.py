"""Reading a CSV as spreadsheets and people save it, with every cell kept as text."""

import csv
import difflib
import io
import re
import sys
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from data_prep.clips import MAX_CLIPS, check_count
from drm_tf.errors import UserError

COLUMNS = ("path", "label", "start", "end", "subject", "fold", "split", "second_view")
DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 50
MAX_BYTES = 100_000_000
MISSPELLING_LIKENESS = 0.8


@dataclass(frozen=True)
class Row:
    """One row's cells by column. `overflow` holds what lies past the header's last name."""

    number: int
    cells: dict[str, str]
    overflow: str


@dataclass(frozen=True)
class Table:
    columns: tuple[str, ...]
    rows: list[Row]
    delimiter: str


def read_table(path: Path) -> Table:
    """The rows below the header, less empty ones, numbered as a spreadsheet shows them."""
    lines = _read_lines(path)
    title_lines, delimiter, header = _find_header(path, lines)
    places = _place_columns(path, header)
    width = max(place for place, name in enumerate(header, 1) if name.strip())
    # Strict, or a quote that is never closed would swallow the rows after it.
    reader = csv.reader(
        lines[title_lines + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True
    )
    rows: list[Row] = []
    number = title_lines + 1
    try:
        for number, raw in enumerate(reader, title_lines + 2):
            cells = [cell.strip() for cell in raw] + [""] * width
            if any(cells) and raw != header:
                named = {column: cells[place] for column, place in places.items()}
                rows.append(Row(number, named, " ".join(cells[width:]).strip()))
                check_count(len(rows), path)
    except csv.Error as error:
        raise UserError(f"{path}, row {number + 1}: {error}. Check its quotes.") from error
    return Table(tuple(places), rows, delimiter)


def _read_lines(path: Path) -> list[str]:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(
            f"{path} is too large for a list of clips, whose limit is {MAX_BYTES // 10**6} MB and "
            f"{MAX_CLIPS:,} rows. The source is a CSV, or a folder with a folder for each class."
        )
    try:
        return io.StringIO(path.read_text(encoding="utf-8-sig")).readlines()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(
            f'{path}, line {line}: this is not UTF-8 text. Save the list as "CSV UTF-8".'
        ) from error


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The first line that names `path` and `label`, and the delimiter that makes it do so."""
    for index, line in enumerate(islice(lines, MAX_TITLE_LINES)):
        for delimiter in DELIMITERS:
            start = line[: csv.field_size_limit()]
            header = next(csv.reader([start], delimiter=delimiter, skipinitialspace=True))
            if {"path", "label"} <= set(map(_letters, header)):
                return index, delimiter, header
    raise UserError(
        f"{path} has no header row with the columns `path` and `label`, set apart by commas, "
        "semicolons or tabs. docs/your-data.md has an example."
    )


def _place_columns(path: Path, header: list[str]) -> dict[str, int]:
    known = {_letters(column): column for column in COLUMNS}
    names = [_letters(name) for name in header]
    places: dict[str, int] = {}
    for place, name in enumerate(names):
        if name in known:
            if places.setdefault(known[name], place) != place:
                raise UserError(f"{path} has two `{known[name]}` columns. Keep one.")
        elif name:
            title = header[place].strip()
            # Passing over `start time` or `subject_id` would give wrong clips or a leak.
            for letters, column in known.items():
                if letters not in names and _resembles(title, letters):
                    raise UserError(
                        f"{path} has a column {title!r}. If that is `{column}`, name it so. "
                        "If not, give it a name less like that."
                    )
            print(f"Passing over the column {title!r}", file=sys.stderr)
    return places


def _resembles(title: str, letters: str) -> bool:
    """Whether a column's title holds a known name as a word, or is a misspelling of it."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", title)
    likeness = difflib.SequenceMatcher(None, _letters(title), letters).ratio()
    return letters in map(str.lower, words) or likeness > MISSPELLING_LIKENESS


def _letters(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()
