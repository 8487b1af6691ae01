"""BORIS's exports: tabular, with a row for each start and stop, and aggregated, a row an event."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from data_prep.sources.annotations.boris import (
    NO_VIDEO,
    State,
    Switch,
    count_unclosed,
    pair_switches,
    place_states,
    video_starts,
)
from data_prep.sources.annotations.codings import POINTS, BadAnnotations, Coding, Reading
from data_prep.sources.annotations.videos import is_sound
from data_prep.sources.columns import CLOCK, NUMBER, seconds_in
from data_prep.sources.table import IS_HEADER, read_table

MAX_PREAMBLE_LINES = 1000
MEDIA_COLUMNS = ("mediafilepath", "mediafilename", "mediafile")
FIRST_PLAYER = re.compile(r"player #1: ?([^|]*)", re.IGNORECASE)
NOTHING = ("", "na", "nan", "none", "notfound", "live", "unpaired")
# BORIS rounds each length, and counts a video's sound in it.
LENGTH_TOLERANCE = 1.0

# By its column's name, in lower case and without spaces or punctuation.
Row = dict[str, str]


def rate_header(header: Sequence[str]) -> int:
    names = set(map(_key, header))
    has_times = "time" in names or {"starts", "stops"} <= names
    has_kind = "behaviortype" in names or {"status", "mediafilepath"} <= names
    has_kind |= {"status", "totallength"} <= names or {"observationid", "starts"} <= names
    return IS_HEADER if "behavior" in names and has_times and has_kind else 0


def read_boris_export(reading: Reading) -> list[Coding] | None:
    """None if the table is not BORIS's after all."""
    table = read_table(reading.path, rate_header, MAX_PREAMBLE_LINES)
    if not rate_header(table.header):
        return None
    preamble: dict[str, list[str]] = defaultdict(list)
    for title, value, *_ in (row for row in table.above if len(row) > 1):
        preamble[_key(title)] += [value] if value else []
    shared = {key: values[0] for key, values in preamble.items() if values}
    shared = {key: shared[key] for key in ("observationid", "timeoffsets") if key in shared}
    observations = defaultdict(list)
    names = list(map(_key, table.header))
    for number, cells in table.rows.items():
        if any(cells[len(names) :]):
            raise BadAnnotations(f"Row {number} has more cells than the header. Export it again.")
        row = shared | dict(zip(names, cells, strict=False)) | {"": str(number)}
        observations[row.get("observationid") or reading.path.stem].append(row)
    return [
        coding
        for name, rows in observations.items()
        for coding in _read_observation(name, rows, preamble["player1"], reading)
    ]


def _read_observation(
    name: str, rows: Sequence[Row], listed: Sequence[str], reading: Reading
) -> list[Coding]:
    first = rows[0]
    stated = next(filter(None, (FIRST_PLAYER.match(cell) for cell in first.values())), None)
    playlist = [link.strip() for link in stated[1].split(";")] if stated else list(listed)
    is_guess = not playlist
    if is_guess:
        playlist = list(dict.fromkeys(filter(None, map(_video, sorted(rows, key=_start)))))
    if all(map(is_sound, playlist)):
        reading.left_out[NO_VIDEO] += 1
        return []
    durations = first.get("mediadurations", "").partition("|")[0].split(";")
    lengths = {
        link: seconds_in(text)
        for link, text in zip(playlist, durations, strict=False)
        if re.fullmatch(NUMBER, text)
    }
    if is_guess:
        _check_playlist(rows, playlist, lengths, reading)
    offset = next((_seconds(row, "timeoffsets") for row in rows if row.get("timeoffsets")), 0.0)
    return place_states(_states(name, rows, reading), name, playlist, lengths, offset, reading)


def _states(name: str, rows: Sequence[Row], reading: Reading) -> list[State]:
    states, switches = [], []
    for row in rows:
        kind = _key(row.get("status" if "mediafilepath" in row else "behaviortype", ""))
        kind = kind or _key(row.get("status", ""))
        subject, code = row.get("subject", ""), row["behavior"]
        if kind.startswith("point"):
            reading.left_out[POINTS] += 1
        elif "stops" in row and _key(row["stops"]) in NOTHING:
            count_unclosed(code, name, reading)
        elif "stops" in row:
            states.append(State(subject, code, _start(row), _seconds(row, "stops")))
        elif kind in ("start", "stop"):
            modifiers = tuple(cell for key, cell in row.items() if key.startswith("modifier"))
            switches.append(Switch(_start(row), subject, code, modifiers, kind == "start"))
        else:
            raise BadAnnotations(f"Row {row['']} is no START, STOP or POINT. Export it again.")
    return states + pair_switches(switches, name, reading)


def _check_playlist(
    rows: Sequence[Row], playlist: Sequence[str], lengths: dict[str, float], reading: Reading
) -> None:
    """An older export names only the videos that have events, so one may be missing before them."""
    starts = video_starts(playlist, lengths, reading)
    last = lengths.get(playlist[-1]) or reading.length_of(playlist[-1]) or math.inf
    ends = dict(zip(playlist, [*starts[1:], starts[-1] + last], strict=True))
    for row in rows:
        if (video := _video(row)) and _start(row) > ends[video] + LENGTH_TOLERANCE:
            raise BadAnnotations(
                f"Row {row['']} lies past the end of its video, so the observation has an earlier "
                "video or a time offset that this export leaves out. Use the .boris project."
            )


def _video(row: Row) -> str:
    link = next((row[key] for key in MEDIA_COLUMNS if key in row), "")
    return "" if _key(link) in NOTHING else link


def _start(row: Row) -> float:
    return _seconds(row, "starts" if "starts" in row and "stops" in row else "time")


def _seconds(row: Row, key: str) -> float:
    text = unicodedata.normalize("NFKC", row.get(key, ""))
    if not (match := re.fullmatch(rf"(-?)({CLOCK}|{NUMBER})", text)):
        raise BadAnnotations(
            f"Row {row['']} has the time {text[:40]!r}. Write seconds, or export it again."
        )
    return seconds_in(match[2]) * (-1 if match[1] else 1)


def _key(title: str) -> str:
    return re.sub(r"[\W_]+", "", title.casefold()).replace("behaviour", "behavior")
