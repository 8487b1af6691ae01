"""A row for each frame of one video, and 0 or 1 for each class, as DeepEthogram and SimBA write."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from data_prep.sources.annotations.codings import BadAnnotations, Coding, Medium, Reading
from data_prep.sources.recordings import BACKGROUND
from data_prep.sources.spelling import bare_label
from data_prep.sources.tables.cells import IS_HEADER, Table, read_table
from data_prep.sources.tables.columns import NAMES, NUMBER
from data_prep.sources.tables.time_units import FrameClock
from drm_tf.data import intervals
from drm_tf.data.video import VideoError
from drm_tf.usage import bare_flag

TIER = "behaviour"
# DeepEthogram's mark for a frame that nobody has labelled.
UNCODED = -1
WORDS = {"true": 1, "false": 0} | dict.fromkeys(("", "na", "n/a", "nan"), UNCODED)
FRAME_COLUMN = re.compile(r"(unnamed:? ?0|index|frames?(id|idx|index|no|nr|num|number)?|x|)")
OWN_SUFFIX = re.compile(r"(?i)[ _.-]labels?$")
TWO_NUMBERS = re.compile(rb'(?i)( *"?([-+.]?\d[-+\d.e]*|true|false)"? *([,;|\t]|$)){2}')
# Programs differ by a frame or two in how many they find in a video.
FRAME_TOLERANCE = 3


def may_be_frame_table(head: bytes) -> bool:
    """Whether most of a file's first lines begin with two numbers."""
    lines = [line for line in head.splitlines()[:200] if line.strip(b",;\t ")]
    return 2 * sum(bool(TWO_NUMBERS.match(line)) for line in lines) > len(lines)


def read_frame_table(reading: Reading, is_source: bool) -> list[Coding] | None:
    """None if it is some other table of numbers."""
    stem = OWN_SUFFIX.sub("", reading.path.stem)
    video = reading.find([reading.path.stem, stem])
    if not (is_source or video or stem != reading.path.stem):
        return None
    table = read_table(reading.path, _rate_header, for_frames=True)
    if not table.rows or _rate_header(table.header) < IS_HEADER:
        return None
    if not _is_of_frames(table) or not (classes := _flag_columns(table)):
        return None
    if not (frames := _frames(table)):
        return None
    titles = [title.casefold() for title in table.header]
    if stem.endswith("_predictions") or any(each.startswith("probability_") for each in titles):
        if is_source:
            raise BadAnnotations("It holds a model's guesses. Name the file that a person coded.")
        return None
    if not (video or reading.frame_rate):
        raise BadAnnotations(
            f"It counts the frames of a video named {stem}, which was not found. Put that beside "
            f"it, or give its rate with {bare_flag('--frame-rate', 'R')}."
        )
    try:
        clock = FrameClock.of(video, reading.frame_rate)
    except VideoError as error:
        raise BadAnnotations(f"Its video can't be read. {error.cause}") from None
    if clock.count and abs(clock.count - frames[-1] - 1) > FRAME_TOLERANCE:
        raise BadAnnotations(
            f"It has rows for {frames[-1] + 1} frames, and its video has {clock.count}. If that is "
            f"the right video, give the rows' rate with {bare_flag('--frame-rate', 'R')}."
        )

    def runs(flags: Sequence[int], wanted: int) -> Iterator[intervals.Interval]:
        for (flag, _), run in groupby(range(len(flags)), lambda n: (flags[n], frames[n] - n)):
            if flag == wanted:
                rows = list(run)
                yield clock.seconds(frames[rows[0]]), clock.seconds(frames[rows[-1]] + 1)

    unknown = [each for flags in classes.values() for each in runs(flags, UNCODED)]
    coded = intervals.without(runs([1] * len(frames), 1), unknown)
    link = str(video) if video else stem
    coding = Coding([Medium((link,))], coded=coded)
    coding.tiers[TIER] = []
    for name, flags in classes.items():
        if bare_label(name) != BACKGROUND:
            for start, end in runs(flags, 1):
                reading.add(coding, TIER, name, start, end)
    return [coding]


def _rate_header(header: Sequence[str]) -> int:
    """Only the column of frames may lack a name, which tells the header from a title above it."""
    is_named = len(header) > 1 and all(header[1:2]) and 2 * sum(map(bool, header)) >= len(header)
    return IS_HEADER if is_named and all(_value(t) is None for t in header if t) else 0


def _is_of_frames(table: Table) -> bool:
    """A list of clips may begin with numbers too, but it has a column that names their videos."""
    if any(re.fullmatch(NAMES["path"], bare_label(title)) for title in table.header):
        return False
    cells = table.column(0)
    return 2 * sum(_value(cell) is not None for cell in cells) > len(cells)


def _frames(table: Table) -> list[int] | None:
    """Each row's frame, counted from 0. None if its first column counts something else."""
    values = list(map(_value, table.column(0)))
    if table.header[0] and set(values) <= {0, 1, UNCODED}:
        return list(range(len(values)))
    if not FRAME_COLUMN.fullmatch(bare_label(table.header[0])):
        return None
    numbers: list[int] = []
    for (row, cells), value in zip(table.rows.items(), values, strict=True):
        if value is None or not (numbers[-1] if numbers else -1) < value < 1e9 or value % 1:
            raise BadAnnotations(
                f"Row {row} has the frame {cells[0][:40]!r}. Number the frames in rising order."
            )
        numbers.append(int(value))
    return [number - (numbers[0] == 1) for number in numbers]


def _flag_columns(table: Table) -> dict[str, list[int]]:
    """The last columns that hold only flags, less remarks. SimBA's measurements come before."""
    found = {}
    for place, title in reversed(list(enumerate(table.header))):
        cells = table.column(place)
        counts = Counter(filter(None, cells))
        values = {cell: _value(cell) for cell in ("", *counts)}
        if set(values.values()) - {0, 1, UNCODED, None}:
            break
        odd = [cell for cell in counts if values[cell] is None]
        if title and 2 * sum(counts[cell] for cell in odd) < counts.total():
            if odd:
                row = list(table.rows)[cells.index(odd[0])]
                raise BadAnnotations(f"Row {row} has {odd[0][:40]!r} for {title!r}. Write 0 or 1.")
            found[title] = [int(values[cell] or 0) for cell in cells]
    return found


def _value(cell: str) -> float | None:
    if re.fullmatch(f"-?{NUMBER}", cell):
        return float(cell.replace(",", "."))
    return WORDS.get(cell.casefold())
