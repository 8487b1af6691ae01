"""What every reader makes of its data set: labelled clips, and a plan for splitting them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final, Literal

import numpy as np

from data_prep.notices import folded
from drm_tf.data.description import Fold
from drm_tf.data.recordings import Recording, Tier
from drm_tf.data.sampling import Sampling
from drm_tf.data.sketches import sketch
from drm_tf.data.video import Moments, Sample, Span
from drm_tf.errors import UserError
from drm_tf.usage import option

MAX_CLIPS = 100_000
# Where the paper's authors keep a benchmark's masks.
AUTHORS_FOLDER = "parsing"
# The fields of a request that say how a list is read. Annotation files take two more.
LIST_OPTIONS = ("tier", "coding", "class_from", "points", "ignore", "coded", "frame_rate")
ANNOTATION_OPTIONS = (*LIST_OPTIONS, "label", "video")
CHANGES: Final = "changes"
ClassFrom = Literal["value", "tier", "modifier"]
TimeUnit = Literal["seconds", "ms", "frames"]
# The seconds that each point event lasts, or else that it starts a state.
Points = float | Literal["changes"]
# GX010042 then GX020042, or on older cameras GOPR0042 then GP010042.
GOPRO_CHAPTER = re.compile(
    r"(?P<folder>(.*/)?)((?P<first>GOPR)|(?P<series>G[HXSP])(?P<chapter>\d\d))(?P<number>\d{4})"
    r"(\.\w+)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Request:
    """Which data set to read, and how. Most of the fields are `drm-prep`'s flags.

    Attributes:
        with_answers: Whether what was said in `drm teach` counts.
        timeline_of: The video, where the source is a timeline's CSV, which names none.
        model_tiers: Where a model with several tiers is to be scored, the labels go on those.
        with_corrections: Whether timelines that a person corrected count as her labels.
    """

    dataset: str
    source: Path | None = None
    lists: Path | None = None
    masks: Path | None = None
    second_view: bool = False
    background: bool | None = None
    background_class: str | None = None
    columns: Sequence[str] = ()
    tier: Sequence[str] = ()
    label: Sequence[str] = ()
    coding: Sequence[str] = ()
    video: Sequence[str] = ()
    merge_tiers: bool = False
    class_from: ClassFrom | None = None
    points: Points | None = None
    ignore: Sequence[str] = ()
    coded: Sequence[str] = ()
    time_unit: TimeUnit | None = None
    frame_rate: float | None = None
    verbose: bool = False
    seed: int = 0
    folds: int | None = None
    subjects: int | None = None
    takes: int | None = None
    with_answers: bool = True
    timeline_of: Path | None = None
    for_training: bool = True
    model_tiers: Sequence[Tier] = ()
    with_corrections: bool = True

    @property
    def root(self) -> Path:
        if self.source is None:
            raise UserError(f"Say where the {self.dataset} clips are, with {option('--source')}.")
        return self.source


@dataclass(frozen=True)
class Footage:
    """A span of one recording.

    Attributes:
        path: A video file or a folder of frames.
        name: The recording's name within its data set, by which its masks are found.
        truth: A generated video's true masks and camera poses.
        moments: For a piece of a whole recording, all of that recording's stored moments.
    """

    path: Path
    name: str
    span: Span = field(default_factory=Span)
    truth: Path | None = None
    moments: Moments | None = None


@dataclass(frozen=True)
class Clip:
    """One labelled example.

    Attributes:
        group: Its subject, or failing that its recording.
        origin: The file or row that it came from, for messages.
        twins: The ids of the clips that share footage with it, once that is known.
        tier: The one that its coder put it on, if any.
        coder: Tells apart the accounts of one video that were merged.
    """

    id: str
    label: str
    group: str
    origin: str
    view: Footage
    second_view: Footage | None = None
    twins: tuple[str, ...] = field(default=(), kw_only=True)
    tier: str = field(default="", kw_only=True)
    coder: str = field(default="", kw_only=True)

    @property
    def views(self) -> tuple[Footage, ...]:
        return (self.view, self.second_view) if self.second_view else (self.view,)

    def repeating(self, other: "Clip") -> "Problem":
        """What is wrong with this clip, given that it is `other` over again."""
        if self.label == other.label:
            cause = f"It is the same clip as {other.origin}, and would count twice. Remove one."
        else:
            same = "span" if self.view.path == other.view.path else "piece of footage"
            cause = (
                f"One {same} has two labels: {self.label!r} here, and {other.label!r} in "
                f"{other.origin}. A clip takes one label, so keep one, or make a class for both."
            )
        return Problem(self.origin, cause)


@dataclass(frozen=True)
class Piece(Clip):
    """Twenty consecutive moments of a recording, labelled by the one in the middle.

    Attributes:
        cut: The id of the nearest labelled cut, whose subject and side of a split it takes.
        series: The recording, of which its video may be one chapter.
        labels: Those of its coded moments, less the two that the next piece begins with. A piece
            that has none is on no side of any split.
    """

    cut: str = ""
    series: str = ""
    labels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Summary:
    """What is small enough to hold in memory for every clip.

    Attributes:
        start: The second at which its first frame comes.
        last: The second at which its last frame comes.
        lost: The few frames that it has lost, in words, or nothing.
    """

    start: float
    last: float
    frames: int
    seconds: float
    digest: str
    sketch: bytes
    lost: str
    empty_masks: float = field(default=0.0, kw_only=True)

    @staticmethod
    def of(sample: Sample, sampling: Sampling, thumbnails: np.ndarray) -> "Summary":
        seconds = round(sample.seconds, 3)
        return Summary(
            start=round(sample.edges[0], 6),
            last=round(sample.edges[-2], 6),
            frames=sample.length,
            seconds=seconds,
            digest=sample.digest,
            sketch=sketch(thumbnails, sample.samplings, sampling, sample.length, seconds),
            lost=", and ".join(map(str, sample.gaps)),
        )


@dataclass(frozen=True)
class LabelledVideo:
    """A whole recording's labels, with its video.

    Attributes:
        cuts: The rows or annotations that the labels came from, in time order.
        series: The name of the first video, where one recording was saved as several.
        frame_gap: The usual seconds from one frame to the next.
        seconds: The length of the whole video, coded or not.
        tiers: Where there are several, each one's labels by its name. `recording` has them merged.
    """

    recording: Recording
    cuts: tuple[Clip, ...]
    series: str
    frame_gap: float
    seconds: float
    tiers: Mapping[str, Recording] = field(default_factory=dict)

    @property
    def path(self) -> Path:
        return self.cuts[0].view.path


@dataclass(frozen=True)
class Problem:
    """Why a file or a row can't be used. Records may list it, so it holds no absolute path."""

    origin: str
    cause: str

    def __str__(self) -> str:
        return f"{self.origin}: {self.cause}"


Plan = Callable[[Sequence[Clip]], list[Fold]]


@dataclass(frozen=True)
class Source:
    """A data set as its reader found it: clips, or else whole recordings. Nothing is decoded yet.

    Attributes:
        plan: Splits the clips or cuts that prove usable. It may leave validation empty.
        classes: Their fixed order, or nothing if the clips' labels decide.
        subjects_known: Whether the clips' groups are people.
        tiers: For each tier of whole recordings, the coder's tier that it is or was split from.
    """

    clips: Sequence[Clip]
    plan: Plan
    problems: Sequence[Problem] = ()
    classes: tuple[str, ...] = ()
    subjects_known: bool = False
    background: str | None = None
    relation_classes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    recordings: Sequence[LabelledVideo] = ()
    tiers: Mapping[str, str] = field(default_factory=dict)


def cut_id(view: Footage) -> str:
    span = view.span
    return view.name if span == Span() else f"{view.name}@{span.start:.10g}-{span.end:.10g}"


def whole_recordings(names: Iterable[str]) -> dict[str, str]:
    """For each file's name, that of its recording. A GoPro splits one into chapters."""
    whole = {name: name for name in names}
    chapters = defaultdict(list)
    for name in sorted(whole):
        if match := GOPRO_CHAPTER.fullmatch(name):
            series = "GP" if match["first"] else match["series"].upper()
            chapters[series, match["number"]].append((match["folder"], match["chapter"], name))
    for files in chapters.values():
        # Chapters get sorted into class folders. But one that comes twice is another camera's.
        by_folder = len({chapter for _, chapter, _ in files}) < len(files)
        first: dict[str, str] = {}
        for folder, _, name in files:
            whole[name] = first.setdefault(folder if by_folder else "", name)
    return whole


def refuse(problems: Sequence[Problem], verbose: bool) -> None:
    """Stops with every problem at once, if there are any."""
    if problems:
        lines = "".join(f"\n  {line}" for line in folded(problems, verbose))
        raise UserError(
            f"Found {len(problems)} problem(s):{lines}\n"
            f"Put them right and rerun, or leave them out with {option('--skip-bad')}."
        )


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else f"{seconds / 60:.1f} minutes"


def check_count(count: int, place: Path) -> None:
    if count > MAX_CLIPS:
        raise UserError(
            f"{place} holds over {MAX_CLIPS:,} clips or spans, which is the limit. Split it up."
        )
