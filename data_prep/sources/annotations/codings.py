"""What every annotation tool's reader gives: for each video, labelled spans in named tiers."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from data_prep.clips import Points, check_count
from drm_tf.data.intervals import Interval

T = TypeVar("T")

MAX_DEPTH = 100
MAX_SECONDS = 10**7
POINTS = "point event(s), which have no length"
UNTIMED = "annotation(s) without times"
UNLABELLED = "annotation(s) without a label"


class BadAnnotations(Exception):
    """A file can't be read. The message gives the cause and the remedy, and no absolute path."""


@dataclass(frozen=True)
class Medium:
    """A video as a file links it.

    Attributes:
        links: Ways to write its path, the likeliest first, as on someone else's machine.
        origin: The second in it at which the annotations' clock starts.
    """

    links: tuple[str, ...]
    origin: float = 0.0

    @property
    def name(self) -> str:
        return self.links[-1].replace("\\", "/").rpartition("/")[2]


@dataclass(frozen=True)
class Entry:
    """One annotation, on its file's clock. A point event ends when it starts."""

    start: float
    end: float
    value: str
    modifier: str = ""

    @property
    def is_point(self) -> bool:
        return self.start == self.end


@dataclass(frozen=True)
class Correction:
    """How a person changed a model's timeline. A span that she moved is both removed and added.

    Attributes:
        tiers: The model's own.
        marks: The time that she marked as checked.
        date: When the model wrote it.
    """

    tiers: frozenset[str]
    added: Sequence[tuple[str, Entry]]
    removed: Sequence[tuple[str, Entry]]
    marks: Sequence[Interval]
    date: str


@dataclass(frozen=True)
class Coding:
    """One pass over one video: an ELAN file, a BORIS observation, or an annotator's work.

    Attributes:
        media: The videos that it may be of.
        name: What tells it from another coding of its video, if its file's name doesn't.
        session: Shared by the videos that one observation plays in turn.
        camera: Tells apart the players that one observation shows side by side.
        tiers_add_up: Whether its tiers are parts of one account, and not alternatives.
        unpaired: The tier and label of each state whose starts and stops don't pair up. None of
            that state's spans is in `tiers`.
        fault: Why its times can't be placed in its video, if they can't.
        lists_empty_tiers: Whether its tool saves a tier that has no annotations too.
        coded: The time that it says was coded, if it says.
        codes_only_spans: Whether the time between its annotations is uncoded, and no background.
        length: Its video's seconds, if it says.
        untimed: The tier, start and end of each annotation that lacks one of those times.
    """

    media: Sequence[Medium]
    tiers: defaultdict[str, list[Entry]] = field(default_factory=lambda: defaultdict(list))
    name: str = ""
    session: str = ""
    camera: str = ""
    tiers_add_up: bool = False
    unpaired: frozenset[tuple[str, str]] = frozenset()
    fault: str = ""
    lists_empty_tiers: bool = False
    coded: Sequence[Interval] | None = None
    codes_only_spans: bool = False
    length: float | None = None
    correction: Correction | None = None
    untimed: list[tuple[str, float | None, float | None]] = field(default_factory=list)

    def entries(self) -> Iterator[tuple[str, Entry]]:
        return ((tier, entry) for tier, entries in self.tiers.items() for entry in entries)

    def around_untimed(self, tier: str) -> Iterator[Interval]:
        """Where each annotation that lacks a time may lie: as far as its neighbour on that side."""
        for _, start, end in (each for each in self.untimed if each[0] == tier):
            others = self.tiers.get(tier, [])
            if start is not None:
                yield start, min((e.start for e in others if e.start > start), default=math.inf)
            elif end is not None:
                yield max((e.end for e in others if e.end < end), default=-math.inf), end


@dataclass
class Reading:
    """What a reader needs beside a file's contents, and its count of what it leaves out.

    Attributes:
        length_of: The seconds in the video that a link names, if they can be found out.
        find: The video that some links name, if it is there.
        own_rates: The frame rates that Label Studio's tasks gave for themselves.
    """

    path: Path
    frame_rate: float | None
    length_of: Callable[[str], float | None]
    find: Callable[[Sequence[str]], Path | None]
    left_out: Counter[str]
    own_rates: set[float]
    points: Points | None = None
    spans: int = 0

    def add(
        self, coding: Coding, tier: str, label: str, start: float, end: float, modifier: str = ""
    ) -> None:
        """Adds a span or a point to a tier, or counts it among what is left out."""
        if not (abs(start) < MAX_SECONDS and abs(end) < MAX_SECONDS):
            self.left_out[UNTIMED] += 1
        elif not label.strip():
            self.left_out[UNLABELLED] += 1
        elif round(end, 6) < round(start, 6):
            self.left_out["annotation(s) that end before they start"] += 1
        else:
            self.spans += 1
            check_count(self.spans, self.path)
            coding.tiers[tier].append(Entry(round(start, 6), round(end, 6), label, modifier))


def shaped(contents: Any, kind: type[T], tool: str) -> T:
    """Checks plain JSON against the shape that a tool writes."""
    try:
        return msgspec.convert(contents, kind, strict=False)
    except msgspec.ValidationError as error:
        raise BadAnnotations(f"It isn't as {tool} writes it ({error}). Save it again.") from None
