"""ELAN's tab-delimited export with a header: columns of times, and then a column for each tier."""

import re
import unicodedata
from collections.abc import Sequence

from data_prep.sources.annotations.codings import BadAnnotations, Coding, Medium, Reading
from data_prep.sources.annotations.elan import linked_media
from data_prep.sources.annotations.video_links import link_path
from data_prep.sources.tables.cells import IS_HEADER, Table, read_table
from data_prep.sources.tables.columns import CLOCK, NUMBER, seconds_in
from data_prep.sources.video_files import without_video_suffix
from drm_tf.data import guesses

TIME_COLUMN = re.compile(r"(?i)(begin[ _.]time|end[ _.]time|duration)[ _.-]+(.+)")
FILE_COLUMN = re.compile(r"(?i)file([ _.]?path)?")
# The seconds in 1, for each of the forms that the export offers, the most exact first.
UNITS = {"msec": 0.001, "ss.msec": 1.0, "hh:mm:ss.ms": 1.0}


def read_elan_export(reading: Reading, is_source: bool) -> list[Coding] | None:
    """None if the table is an ordinary list after all, whose rows name videos."""
    table = read_table(reading.path, _rate_header)
    files = [n for n, title in enumerate(table.header) if FILE_COLUMN.fullmatch(title)]
    named = [cell for place in files for cell in table.column(place)]
    if not _rate_header(table.header) or any(without_video_suffix(n) != n for n in named):
        return None
    tiers = {
        place: title
        for place, title in enumerate(table.header)
        if title and place not in files and not TIME_COLUMN.fullmatch(title)
    }
    if "tier" in map(str.casefold, tiers.values()):
        return None
    edges = [_time_column(table, edge) for edge in ("begin", "end")]
    codings: dict[tuple[str, ...], Coding | None] = {}
    for number, row in table.rows.items():
        links = tuple(sorted(filter(None, (row[place] for place in files)), key=len, reverse=True))
        if links not in codings:
            codings[links] = _coding(links, reading, is_source)
        if coding := codings[links]:
            start, end = (_seconds(row[place], unit, number) for place, unit in edges)
            for place, tier in tiers.items():
                known = coding.tiers.setdefault(tier, [])
                # A long annotation is repeated beside each short one that it spans.
                if row[place] and not (known and (known[-1].start, known[-1].end) == (start, end)):
                    reading.add(coding, tier, row[place], start, end)
    return list(filter(None, codings.values()))


def _coding(links: Sequence[str], reading: Reading, is_source: bool) -> Coding | None:
    """None where the source holds the `.eaf` itself, which says more than its export."""
    name = link_path(links[-1]).name if links else f"{reading.path.stem}.eaf"
    original = reading.path.parent / name
    if not (name.lower().endswith(".eaf") and original.is_file()):
        stems = tuple(re.sub(r"(?i)\.eaf$", "", link) for link in links)
        return Coding([Medium(stems)] if stems else [], name=name if links else "")
    if not is_source:
        reading.left_out["export(s) of ELAN files that are read themselves"] += 1
        return None
    if guesses.PROPERTY.encode() in original.read_bytes():
        raise BadAnnotations(f"It doesn't say which spans a model guessed. Use {name} itself.")
    media = linked_media(original)
    fault = (
        f"{name} has a media offset, and an export doesn't say whether its times include that. "
        "Use the .eaf."
    )
    is_offset = any(medium.origin for medium in media)
    return Coding(media or [Medium((original.stem,))], name=name, fault=fault * is_offset)


def _rate_header(header: Sequence[str]) -> int:
    edges = {match[1][:3].lower() for match in map(TIME_COLUMN.fullmatch, header) if match}
    return IS_HEADER if {"beg", "end"} <= edges else 0


def _time_column(table: Table, edge: str) -> tuple[int, float]:
    places = {
        re.sub(r"[\W_]", "", match[2].lower()): place
        for place, match in enumerate(map(TIME_COLUMN.fullmatch, table.header))
        if match and match[1].lower().startswith(edge)
    }
    for form, unit in UNITS.items():
        if (place := places.get(re.sub(r"\W", "", form))) is not None:
            return place, unit
    raise BadAnnotations(f"Its times are in none of the forms {', '.join(UNITS)}. Export one.")


def _seconds(typed: str, unit: float, row: int) -> float:
    cell = unicodedata.normalize("NFKC", typed)
    if not re.fullmatch(f"{CLOCK}|{NUMBER}" if unit == 1 else r"\d+(\.0)?", cell):
        raise BadAnnotations(f"Row {row} has the time {cell[:40]!r}. Export it again.")
    return round(seconds_in(cell) * unit, 6)
