"""A recording as the rest of the project sees it: timed frames, and gaps where some are lost."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from drm_tf.errors import UserError

MAX_SIDE = 10_000
# Losing up to this many frames is reported, and losing more makes a clip unusable.
FEW_FRAMES = 5
# An interval this many times the usual one has room for a missing frame.
LONG_INTERVAL = 1.6
# Some containers round times to a millisecond.
TIME_ROUNDING = 1e-3


class VideoError(UserError):
    """A recording can't be used. `cause` holds no path, so it is fit to keep in records."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path}: {cause}")
        self.path, self.cause = path, cause

    def __reduce__(self) -> tuple[type, tuple[Path, str]]:
        """So that it can come back from a worker."""
        return VideoError, (self.path, self.cause)


class LossWarning(UserWarning):
    """A recording was read, less some frames that it has lost."""


class Frame:
    """One frame of a recording.

    Attributes:
        number: Its place, counted from 0. Lost frames keep theirs.
        seconds: When a player shows it, counted from the file's start. It never falls.
        name: The picture's stem in a folder, or `frame000001` for a video's first frame.
    """

    def __init__(
        self, number: int, seconds: float, name: str, load: Callable[[], np.ndarray]
    ) -> None:
        self.number, self.seconds, self.name = number, seconds, name
        self._load = load
        self._image: np.ndarray | None = None

    # Before Python 3.12, `cached_property` would let only one thread convert at a time.
    @property
    def image(self) -> np.ndarray:
        """Upright uint8 RGB `[height, width, 3]`, converted on first use."""
        if self._image is None:
            self._image = self._load()
        return self._image


@dataclass(frozen=True)
class Gap:
    """A stretch of a recording, in seconds, whose frames are missing or damaged.

    Attributes:
        healed: The next key frame. Frames before it are built on lost ones, and may be smeared.
        breaks_off: Whether the file stops here unfinished, so that any amount more may be lost.
    """

    start: float
    end: float
    frames: int
    healed: float
    breaks_off: bool = False

    @property
    def is_large(self) -> bool:
        return self.frames > FEW_FRAMES

    def __str__(self) -> str:
        if self.breaks_off:
            return f"whatever followed {self.start:.2f} s, where it breaks off"
        lost = f"{self.frames} frame(s) from {self.start:.2f} to {self.end:.2f} s"
        smeared = self.healed > self.end + TIME_ROUNDING
        return f"{lost}, which may smear the picture until {self.healed:.2f} s" if smeared else lost


class Video(Protocol):
    """A video file or a folder of frames, which has been looked over but not decoded.

    Attributes:
        times: When each frame should come, by the container. Decoding can show it wrong.
        end: When the last frame goes off the screen.
        interval: The usual time from one frame to the next.
    """

    path: Path
    times: np.ndarray
    end: float
    interval: float

    @property
    def gaps(self) -> list[Gap]:
        """What the latest call of `frames` has found lost so far."""

    def frames(self) -> Iterator[Frame]:
        """Every frame that can be decoded, in order. There are two or more."""


def describe_loss(gaps: Sequence[Gap]) -> str:
    """One sentence for one or more gaps."""
    named = "; ".join(map(str, gaps[:3]))
    rest = f"; and more in {len(gaps) - 3} other place(s)" if len(gaps) > 3 else ""
    return f"The file is damaged, and lost {named}{rest}."


def warn_of_loss(path: Path, gaps: Sequence[Gap]) -> None:
    if gaps:
        warnings.warn(f"{path}: {describe_loss(gaps)}", LossWarning, stacklevel=3)


def check_size(path: Path, width: int, height: int, subject: str = "It") -> None:
    if max(width, height) > MAX_SIDE:
        raise oversize(path, f"{subject} is {width}x{height}")


def oversize(path: Path, finding: str) -> VideoError:
    return VideoError(path, f"{finding}, and the limit is {MAX_SIDE:,} a side. Scale it down.")


def check_length(path: Path, frames: int) -> None:
    if frames < 2:
        raise VideoError(path, f"It has {frames} readable frame(s), and motion needs two or more.")


def check_name(path: Path) -> None:
    """Refuses a name that isn't valid text, which records couldn't hold."""
    try:
        str(path).encode()
    except UnicodeEncodeError:
        raise VideoError(path, "Its name, or its folder's, is not UTF-8. Rename it.") from None
