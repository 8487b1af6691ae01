"""Frames that aren't in a video file: a folder of pictures, or an array."""

import threading
import warnings
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from natsort import natsorted
from PIL import Image

from drm_tf.data.video.frames import Frame, Gap, VideoError, check_length, check_size, oversize
from drm_tf.errors import UserError

PICTURE_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
VIDEO_SUFFIXES = frozenset(
    {".3g2", ".3gp", ".asf", ".avi", ".dv", ".flv", ".gif", ".h264", ".hevc", ".m2ts", ".m4v"}
    | {".mjpeg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob"}
    | {".webm", ".wmv", ".y4m"}
)
ASSUMED_RATE = 30.0
# The filters that `catch_warnings` swaps belong to the whole process.
_WARNING_FILTERS = threading.Lock()


class FrameFolder:
    """A `Video` with a picture for each frame, at 30 a second."""

    def __init__(self, path: Path) -> None:
        self._pictures = [each for each in visible(path) if each.suffix.lower() in PICTURE_SUFFIXES]
        if len({picture.stem for picture in self._pictures}) < len(self._pictures):
            raise VideoError(path, "It holds frames in two formats. Keep one for each frame.")
        check_length(path, len(self._pictures))
        self.path = path
        self.interval = 1 / ASSUMED_RATE
        self.times = np.arange(len(self._pictures)) / ASSUMED_RATE
        self.end = len(self._pictures) / ASSUMED_RATE
        self.gaps: list[Gap] = []

    def frames_from(self, seconds: float) -> Iterator[Frame]:
        return islice(self.frames(), min(int(seconds * ASSUMED_RATE), len(self.times) - 1), None)

    def frames(self) -> Iterator[Frame]:
        for number, picture in enumerate(self._pictures):
            load = partial(read_picture, picture, self.path, picture.name, cv2.IMREAD_COLOR_RGB)
            yield Frame(number, number / ASSUMED_RATE, picture.stem, load)


class FrameArray:
    """A `Video` in memory, as uint8 RGB `[time, height, width, 3]`."""

    def __init__(self, frames: np.ndarray, rate: float = ASSUMED_RATE) -> None:
        if (
            frames.dtype != np.uint8
            or frames.shape[3:] != (3,)
            or len(frames) < 2
            or not frames.size
        ):
            raise UserError(
                f"The clip is {frames.dtype} {list(frames.shape)}. Give two or more RGB frames, as "
                "uint8 [time, height, width, 3]."
            )
        if not 0 < rate < np.inf:
            raise UserError(f"The rate is {rate}. Give the frames a second, above 0.")
        self.path, self._frames, self.interval = Path("The array"), frames, 1 / rate
        self.times, self.end = np.arange(len(frames)) / rate, len(frames) / rate
        self.gaps: list[Gap] = []

    def frames(self) -> Iterator[Frame]:
        for number, seconds in enumerate(self.times.tolist()):
            yield Frame(number, seconds, str(number), partial(self._frames.__getitem__, number))


def visible(folder: Path) -> list[Path]:
    """A folder's entries with 10 after 9, less hidden ones such as `._clip.mp4`."""
    paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    return natsorted(paths, key=lambda path: path.stem)


def read_picture(picture: Path, recording: Path, name: str, flags: int) -> np.ndarray:
    """Decodes a recording's frame or mask with OpenCV's `flags`, once its size is known to fit.

    Args:
        name: What messages call the picture.
    """
    damaged = VideoError(recording, f"{name} can't be decoded. Restore it, or make it again.")
    try:
        with _WARNING_FILTERS, warnings.catch_warnings(action="ignore"):
            header = Image.open(picture)
    except Image.DecompressionBombError:
        raise oversize(recording, f"{name} is far too large") from None
    except (OSError, ValueError) as error:
        raise damaged from error
    with header:
        check_size(recording, *header.size, name)
    # Unlike `imread`, `imdecode` refuses a JPEG that was cut short.
    image = cv2.imdecode(np.fromfile(picture, np.uint8), flags)
    if image is None:
        raise damaged
    return image
