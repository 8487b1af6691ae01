"""What every annotation tool's reader gives: for each video, labelled spans in named tiers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from data_prep.clips import check_count
from drm_tf.data.recordings import LabelledSpan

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
    """

    media: Sequence[Medium]
    tiers: defaultdict[str, list[LabelledSpan]] = field(default_factory=lambda: defaultdict(list))
    name: str = ""
    session: str = ""
    camera: str = ""
    tiers_add_up: bool = False
    unpaired: frozenset[tuple[str, str]] = frozenset()
    fault: str = ""


@dataclass
class Reading:
    """What a reader needs beside a file's contents, and its count of what it leaves out.

    Attributes:
        length_of: The seconds in the video that a link names, if they can be found out.
        own_rates: The frame rates that Label Studio's tasks gave for themselves.
    """

    path: Path
    frame_rate: float | None
    length_of: Callable[[str], float | None]
    left_out: Counter[str]
    own_rates: set[float]
    spans: int = 0

    def add(self, coding: Coding, tier: str, label: str, start: float, end: float) -> None:
        """Adds a span to a tier, or counts it among what is left out."""
        if not (abs(start) < MAX_SECONDS and abs(end) < MAX_SECONDS):
            self.left_out[UNTIMED] += 1
        elif not label.strip():
            self.left_out[UNLABELLED] += 1
        elif round(start, 6) == round(end, 6):
            self.left_out[POINTS] += 1
        elif end < start:
            self.left_out["annotation(s) that end before they start"] += 1
        else:
            self.spans += 1
            check_count(self.spans, self.path)
            coding.tiers[tier].append(LabelledSpan(start, end, label))


def shaped(contents: Any, kind: type[T], tool: str) -> T:
    """Checks plain JSON against the shape that a tool writes."""
    try:
        return msgspec.convert(contents, kind, strict=False)
    except msgspec.ValidationError as error:
        raise BadAnnotations(f"It isn't as {tool} writes it ({error}). Save it again.") from None
