"""Clips from the rows of a user's CSV."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from data_prep import folds
from data_prep.clips import Clip, Footage, Plan, Problem, Request, Source
from data_prep.sources.cells import decimal_marks, parse_fold, parse_side, parse_span
from data_prep.sources.gaps import BACKGROUND, background_spans
from data_prep.sources.search import recording_names
from data_prep.sources.spelling import consistently_spelt, tidy
from data_prep.sources.table import Row, Table, read_table
from drm_tf.data.description import Fold
from drm_tf.data.video import Span
from drm_tf.errors import UserError

VIEW_COLUMNS = ("path", "second_view")


def read_rows(request: Request) -> Source:
    table = read_table(request.root)
    _check_columns(table, request)
    reader = _RowReader(table, request.root.parent)
    clips: dict[str, Clip] = {}
    cells: dict[str, Mapping[str, str]] = {}
    problems = []
    for row in table.rows:
        try:
            clip = reader.clip(row)
            if clip.id in clips:
                raise ValueError(f"It is the same clip as {clips[clip.id].origin}. Remove one.")
            clips[clip.id], cells[clip.id] = clip, row.cells
        except ValueError as error:
            problems.append(Problem(reader.origin(row), str(error)))

    subjects_known = "subject" in table.columns
    usable, misspelt = consistently_spelt(list(clips.values()), subjects_known)
    problems += misspelt
    if request.background:
        # What a bad row covers isn't background, so its recording gives none.
        bad = {problem.origin for problem in problems}
        unsure = {reader.path(row) for row in table.rows if reader.origin(row) in bad}
        gaps = _background([clip for clip in usable if clip.view.path not in unsure])
        if not gaps and not problems:
            raise UserError(f"--background found no gaps between the cuts in {request.root}.")
        usable += [clip for clip, _ in gaps]
        cells |= {clip.id: cells[neighbour.id] for clip, neighbour in gaps}
    return Source(usable, _plan(table, cells, request), problems, subjects_known=subjects_known)


class _RowReader:
    """Makes a clip of a row, or raises `ValueError` with the cause."""

    def __init__(self, table: Table, folder: Path) -> None:
        self._folder = folder.resolve()
        self._marks = decimal_marks(table)
        self._names = recording_names(
            self._relative(row, column)
            for row in table.rows
            for column in VIEW_COLUMNS
            if column in row.cells
        )

    def clip(self, row: Row) -> Clip:
        cells = row.cells
        if row.overflow:
            raise ValueError(
                f"{row.overflow!r} lies past the last column. Put quotes around any cell that "
                "holds the delimiter."
            )
        for column, text in cells.items():
            if not text and column not in ("start", "end"):
                raise ValueError(f"Its {column} is empty. Fill it in.")
        for column, check in (("fold", parse_fold), ("split", parse_side)):
            if column in cells:
                check(cells[column])
        span = parse_span(cells, self._marks)
        views = [
            Footage(self.path(row, column), self._names[self._relative(row, column)], span)
            for column in VIEW_COLUMNS
            if column in cells
        ]
        if span != Span() and any(view.path.is_dir() for view in views):
            raise ValueError("A folder of frames has no rate to cut it by. Leave its times empty.")
        # Two wearers' recordings of one meeting are one group, whichever comes first.
        group = tidy(cells["subject"]) if "subject" in cells else min(view.name for view in views)
        return Clip(_id(views[0]), tidy(cells["label"]), group, self.origin(row), *views)

    def origin(self, row: Row) -> str:
        return f"row {row.number} ({self._relative(row) if row.cells['path'] else 'no path'})"

    def path(self, row: Row, column: str = "path") -> Path:
        return Path(os.path.normpath(self._folder / row.cells[column].replace("\\", "/")))

    def _relative(self, row: Row, column: str = "path") -> str:
        return Path(os.path.relpath(self.path(row, column), self._folder)).as_posix()


def _check_columns(table: Table, request: Request) -> None:
    fixed = [f"the `{column}` column" for column in ("fold", "split") if column in table.columns]
    fixed += ["--folds"] if request.folds else []
    if len(fixed) > 1:
        raise UserError(f"{' and '.join(fixed)} each set the folds of {request.root}. Keep one.")
    if ("start" in table.columns) != ("end" in table.columns):
        raise UserError(f"{request.root} has only one of the columns `start` and `end`. Give both.")
    if request.second_view and "second_view" not in table.columns:
        raise UserError(f"--second-view needs a `second_view` column in {request.root}.")


def _id(view: Footage) -> str:
    span = view.span
    return view.name if span == Span() else f"{view.name}@{span.start:.10g}-{span.end:.10g}"


def _background(clips: Sequence[Clip]) -> list[tuple[Clip, Clip]]:
    """Each background clip, with the labelled cut whose subject and fold it takes."""
    label = next((clip.label for clip in clips if clip.label.casefold() == BACKGROUND), BACKGROUND)
    gaps = []
    for span, neighbour in background_spans(clips):
        views = [replace(view, span=span) for view in neighbour.views]
        origin = f"the gap at {span.start:g} s beside {neighbour.origin}"
        gaps.append((Clip(_id(views[0]), label, neighbour.group, origin, *views), neighbour))
    return gaps


def _plan(table: Table, cells: Mapping[str, Mapping[str, str]], request: Request) -> Plan:
    if "fold" in table.columns:
        return folds.numbered({id_: parse_fold(row["fold"]) for id_, row in cells.items()})
    if "split" in table.columns:
        train, validation, test = (
            tuple(id_ for id_, row in cells.items() if parse_side(row["split"]) == side)
            for side in ("train", "validation", "test")
        )
        return folds.listed([Fold(train, validation, test)])
    return folds.cross_validation(request.folds, request.seed)
