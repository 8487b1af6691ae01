"""Clips from the rows of a user's list, or whole recordings if the rest is background."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from data_prep.clips import Clip, Footage, Plan, Problem, Request, Source, cut_id, whole_recordings
from data_prep.sources.annotations.codings import BadAnnotations
from data_prep.sources.annotations.elan import linked_media
from data_prep.sources.annotations.video_links import VideoFinder
from data_prep.sources.points import how_to_read_points
from data_prep.sources.recordings import as_recordings, background_class
from data_prep.sources.spelling import bare_label, read_as_text, side_named, tidy, unify_spelling
from data_prep.sources.tables.cells import ExactNumber, Table
from data_prep.sources.tables.columns import CLOCK, NUMBER, TIMES, Column, read_columns, seconds_in
from data_prep.sources.tables.meanings import Meanings, with_points_as_spans
from data_prep.sources.tables.raters import RatedRow, choose_rows
from data_prep.sources.tables.time_units import FrameClock, check_unit
from data_prep.sources.tiers import lay_out
from data_prep.sources.video_files import recording_names, without_video_suffix
from data_prep.splits import folds
from drm_tf import files
from drm_tf.data import intervals
from drm_tf.data.intervals import Interval
from drm_tf.data.video import Span, VideoError
from drm_tf.errors import UserError
from drm_tf.progress import say
from drm_tf.usage import bare_flag

VIEWS = ("path", "second_view")
MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
# With both marks, or with spaces, there is no doubt which is which.
GROUPED = re.compile(r"\d{1,3}((,\d{3})+\.\d+|(\.\d{3})+,\d+|([ '\u2019]\d{3})+([.,]\d+)?)")


def read_rows(request: Request, only_spans: bool = False) -> Source:
    """With `only_spans`, the rows come back as clips that keep their tiers, to be listed."""
    table, columns = read_columns(request)
    _check_flags(columns, request)
    reader = _RowReader(table, columns, request)
    meanings, wanted = reader.meanings()
    if "rater" in columns:
        wanted = choose_rows({number: reader.rated(number) for number in wanted}, request)
    rows, problems = reader.clips(wanted)
    numbers = {row.origin: number for number, row in rows.items()}
    is_whole = request.background or (request.coded and request.background is None)
    clips, tier_names = meanings.acts(rows.values(), are_clips=not (is_whole or only_spans))
    coded = meanings.coded(rows.values(), tier_names) if is_whole else {}
    if is_whole:
        clips = _in_coded_time(clips, list(rows.values()), coded, request)
    clips, layout = unify_spelling(clips, "subject" in columns, request.verbose), None
    if is_whole or (only_spans and "tier" in columns):
        idle = background_class((clip.label for clip in clips), request, whole=True)
        clips, layout = lay_out(clips, idle, request)
        if only_spans:
            clips = [replace(c, tier=layout.tier_of(c.tier, c.label)) for c in clips]

    by_id: dict[str, Clip] = {}
    repeats = set()
    for clip in clips:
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
    if only_spans or not layout:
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
    return as_recordings(source, request, series, coded, layout)


class RowsByRater:
    """A list's rows with each rater's apart. It passes over flags that need a column it lacks.

    Attributes:
        problems: Of the raters who have been read so far.
        doubted: The videos of those rows, in which the background isn't known.
    """

    def __init__(self, request: Request) -> None:
        table, columns = read_columns(request)
        self.has_tiers, self.has_subjects = "tier" in columns, "subject" in columns
        if not self.has_tiers:
            request = replace(request, tier=(), class_from=None)
        self._reader = _RowReader(table, columns, request)
        self.problems: list[Problem] = []
        self.doubted: set[Path] = set()

    def each_rater(self) -> Iterator[tuple[str, list[Clip], dict[Path, dict[str, list[Interval]]]]]:
        """Her name, her rows that give a class, and each tier's time that no mark rules out."""
        meanings, wanted = self._reader.meanings()
        spellings: dict[str, str] = {}
        by_rater = defaultdict(list)
        for number in wanted:
            rater = tidy(self._reader.cells(number).get("rater", ""))
            by_rater[spellings.setdefault(bare_label(rater), rater)].append(number)
        for rater, numbers in by_rater.items():
            rows, problems = self._reader.clips(numbers)
            self.problems += problems.values()
            self.doubted |= set(map(self._reader.path, problems))
            acts, tier_names = meanings.acts(rows.values(), are_clips=False)
            paths = {row.view.name: row.view.path for row in rows.values()}
            coded = meanings.coded(rows.values(), tier_names)
            yield rater, acts, {paths[name]: own for name, own in coded.items()}


def _in_coded_time(
    acts: Sequence[Clip],
    rows: Sequence[Clip],
    coded: Mapping[str, Mapping[str, list[Interval]]],
    request: Request,
) -> list[Clip]:
    """A video in whose coded time nothing happens gets one row, of background."""
    kept = [
        clip
        for clip in acts
        if intervals.parts_in(
            (clip.view.span.start, clip.view.span.end), coded[clip.view.name][clip.tier]
        )
    ]
    if len(kept) < len(acts):
        say(f"Left out {len(acts) - len(kept)} row(s) in time that isn't coded")
    active = {clip.view.name for clip in kept}
    quiet = {row.view.name: row for row in rows if any(coded[row.view.name].values())}
    if not (names := sorted(quiet.keys() - active)):
        return kept
    idle = str(background_class((clip.label for clip in acts), request, whole=True))
    for row in map(quiet.__getitem__, names):
        own, *second = (replace(view, span=Span()) for view in row.views)
        kept.append(Clip(cut_id(own), idle, row.group, row.origin, own, *second))
    return kept


class _RowReader:
    """Makes a clip of the row with a given number, or raises `ValueError` with the cause."""

    def __init__(self, table: Table, columns: Mapping[str, Column], request: Request) -> None:
        self._table, self._columns, self._request = table, columns, request
        self._folder = request.root.parent.resolve()
        self._finder = VideoFinder(self._folder)
        self._locate, self._clock = cache(self._located), cache(FrameClock.of)
        self._views = [role for role in VIEWS if role in columns]
        self._names = recording_names(
            self._relative(number, role) for number in table.rows for role in self._views
        )
        self._recordings = whole_recordings(self._names.values())
        # The marks that unambiguous times use, or else the one that the file's kind implies.
        times = [time for role in TIMES if role in columns for time in columns[role].values]
        self.has_plain_numbers = all(re.fullmatch(r"\d*([.,]0+)?", time) for time in times)
        self.has_plain_numbers &= all(columns[role].unit == 1 for role in TIMES if role in columns)
        clear = "".join(_ungrouped(time) for time in times if not MAYBE_THOUSANDS.fullmatch(time))
        self._decimal_marks = set(clear) & {".", ","} or {table.decimal_mark}

    def meanings(self) -> tuple[Meanings, list[int]]:
        """What the flags choose, and the numbers of the rows that are read then."""
        named = {number: self.names(number) for number in self._table.rows}
        labels, tiers = ([each[n] for each in named.values()] for n in (0, 1))
        meanings = Meanings.of(labels, tiers, self._request)
        return meanings, [number for number, names in named.items() if meanings.is_read(*names)]

    def clips(self, numbers: Sequence[int]) -> tuple[dict[int, Clip], dict[int, Problem]]:
        rows, problems = {}, {}
        for number in numbers:
            try:
                rows[number] = self.clip(number)
            except ValueError as error:
                problems[number] = Problem(self.origin(number), str(error))
        if not self._request.time_unit and self.has_plain_numbers:
            check_unit([row.view for row in rows.values()], self._request)
        return with_points_as_spans(rows, self._request), problems

    def cells(self, number: int) -> dict[str, str]:
        row = self._table.rows[number]
        return {role: row[column.place] for role, column in self._columns.items()}

    def names(self, number: int) -> tuple[str, str]:
        """Its label and its tier."""
        cells = self.cells(number)
        return read_as_text(tidy(cells["label"])), read_as_text(tidy(cells.get("tier", "")))

    def clip(self, number: int) -> Clip:
        cells = self.cells(number)
        if overflow := " ".join(self._table.rows[number][len(self._table.header) :]).strip():
            raise ValueError(
                f"{overflow!r} lies past the last column. Put quotes around any cell that holds "
                "the delimiter."
            )
        for role, text in cells.items():
            if not text and role not in (*TIMES, "rater", "tier"):
                raise ValueError(f"Its {role} is empty. Fill it in.")
        for role, check in (("fold", _fold), ("split", _side)):
            if role in cells:
                check(cells[role])
        if self._request.class_from == "tier" and not cells["tier"]:
            raise ValueError("Its tier is empty. Fill it in.")
        for role in self._views:
            if doubt := self._locate(cells[role])[1]:
                raise ValueError(doubt)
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
        (label, tier), coder = self.names(number), bare_label(cells.get("rater", ""))
        origin = self.origin(number)
        return Clip(cut_id(views[0]), label, group, origin, *views, tier=tier, coder=coder)

    def rated(self, number: int) -> RatedRow:
        cells = self.cells(number)
        try:
            when: object = self._span(cells)
        except ValueError:
            when = number  # It is a problem only if its rater is chosen.
        says = bare_label(cells["label"]), bare_label(cells.get("tier", "")), when
        return RatedRow(self._relative(number), tidy(cells["rater"]), says)

    def origin(self, number: int) -> str:
        name = self._relative(number) if self.cells(number)["path"] else "no path"
        return f"row {number} ({name})"

    def path(self, number: int, role: str = "path") -> Path:
        return self._locate(self.cells(number)[role])[0]

    def _located(self, cell: str) -> tuple[Path, str]:
        """The video that a cell names, also by its stem or its `.eaf`, and any doubt about it."""
        path = Path(os.path.normpath(self._folder / cell.replace("\\", "/")))
        stem = re.sub(r"(?i)\.eaf$", "", cell)
        is_there = os.path.exists(path)  # noqa: PTH110 (A cell may be too long to be a path.)
        if stem == cell and (is_there or not cell or without_video_suffix(cell) != cell):
            return path, ""
        try:
            media = linked_media(path) if is_there else []
            if any(medium.origin for medium in media) or len(media) > 1:
                return path, f"{path.name} has several videos or an offset. Train on that file."
            found = self._finder.find(media[0].links, path.parent) if media else None
            return found or self._finder.find([stem], self._folder) or path, ""
        except BadAnnotations as error:
            return path, str(error).partition(". Put the right")[0] + ". Give the video's own path."

    def _relative(self, number: int, role: str = "path") -> str:
        return files.relative(self.path(number, role), self._folder)

    def _span(self, cells: Mapping[str, str]) -> Span:
        closing = "duration" if "duration" in cells else "end"
        given = [role for role in ("start", closing) if cells.get(role)]
        if not given and "start" in cells and closing not in cells:
            raise ValueError("Its time is empty. Fill it in.")
        if not given:
            return Span()
        if len(given) == 1 and not (given == ["start"] and self._request.points):
            raise ValueError(
                f"It has only one of start and {closing}. Give both, or neither for all of it."
            )
        start, *rest = (self._time(role, cells[role]) for role in given)
        end = rest[0] if rest and closing == "end" else start + sum(rest)
        if self._request.time_unit == "frames":
            try:
                clock = self._clock(self._locate(cells["path"])[0], self._request.frame_rate)
            except VideoError as error:
                rate = bare_flag("--frame-rate", "R")
                raise ValueError(f"{error.cause} Its frames need the video, or {rate}.") from None
            start, end = clock.seconds(start), clock.seconds(end)
        span = Span(round(start, 6), round(end, 6))
        if span.end < span.start or (span.end == span.start and not self._request.points):
            raise ValueError(
                f"Its end, {span.end:g} s, is not after its start, {span.start:g} s."
                + (f" For point events, {how_to_read_points()}" * (span.end == span.start))
            )
        return span

    def _time(self, role: str, cell: str) -> float:
        text, stated = _ungrouped(cell), self._request.time_unit
        if stated == "frames" and not re.fullmatch(NUMBER, text):
            raise ValueError(f"Its {role} is {text!r}, which is no frame's number.")
        if re.fullmatch(CLOCK, text):
            return seconds_in(text)
        if not (match := re.fullmatch(rf"(?P<number>{NUMBER}) ?(?P<unit>s|sec)?", text)):
            raise ValueError(f"Its {role} is {text!r}. Write seconds (75.5) or mm:ss.s (01:15.5).")
        usual = {None: self._columns[role].unit, "ms": 0.001}.get(stated, 1)
        number, unit = match["number"], 1 if match["unit"] else usual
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
    if (request.tier or request.class_from == "tier") and "tier" not in columns:
        raise UserError(
            f"{bare_flag('--tier' if request.tier else '--class-from')} needs a `tier` column, "
            f"and {request.root} has none. Name yours, as in {bare_flag('--columns', 'tier=who')}."
        )
    if request.class_from == "modifier":
        raise UserError(
            f"In a list, name the class's column, as in {bare_flag('--columns', 'label=modifier')}."
        )
    if request.frame_rate and request.time_unit != "frames":
        raise UserError(
            f"{bare_flag('--frame-rate')} is for times in frames. If {request.root} has those, add "
            f"{bare_flag('--time-unit', 'frames')}."
        )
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
