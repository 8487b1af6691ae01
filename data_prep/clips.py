"""What every reader makes of its data set: labelled clips, and a plan for splitting them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from drm_tf.data.description import Fold
from drm_tf.data.video import Span
from drm_tf.errors import UserError

MAX_CLIPS = 100_000


@dataclass(frozen=True)
class Request:
    """Which data set to read, and how. The fields are the flags of `drm-prep build`."""

    dataset: str
    source: Path | None = None
    lists: Path | None = None
    masks: Path | None = None
    second_view: bool = False
    background: bool = False
    seed: int = 0
    folds: int | None = None
    subjects: int | None = None
    takes: int | None = None

    @property
    def root(self) -> Path:
        if self.source is None:
            raise UserError(f"Say where the {self.dataset} clips are, with SOURCE= or --source.")
        return self.source


@dataclass(frozen=True)
class Footage:
    """A span of one recording.

    Attributes:
        path: A video file or a folder of frames.
        name: The recording's name within its data set, by which its masks are found.
        truth: A generated video's true masks and camera poses.
    """

    path: Path
    name: str
    span: Span = field(default_factory=Span)
    truth: Path | None = None


@dataclass(frozen=True)
class Clip:
    """One labelled example.

    Attributes:
        group: Its subject, or failing that its recording.
        origin: The file or row that it came from, for messages.
    """

    id: str
    label: str
    group: str
    origin: str
    view: Footage
    second_view: Footage | None = None

    @property
    def views(self) -> tuple[Footage, ...]:
        return (self.view, self.second_view) if self.second_view else (self.view,)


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
    """A data set as its reader found it. No video has been opened yet.

    Attributes:
        plan: Splits the clips that turn out to be usable. It may leave validation empty.
        classes: Their fixed order, or nothing if the clips' labels decide.
        subjects_known: Whether the clips' groups are people.
    """

    clips: Sequence[Clip]
    plan: Plan
    problems: Sequence[Problem] = ()
    classes: tuple[str, ...] = ()
    subjects_known: bool = False
    background: str | None = None
    relation_classes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def refuse(problems: Sequence[Problem]) -> None:
    """Stops with every problem at once, if there are any."""
    if problems:
        listing = "".join(f"\n  {problem}" for problem in problems)
        raise UserError(
            f"Found {len(problems)} problem(s):{listing}\n"
            "Put them right and rerun, or leave them out with --skip-bad (FLAGS=--skip-bad)."
        )


def check_count(count: int, place: Path) -> None:
    if count > MAX_CLIPS:
        raise UserError(f"{place} holds over {MAX_CLIPS:,} clips, which is the limit. Split it up.")
