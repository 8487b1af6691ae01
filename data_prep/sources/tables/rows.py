"""Clips from the rows of a user's list, or whole recordings if the rest is background."""

import os
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from data_prep.clips import Clip, Footage, Plan, Problem, Request, Source, cut_id, whole_recordings
from data_prep.sources.recordings import as_recordings
from data_prep.sources.spelling import bare_label, read_as_text, side_named, tidy, unify_spelling
from data_prep.sources.tables.cells import ExactNumber, Table
from data_prep.sources.tables.columns import CLOCK, NUMBER, TIMES, Column, read_columns, seconds_in
from data_prep.sources.tables.raters import RatedRow, choose_rows
from data_prep.sources.video_files import recording_names
from data_prep.splits import folds
from drm_tf.data.video import Span
from drm_tf.errors import UserError
from drm_tf.usage import bare_flag

VIEWS = ("path", "second_view")
MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
# With both marks, or with spaces, there is no doubt which is which.
GROUPED = re.compile(r"\d{1,3}((,\d{3})+\.\d+|(\.\d{3})+,\d+|([ '\u2019]\d{3})+([.,]\d+)?)")


def read_rows(request: Request) -> Source:
    table, columns = read_columns(request.root, request.columns, request.verbose)
    _check_flags(columns, request)
    reader = _RowReader(table, columns, request.root.parent)
    clips, numbers, problems = [], {}, {}
    wanted = list(table.rows)
    if "rater" in columns:
        wanted = choose_rows({number: reader.rated(number) for number in wanted}, request)
    for number in wanted:
        try:
            clips.append(reader.clip(number))
            numbers[clips[-1].origin] = number
        except ValueError as error:
            problems[number] = Problem(reader.origin(number), str(error))

    by_id: dict[str, Clip] = {}
    repeats = set()
    for clip in unify_spelling(clips, "subject" in columns, request.verbose):
        if (first := by_id.setdefault(clip.id, clip)) is not clip:
            problems[numbers[clip.origin]] = clip.repeating(first)
            if clip.label != first.label:
                problems[numbers[first.origin]] = first.repeating(clip)
            else:
                repeats.add(numbers[clip.origin])
    usable = [clip for clip in by_id.values() if numbers[clip.origin] not in problems]
    cells = {clip.id: reader.cells(numbers[clip.origin]) for clip in usable}

    plan = _plan(columns, cells, request)
    source = Source(usable, plan, list(problems.values()), subjects_known="subject" in columns)
    if not request.background:
        return source
    # What a bad row covers isn't background, so its whole recording is in doubt.
    unsure = {reader.path(number) for number in problems.keys() - repeats}
    doubts = [
        Problem(name, "It has a bad row, so what is background in it isn't known. Mend the row.")
        for name in dict.fromkeys(clip.view.name for clip in usable if clip.view.path in unsure)
    ]
    sure = [clip for clip in usable if clip.view.path not in unsure]
    series = whole_recordings(sorted({clip.view.name for clip in sure}))
    source = replace(source, clips=sure, problems=[*source.problems, *doubts])
    return as_recordings(source, request, series, parts={})


class _RowReader:
    """Makes a clip of the row with a given number, or raises `ValueError` with the cause."""

    def __init__(self, table: Table, columns: Mapping[str, Column], folder: Path) -> None:
        self._table, self._columns, self._folder = table, columns, folder.resolve()
        self._views = [role for role in VIEWS if role in columns]
        self._names = recording_names(
            self._relative(number, role) for number in table.rows for role in self._views
        )
        self._recordings = whole_recordings(self._names.values())
        # The marks that unambiguous times use, or else the one that the file's kind implies.
        times = (time for role in TIMES if role in columns for time in columns[role].values)
        clear = "".join(_ungrouped(time) for time in times if not MAYBE_THOUSANDS.fullmatch(time))
        self._decimal_marks = set(clear) & {".", ","} or {table.decimal_mark}

    def cells(self, number: int) -> dict[str, str]:
        row = self._table.rows[number]
        return {role: row[column.place] for role, column in self._columns.items()}

    def clip(self, number: int) -> Clip:
        cells = self.cells(number)
        if overflow := " ".join(self._table.rows[number][len(self._table.header) :]).strip():
            raise ValueError(
                f"{overflow!r} lies past the last column. Put quotes around any cell that holds "
                "the delimiter."
            )
        for role, text in cells.items():
            if not text and role not in (*TIMES, "rater"):
                raise ValueError(f"Its {role} is empty. Fill it in.")
        for role, check in (("fold", _fold), ("split", _side)):
            if role in cells:
                check(cells[role])
        span = self._span(cells)
        views = [
            Footage(self.path(number, role), self._names[self._relative(number, role)], span)
            for role in self._views
        ]
        if span != Span() and any(view.path.is_dir() for view in views):
            raise ValueError("A folder of frames has no rate to cut it by. Leave its times empty.")
        # Two wearers' recordings of one meeting are one group, whichever comes first.
        recording = min(self._recordings[view.name] for view in views)
        group = tidy(cells["subject"]) if "subject" in cells else recording
        label = read_as_text(tidy(cells["label"]))
        return Clip(cut_id(views[0]), label, group, self.origin(number), *views)

    def rated(self, number: int) -> RatedRow:
        cells = self.cells(number)
        try:
            when: object = self._span(cells)
        except ValueError:
            when = number  # It is a problem only if its rater is chosen.
        says = bare_label(cells["label"]), when
        return RatedRow(self._relative(number), tidy(cells["rater"]), says)

    def origin(self, number: int) -> str:
        name = self._relative(number) if self.cells(number)["path"] else "no path"
        return f"row {number} ({name})"

    def path(self, number: int, role: str = "path") -> Path:
        return Path(os.path.normpath(self._folder / self.cells(number)[role].replace("\\", "/")))

    def _relative(self, number: int, role: str = "path") -> str:
        return Path(os.path.relpath(self.path(number, role), self._folder)).as_posix()

    def _span(self, cells: Mapping[str, str]) -> Span:
        closing = "duration" if "duration" in cells else "end"
        given = [role for role in ("start", closing) if cells.get(role)]
        if not given:
            return Span()
        if len(given) == 1:
            raise ValueError(
                f"It has only one of start and {closing}. Give both, or neither for all of it."
            )
        start, second = (self._time(role, cells[role]) for role in given)
        span = Span(round(start, 6), round(second if closing == "end" else start + second, 6))
        if span.end <= span.start:
            raise ValueError(f"Its end, {span.end:g} s, is not after its start, {span.start:g} s.")
        return span

    def _time(self, role: str, cell: str) -> float:
        text = _ungrouped(cell)
        if re.fullmatch(CLOCK, text):
            return seconds_in(text)
        if not (match := re.fullmatch(rf"(?P<number>{NUMBER}) ?(?P<unit>s|sec)?", text)):
            raise ValueError(f"Its {role} is {text!r}. Write seconds (75.5) or mm:ss.s (01:15.5).")
        number, unit = match["number"], 1 if match["unit"] else self._columns[role].unit
        mark = MAYBE_THOUSANDS.fullmatch(number)
        if mark and {mark[1]} != self._decimal_marks and not isinstance(cell, ExactNumber):
            raise ValueError(
                f"Its {role}, {text!r}, could be a decimal or thousands. Write {number}0 for the "
                f"one, or {number.replace(mark[1], '')} for the other."
            )
        return seconds_in(number) * unit


def _ungrouped(number: str) -> str:
    # East Asian keyboards type wide digits and marks.
    text = unicodedata.normalize("NFKC", number)
    if match := GROUPED.fullmatch(text):
        return text.replace(match[1][0], "")
    return text


def _fold(text: str) -> int:
    if not (match := re.fullmatch(r"(?i)(?:fold[ _-]?)?(\d{1,9})([.,]0+)?", text)):
        raise ValueError(f"Its fold is {text!r}. Write a whole number.")
    return int(match[1])


def _side(text: str) -> str:
    if not (side := side_named(text)):
        raise ValueError(f"Its split is {text!r}. Write train, validation or test.")
    return side


def _check_flags(columns: Mapping[str, Column], request: Request) -> None:
    fixed = [f"the column {columns[role].title!r}" for role in ("fold", "split") if role in columns]
    fixed += [bare_flag("--folds")] if request.folds else []
    if len(fixed) > 1:
        raise UserError(
            f"{' and '.join(fixed)} each set the folds of {request.root}. Keep one: "
            f"{bare_flag('--columns', 'fold=')} or {bare_flag('--columns', 'split=')} passes over "
            "that column."
        )
    if request.coding and "rater" not in columns:
        raise UserError(
            f"{bare_flag('--coding')} chooses a rater, and {request.root} has no `rater` column. "
            f"Name yours, as in {bare_flag('--columns', 'rater=who')}."
        )
    if request.second_view and "second_view" not in columns:
        raise UserError(
            f"{bare_flag('--second-view')} needs a `second_view` column in {request.root}."
        )


def _plan(
    columns: Mapping[str, Column], cells: Mapping[str, Mapping[str, str]], request: Request
) -> Plan:
    if "fold" in columns:
        return folds.numbered({id_: _fold(row["fold"]) for id_, row in cells.items()})
    if "split" in columns:
        return folds.sided({id_: _side(row["split"]) for id_, row in cells.items()})
    return folds.cross_validation(request.folds, request.seed)
