"""Reading a list as spreadsheets and people save it, with every cell as the text that they see."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import charset_normalizer
import openpyxl

from data_prep.clips import MAX_CLIPS, check_count
from drm_tf.errors import UserError

DELIMITERS = ",;\t|"
# What Excel writes. Left to guess freely, the library reads `crème` as `crčme`.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
MAX_TITLE_LINES = 50
MAX_BYTES = 100_000_000
MAX_SHEET_ROWS = 2**20
SAVE_AGAIN = 'Save it as "CSV UTF-8", or as .xlsx.'

# How well a row would do as the header. With `IS_HEADER` it will do, and with 0 it can't.
Rating = Callable[[Sequence[str]], int]
IS_HEADER = 2


class ExactNumber(str):
    """A spreadsheet's number, in which a point can't be a mark of thousands."""


@dataclass(frozen=True)
class Table:
    """The rows below a header, less empty ones, by the numbers that a spreadsheet shows.

    Attributes:
        rows: Each is as long as the header, or longer if it overflows.
        decimal_mark: The one that the file's kind implies.
        above: The rows before the header.
    """

    header: list[str]
    rows: dict[int, list[str]]
    decimal_mark: str
    above: list[list[str]]

    def column(self, place: int) -> list[str]:
        return [row[place] for row in self.rows.values()]


def read_table(
    path: Path, rate: Rating, title_lines: int = MAX_TITLE_LINES, for_frames: bool = False
) -> Table:
    """Reads a CSV or an `.xlsx`. Its header is the first of its best rated rows near the top.

    Args:
        for_frames: Whether a row is a frame, and so doesn't count toward the limit on clips.
    """
    _check_size(path, path.stat().st_size)
    data = path.read_bytes()
    read = _read_workbook if data[:4] == b"PK\3\4" else _read_csv
    table = read(path, data, rate, title_lines)
    if not for_frames:
        check_count(len(table.rows), path)
    return table


def decode_text(data: bytes) -> str | None:
    """None if it is not text in any of `ENCODINGS`."""
    readings = charset_normalizer.from_bytes(
        data, cp_isolation=ENCODINGS, threshold=100, preemptive_behaviour=False
    )
    # Valid UTF-8 is never an accident, though the library may rate another reading higher.
    decoded = min(readings, key=lambda each: ENCODINGS.index(each.encoding), default=None)
    return None if decoded is None or "\0" in str(decoded) else str(decoded)


def _read_csv(path: Path, data: bytes, rate: Rating, title_lines: int) -> Table:
    if (text := decode_text(data)) is None:
        raise UserError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. {SAVE_AGAIN}")
    lines = io.StringIO(text, newline=None).readlines() or [""]

    def cells(index: int, delimiter: str) -> list[str]:
        start = lines[index][: csv.field_size_limit()]
        return next(csv.reader([start], delimiter=delimiter, skipinitialspace=True))

    index, delimiter = max(
        ((index, mark) for index in range(len(lines))[:title_lines] for mark in DELIMITERS),
        key=lambda choice: (rate(found := cells(*choice)), len(found) > 1),
    )
    # Strict, or a quote that is never closed would swallow the rows after it.
    reader = csv.reader(lines[index + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)

    def rows() -> Iterator[list[str]]:
        yield [cell.strip() for cell in cells(index, delimiter)]
        number = index + 2
        try:
            for row in reader:
                yield [cell.strip() for cell in row]
                number += 1
        except csv.Error as error:
            raise UserError(f"{path}, row {number}: {error}. Check its quotes.") from error

    above = [[cell.strip() for cell in cells(n, delimiter)] for n in range(index)]
    return _table(path, rows(), above, "," if delimiter == ";" else ".")


def _read_workbook(path: Path, data: bytes, rate: Rating, title_lines: int) -> Table:
    try:
        _check_size(path, sum(part.file_size for part in zipfile.ZipFile(path).infolist()))
        with (
            warnings.catch_warnings(action="ignore"),  # About styles and features that it skips.
            closing(
                openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            ) as book,
        ):
            return _read_sheet(path, book, rate, title_lines)
    except UserError:
        raise
    except Exception as error:  # The library passes on whatever its zip and XML readers raise.
        raise UserError(f"{path} can't be read as a workbook ({error}). {SAVE_AGAIN}") from error


def _read_sheet(path: Path, book: Any, rate: Rating, title_lines: int) -> Table:
    """Reads the one visible sheet that has a list."""
    sheets = {}
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible":
            sheet.reset_dimensions()  # Some programs misstate them.
            rows = (list(map(_shown, row)) for row in islice(sheet.iter_rows(), MAX_SHEET_ROWS))
            top = list(islice(rows, title_lines)) or [[]]
            ratings = [(rate(row), sum(map(bool, row)) > 1) for row in top]
            index = ratings.index(max(ratings))
            sheets[sheet.title] = max(ratings), top[:index], chain(top[index:], rows)
    if len(lists := [name for name, found in sheets.items() if found[0][0] == IS_HEADER]) > 1:
        raise UserError(
            f"{path} has a list on each of the sheets {', '.join(map(repr, lists))}. Put them on "
            "one, or hide the sheets that aren't wanted."
        )
    _, above, from_header = max(sheets.values(), key=lambda found: found[0])
    return _table(path, from_header, above, ".")


def _shown(cell: Any) -> str:
    value, style = cell.value, (cell.number_format or "").lower()
    if isinstance(value, datetime.datetime) and value.year <= 1904:  # A time, on the first day.
        value = value.time()
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds(), 6), 60)
        clock = f"{minutes // 60:.0f}:{minutes % 60:02.0f}"
        # Excel takes a typed 1:15 for hours and minutes, but shows it, and saves a CSV, as typed.
        as_typed = "h" in style and "ss" not in style and not seconds
        return clock if as_typed else f"{clock}:{seconds:09.6f}"
    if isinstance(value, int | float) and not isinstance(value, bool):
        digits = len(style) if re.fullmatch("0+", style) else 0
        return ExactNumber(f"{value:.15g}".zfill(digits))
    return "" if value is None else str(value).strip()


def _table(
    path: Path, rows: Iterable[list[str]], above: list[list[str]], decimal_mark: str
) -> Table:
    """`rows` begin with the header."""
    numbered = enumerate(rows, len(above) + 1)
    _, header = next(numbered)
    width = max((place for place, name in enumerate(header, 1) if name), default=0)
    body = {}
    for number, row in numbered:
        if any(row) and row != header:
            body[number] = row + [""] * (width - len(row))
            if len(body) > MAX_SHEET_ROWS:
                raise UserError(f"{path} has over {MAX_SHEET_ROWS:,} rows, the limit. Split it up.")
    return Table(header[:width], body, decimal_mark, above)


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise UserError(
            f"{path} is too large for a list of clips, whose limit is {MAX_BYTES // 10**6} MB and "
            f"{MAX_CLIPS:,} rows. The source is a list, or a folder with a folder for each class."
        )
