"""BORIS's exports: tabular, with a row for each start and stop, and aggregated, a row an event."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence

from data_prep.sources.annotations.boris import (
    FIRST_PLAYER,
    LENGTH_TOLERANCE,
    NO_VIDEO,
    Act,
    Camera,
    Observation,
    State,
    Switch,
    pair_switches,
    place,
    video_starts,
    with_picture,
)
from data_prep.sources.annotations.codings import BadAnnotations, Coding, Reading
from data_prep.sources.tables.cells import IS_HEADER, read_table
from data_prep.sources.tables.columns import CLOCK, NUMBER, seconds_in
from data_prep.sources.video_files import without_video_suffix

MAX_PREAMBLE_LINES = 1000
MEDIA_COLUMNS = ("mediafilepath", "mediafilename", "mediafile")
PLAYER = re.compile(r"[|\s]*player #(\d): ?", re.IGNORECASE)
NOTHING = ("", "na", "nan", "none", "notfound", "live", "unpaired")
NO_CAMERA_OFFSET = (
    "An export has the first player's times, and not how far another camera is offset from it. "
    "Use the .boris project."
)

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
    playlists = {
        key[-1]: links for key, links in preamble.items() if re.fullmatch(r"player\d", key)
    }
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
        for coding in _read_observation(name, rows, playlists, reading)
    ]


def _read_observation(
    name: str, rows: Sequence[Row], listed: Mapping[str, Sequence[str]], reading: Reading
) -> list[Coding]:
    first = rows[0]
    _, *stated = next((PLAYER.split(cell) for cell in first.values() if PLAYER.match(cell)), [""])
    playlists = {
        player: [link.strip() for link in links.split(";") if link.strip()]
        for player, links in zip(stated[::2], stated[1::2], strict=True)
    } or {player: list(links) for player, links in listed.items()}
    is_guess = not playlists.get(FIRST_PLAYER)
    if is_guess:
        played = dict.fromkeys(filter(None, map(_video, sorted(rows, key=_start))))
        playlists[FIRST_PLAYER] = list(played) or list(filter(_is_video, [first.get("source", "")]))
    playlist = playlists.pop(FIRST_PLAYER)
    others = [Camera(player, links, fault=NO_CAMERA_OFFSET) for player, links in playlists.items()]
    if not with_picture([Camera(FIRST_PLAYER, playlist), *others]):
        reading.left_out[NO_VIDEO] += 1
        return []
    durations = first.get("mediadurations", "").partition("|")[0].split(";")
    lengths = {
        link: seconds_in(text)
        for link, text in zip(playlist, durations, strict=False)
        if re.fullmatch(NUMBER, text)
    }
    offset = next((_seconds(row, "timeoffsets") for row in rows if row.get("timeoffsets")), None)
    states, unpaired = _states(rows, offset or 0.0)
    fault = _misfit(rows, playlist, lengths, offset, is_guess, reading) if playlist else ""
    cameras = [Camera(FIRST_PLAYER, playlist, fault=fault), *others]
    return place(Observation(name, cameras, lengths, states, unpaired), reading)


def _states(rows: Sequence[Row], offset: float) -> tuple[list[State], set[Act]]:
    states, switches = [], []
    for row in rows:
        kind = _key(row.get("status" if "mediafilepath" in row else "behaviortype", ""))
        kind = kind or _key(row.get("status", ""))
        subject, code = row.get("subject", ""), row["behavior"]
        modifiers = "|".join(cell for key, cell in row.items() if key.startswith("modifier"))
        if kind.startswith("point"):
            seconds = _start(row) - offset
            states.append(State(subject, code, seconds, seconds, modifiers))
        elif "stops" in row and _key(row["stops"]) in NOTHING:
            switches.append(Switch(math.nan, subject, code, modifiers))
        elif "stops" in row:
            states.append(State(subject, code, _start(row) - offset, _end(row) - offset, modifiers))
        elif kind in ("start", "stop"):
            switches.append(Switch(_start(row) - offset, subject, code, modifiers, kind == "start"))
        else:
            raise BadAnnotations(f"Row {row['']} is no START, STOP or POINT. Export it again.")
    paired, unpaired = pair_switches(switches)
    return states + paired, unpaired


def _misfit(
    rows: Sequence[Row],
    playlist: Sequence[str],
    lengths: Mapping[str, float],
    offset: float | None,
    is_guess: bool,
    reading: Reading,
) -> str:
    """Says if a row can't lie in its video. Then the export lacks what would place any of them.

    Args:
        offset: None in an older export, whose times hold an offset that it doesn't state.
        is_guess: Whether the playlist has only the videos that have events.
    """
    try:
        starts = video_starts(playlist, lengths, reading)
    except BadAnnotations as error:
        return str(error)
    end = starts[-1] + (lengths.get(playlist[-1]) or reading.length_of(playlist[-1]) or math.inf)
    if re.fullmatch(NUMBER, total := rows[0].get("totallength", "")):
        missing = seconds_in(total) - end
        if is_guess and LENGTH_TOLERANCE < missing <= min(map(_start, rows)) - (offset or 0):
            return (
                f"It played {missing:.1f} s of video that this export doesn't name, and its times "
                "depend on whether that came first. Use the .boris project."
            )
        end = min(end, seconds_in(total) or math.inf)
    ends = dict(zip(playlist, [*starts[1:], end], strict=True)) if is_guess else {}
    for row in rows:
        start, stop = _start(row) - (offset or 0), _end(row) - (offset or 0)
        is_late = max(start - ends.get(_video(row), end), stop - end) > LENGTH_TOLERANCE
        if is_late or (offset is None and start < 0):
            return (
                f"Row {row['']}, at {_start(row):.10g} s, lies outside its video. So the "
                "observation has a time offset or an earlier video that this export leaves out, "
                "and none of its times can be trusted. Use the .boris project."
            )
    return ""


def _is_video(link: str) -> bool:
    return without_video_suffix(link) != link


def _video(row: Row) -> str:
    link = next((row[key] for key in MEDIA_COLUMNS if key in row), "")
    return "" if _key(link) in NOTHING else link


def _start(row: Row) -> float:
    return _seconds(row, "starts" if "starts" in row and "stops" in row else "time")


def _end(row: Row) -> float:
    return _start(row) if _key(row.get("stops", "")) in NOTHING else _seconds(row, "stops")


def _seconds(row: Row, key: str) -> float:
    text = unicodedata.normalize("NFKC", row.get(key, ""))
    if not (match := re.fullmatch(rf"(-?)({CLOCK}|{NUMBER})", text)):
        raise BadAnnotations(
            f"Row {row['']} has the time {text[:40]!r}. Write seconds, or export it again."
        )
    return seconds_in(match[2]) * (-1 if match[1] else 1)


def _key(title: str) -> str:
    return re.sub(r"[\W_]+", "", title.casefold()).replace("behaviour", "behavior")
