"""A row for each frame of one video, and 0 or 1 for each class, as DeepEthogram and SimBA write."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile

from data_prep.sources.annotations.codings import BadAnnotations, Coding, Medium, Reading
from data_prep.sources.recordings import BACKGROUND
from data_prep.sources.spelling import bare_label
from data_prep.sources.tables.cells import IS_HEADER, Table, read_table
from data_prep.sources.tables.time_units import FrameClock
from drm_tf.data import intervals
from drm_tf.data.video import VideoError
from drm_tf.usage import bare_flag

TIER = "behaviour"
FLAG = re.compile(r"(0|1|-1)([.,]0+)?|true|false|", re.IGNORECASE)
# DeepEthogram's mark for a frame that nobody has labelled.
UNCODED = -1
FRAME_COLUMN = re.compile(r"(unnamed:? ?0|index|frames?(id|idx|index|no|nr|num|number)?|x|)")
OWN_SUFFIX = re.compile(r"(?i)[ _.-]labels?$")
NUMBERS = re.compile(rb'(?i)([-+\d.,;|\t "e]|true|false|nan|inf)++')
# Programs differ by a frame or two in how many they find in a video.
FRAME_TOLERANCE = 3


def may_be_frame_table(head: bytes) -> bool:
    """Whether most of a file's first lines hold nothing but numbers."""
    lines = [line for line in head.splitlines()[:200] if line.strip(b",;\t ")]
    return 2 * sum(bool(NUMBERS.fullmatch(line)) for line in lines) > len(lines)


def read_frame_table(reading: Reading, is_source: bool) -> list[Coding] | None:
    """None if it is some other table of numbers."""
    stem = OWN_SUFFIX.sub("", reading.path.stem)
    video = reading.find([reading.path.stem, stem])
    if not (is_source or video or stem != reading.path.stem):
        return None
    table = read_table(reading.path, _rate_header, for_frames=True)
    if not table.rows or _rate_header(table.header) < IS_HEADER:
        return None
    if not (classes := _flag_columns(table)) or not (frames := _frames(table)):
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
    titles = [title for title in header if title]
    is_words = titles and not any(re.fullmatch(r"[-+\d.,e]+", title) for title in titles)
    return IS_HEADER if is_words and len(header) > 1 else 0


def _frames(table: Table) -> list[int] | None:
    """Each row's frame, counted from 0. None if its first column counts something else."""
    cells = table.column(0)
    if all(map(FLAG.fullmatch, cells)) and table.header[0]:
        return list(range(len(cells)))
    if not FRAME_COLUMN.fullmatch(bare_label(table.header[0])):
        return None
    if not all(re.fullmatch(r"\d{1,9}([.,]0+)?", cell) for cell in cells):
        return None
    numbers = [int(re.split("[.,]", cell)[0]) for cell in cells]
    if numbers != sorted(set(numbers)):
        raise BadAnnotations("Its rows aren't in the order of their frames. Sort them.")
    return [number - (numbers[0] == 1) for number in numbers]


def _flag_columns(table: Table) -> dict[str, list[int]]:
    """The last columns that hold only flags. SimBA writes its measurements before them."""
    columns = [(title, table.column(place)) for place, title in enumerate(table.header) if title]
    flags = takewhile(lambda column: all(map(FLAG.fullmatch, set(column[1]))), reversed(columns))
    return {title: list(map(_flag, cells)) for title, cells in flags if any(cells)}


def _flag(cell: str) -> int:
    return UNCODED if cell[:1] in ("", "-") else int(cell[0] in "1tT")
