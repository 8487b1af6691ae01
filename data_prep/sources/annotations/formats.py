"""Telling which tool wrote a file, and opening it within the limits on size and nesting."""

import gzip
import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from data_prep.clips import ANNOTATION_OPTIONS, LIST_OPTIONS, Request
from data_prep.sources.annotations.boris import read_boris_project, video_lengths
from data_prep.sources.annotations.boris_exports import read_boris_export
from data_prep.sources.annotations.codings import MAX_DEPTH, BadAnnotations, Coding, Reading
from data_prep.sources.annotations.elan import read_elan
from data_prep.sources.annotations.elan_exports import read_elan_export
from data_prep.sources.annotations.frame_tables import may_be_frame_table, read_frame_table
from data_prep.sources.annotations.label_studio import read_label_studio
from data_prep.sources.annotations.via import read_via
from data_prep.sources.annotations.video_links import link_path
from data_prep.sources.tables.cells import SAVE_AGAIN, decode_text
from data_prep.sources.video_files import subfolders
from drm_tf import files
from drm_tf.data import guesses
from drm_tf.data.video.folders import visible
from drm_tf.errors import UserError
from drm_tf.usage import bare_flag

KINDS = (
    "an ELAN file or export, a BORIS project or export, a VIA 3 project, a Label Studio timeline "
    "export, or a table with a row for each frame"
)
MAX_BYTES = 50_000_000
HEAD_BYTES = 200_000
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
PROJECT_SUFFIXES = (".boris", ".boris.gz")
JSON_READERS = {
    b'"behaviors_conf"': read_boris_project,
    b'"fid_list"': read_via,
    b'"timelinelabels"': read_label_studio,
}
# These come early in a tool's file, so one that was cut short may have nothing else.
JSON_OPENINGS = (b'"project_format_version"', b'"data_format_version"', b'"completed_by"')
BORIS_COLUMN = re.compile(
    rb"(?i)behaviou?r[ _.]?type|media[ _.]?file[ _.]?path|observation[ _.]?id"
)
ELAN_COLUMN = re.compile(rb"(?i)begin[ _.]time[ _.-]+(msec|ss.msec|hh.mm|pal|ntsc|smpte)")


def candidates(folder: Path, closed: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The files under a folder that may be annotations, by their names."""
    closed |= {folder.resolve()}  # A link may lead back up.
    suffixes = (".eaf", ".json", *PROJECT_SUFFIXES, *TABLE_SUFFIXES)
    for path in visible(folder):
        # Excel keeps a lock file beside a workbook that is open.
        if path.name.lower().endswith(suffixes) and path.is_file() and path.name[:2] != "~$":
            yield path
    for child in subfolders(folder, closed):
        yield from candidates(child, closed)
    # A timeline can be corrected where it was written.
    for mark in folder.glob(f"*/{files.MARKER}-timeline"):
        yield from (path for path in visible(mark.parent) if path.suffix == ".eaf")


def timelines_beside(file: Path) -> Iterator[Path]:
    """The `.eaf` files in its folder that a model of ours wrote."""
    for path in visible(file.parent):
        with suppress(OSError, BadAnnotations):
            is_other_eaf = path.suffix.lower() == ".eaf" and path.name != file.name
            if is_other_eaf and guesses.PROPERTY.encode() in _contents(path):
                yield path


def check_without_annotations(request: Request) -> None:
    """Refuses what makes sense only for annotation files, in a source that has none."""
    if request.time_unit and request.root.is_dir():
        raise UserError(f"{bare_flag('--time-unit')} is for a list. Name the list's own file.")
    for name in ANNOTATION_OPTIONS:
        if getattr(request, name) and (name not in LIST_OPTIONS or request.root.is_dir()):
            raise UserError(
                f"{bare_flag('--' + name.replace('_', '-'))} is for annotation files, and "
                f"{request.root} holds none. They are {KINDS}."
            )
    if request.root.suffix.lower() == ".json" and request.root.is_file():
        raise UserError(f"{request.root} is not {KINDS}. docs/your-data.md has the formats.")


def read_codings(reading: Reading, is_source: bool) -> list[Coding] | None:
    """A file's codings, or None if no annotation tool wrote it.

    Args:
        is_source: Whether the user named it. Others may be any program's, however they look.
    """
    path, name = reading.path, reading.path.name.lower()
    if name.endswith(".eaf"):
        return read_elan(_contents(path), reading)
    if name.endswith(PROJECT_SUFFIXES):
        return read_boris_project(_parse_json(_contents(path)), reading)
    if name.endswith(TABLE_SUFFIXES):
        head = _head(path)
        if is_source and not head:
            raise UserError(f"{path} is empty or damaged, with no header row. Save it again.")
        if is_source and head.startswith(b"PK\3\4") and not zipfile.is_zipfile(path):
            raise UserError(f"{path} is damaged, and can't be read as a workbook. {SAVE_AGAIN}")
        if BORIS_COLUMN.search(head):
            return read_boris_export(reading)
        if ELAN_COLUMN.search(head):
            return read_elan_export(reading, is_source)
        # A workbook's rows can't be seen without opening it.
        if may_be_frame_table(head) or (is_source and name.endswith(".xlsx")):
            return read_frame_table(reading, is_source)
    if name.endswith(".json"):
        with path.open("rb") as file:
            letters = file.read(MAX_BYTES).replace(b"\0", b"")
        for mark, read in JSON_READERS.items():
            if mark in letters:
                return read(_parse_json(_contents(path)), reading)
        if is_source or any(mark in letters for mark in JSON_OPENINGS):
            _parse_json(_contents(path))
    return None


def lengths_in_projects(folder: Path) -> dict[str, float]:
    """By file name, the video lengths on which the BORIS projects in a folder agree."""
    found: dict[str, set[float]] = {}
    for path in visible(folder):
        if path.name.lower().endswith(PROJECT_SUFFIXES):
            with suppress(BadAnnotations):
                for link, length in video_lengths(_parse_json(_contents(path))).items():
                    found.setdefault(link_path(link).name, set()).add(length)
    return {name: min(lengths) for name, lengths in found.items() if len(lengths) == 1}


def _contents(path: Path) -> bytes:
    with path.open("rb") as file:
        try:
            is_packed = file.peek(2)[:2] == b"\x1f\x8b"
            data = (gzip.GzipFile(fileobj=file) if is_packed else file).read(MAX_BYTES + 1)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise BadAnnotations(f"It can't be unpacked ({error}). Copy it again.") from None
    if len(data) > MAX_BYTES:
        raise BadAnnotations(f"It is over the limit of {MAX_BYTES // 10**6} MB. Save it in parts.")
    return data


def _head(path: Path) -> bytes:
    """Enough of a table to see its column names, in any encoding."""
    if path.suffix.lower() == ".xlsx":
        # The reader of lists says what is wrong with a damaged one.
        with suppress(Exception), zipfile.ZipFile(path) as book:
            parts = {"xl/sharedStrings.xml", "xl/worksheets/sheet1.xml"} & set(book.namelist())
            return b"".join(book.open(part).read(HEAD_BYTES) for part in parts)
    with path.open("rb") as file:
        return file.read(HEAD_BYTES).replace(b"\0", b"")


def _parse_json(data: bytes) -> Any:
    too_deep = BadAnnotations(f"It nests deeper than the limit of {MAX_DEPTH} levels.")
    try:
        contents = json.loads(decode_text(data) or "")
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise BadAnnotations(f"Its JSON is damaged ({error}). Save it again.") from None
    level = [contents]
    for _ in range(MAX_DEPTH + 1):
        level = [
            child
            for each in level
            if isinstance(each, dict | list)
            for child in (each.values() if isinstance(each, dict) else each)
        ]
    if level:
        raise too_deep
    # JSON can hold half of a character, which no other file can.
    return json.loads(json.dumps(contents, ensure_ascii=False).encode(errors="replace"))
