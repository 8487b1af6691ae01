"""Streaming the frames of a video file, or of a folder of pictures."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count
from pathlib import Path

import cv2
import numpy as np
from natsort import natsorted

from drm_tf.errors import UserError

PICTURE_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
ASSUMED_RATE = 30.0
MAX_SIDE = 10_000
UNDECODED = -1
# Whole files with odd headers decode to over 80% of their stated duration.
MIN_DECODED_SHARE = 0.7

# OpenCV otherwise takes a long run of audio and data packets for the end of the video.
os.environ.setdefault("OPENCV_FFMPEG_READ_ATTEMPTS", "1000000")


class VideoError(UserError):
    """A recording can't be used. `cause` holds no path, so it is fit to keep in records."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path}: {cause}")
        self.cause = cause


@dataclass(frozen=True)
class Frame:
    """One frame of a recording.

    Attributes:
        number: Its place, counted from 0.
        seconds: Its time, which starts at 0 and always rises.
        name: The picture's stem in a folder, or `frame000001` for a video's first frame.
    """

    number: int
    seconds: float
    name: str
    load: Callable[[], np.ndarray]

    @cached_property
    def image(self) -> np.ndarray:
        """Upright RGB, converted on first use, which must come before the next frame is read."""
        return cv2.cvtColor(self.load(), cv2.COLOR_BGR2RGB)


def read_frames(path: Path) -> Iterator[Frame]:
    """Yields every frame in order. A file that was cut short raises after its last frame."""
    length = 0
    for frame in _folder_frames(path) if path.is_dir() else _video_frames(path):
        length += 1
        yield frame
    if length < 2:
        raise VideoError(path, f"It has {length} readable frame(s), and motion needs two or more.")


def stated_length(path: Path) -> tuple[int, float]:
    """The frame count and rate that a recording claims, without decoding. Both can be wrong."""
    if path.is_dir():
        return len(_pictures(path)), ASSUMED_RATE
    with _opened(path) as capture:
        return _header(capture)


def expected_times(path: Path) -> np.ndarray:
    """Each frame's time by the container's packets, which are quick to read and seldom wrong."""
    if path.is_dir():
        return np.arange(len(_pictures(path))) / ASSUMED_RATE
    stamps = []
    with _opened(path) as capture:
        capture.set(cv2.CAP_PROP_FORMAT, UNDECODED)
        while capture.grab():
            stamps.append(capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)
    return np.sort(stamps) - min(stamps, default=0)


def check_name(path: Path) -> None:
    """Refuses a name that isn't valid text, which would crash OpenCV."""
    try:
        str(path).encode()
    except UnicodeEncodeError:
        raise VideoError(path, "Its name, or its folder's, is not UTF-8. Rename it.") from None


def visible(folder: Path) -> list[Path]:
    """A folder's entries with 10 after 9, less hidden ones such as `._clip.mp4`."""
    paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    return natsorted(paths, key=lambda path: path.stem)


def _pictures(folder: Path) -> list[Path]:
    pictures = [path for path in visible(folder) if path.suffix.lower() in PICTURE_SUFFIXES]
    if len({picture.stem for picture in pictures}) < len(pictures):
        raise VideoError(folder, "It holds frames in two formats. Keep one picture for each frame.")
    return pictures


def _folder_frames(folder: Path) -> Iterator[Frame]:
    for number, picture in enumerate(_pictures(folder)):
        yield Frame(number, number / ASSUMED_RATE, picture.stem, partial(_load_picture, picture))


def _load_picture(picture: Path) -> np.ndarray:
    # Unlike `imread`, `imdecode` refuses a JPEG that was cut short.
    encoded = np.fromfile(picture, np.uint8)
    image = cv2.imdecode(encoded, cv2.IMREAD_COLOR) if encoded.size else None
    if image is None:
        raise VideoError(picture.parent, f"{picture.name} can't be decoded. Restore or remove it.")
    _check_size(picture.parent, image.shape[1], image.shape[0])
    return image


def _video_frames(path: Path) -> Iterator[Frame]:
    with _opened(path) as capture:
        stated_count, rate = _header(capture)
        current: int | None = None

        def load(number: int) -> np.ndarray:
            if number != current:
                raise RuntimeError("Take a frame's image before reading the next frame.")
            decoded, image = capture.retrieve()
            if not decoded:
                raise VideoError(path, f"Frame {number + 1} can't be decoded. Re-encode the file.")
            return image

        origin = seconds = 0.0
        for number in count():
            current = None
            if not capture.grab():
                break
            current, stamp = number, capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            if number == 0:
                origin = stamp
            else:
                # The frames that a decoder holds back until the end can come without a time.
                seconds = stamp - origin if stamp - origin > seconds else seconds + 1 / rate
            yield Frame(number, seconds, f"frame{number + 1:06d}", partial(load, number))

    reached, stated = origin + seconds + 1 / rate, stated_count / rate
    if reached < MIN_DECODED_SHARE * stated:
        raise VideoError(
            path,
            f"It ends after {reached:.1f} s of a stated {stated:.1f} s. Copy it again, "
            "or re-encode it if it is whole.",
        )


@contextmanager
def _opened(path: Path) -> Iterator[cv2.VideoCapture]:
    if not path.is_file():
        raise VideoError(path, "There is no such file. Check its name and folder.")
    if path.stat().st_size == 0:
        raise VideoError(path, "The file is empty. Copy it again.")
    check_name(path.absolute())
    # FFmpeg would read a relative name such as `10:30.mp4` as a protocol.
    capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
    try:
        if not capture.isOpened():
            raise VideoError(path, "It can't be read as a video. Copy it again, or re-encode it.")
        width, height = cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT
        _check_size(path, int(capture.get(width)), int(capture.get(height)))
        yield capture
    finally:
        capture.release()


def _header(capture: cv2.VideoCapture) -> tuple[int, float]:
    rate = capture.get(cv2.CAP_PROP_FPS)
    return max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0), rate if rate > 0 else ASSUMED_RATE


def _check_size(path: Path, width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE:
        raise VideoError(
            path, f"It is {width}x{height}, and the limit is {MAX_SIDE:,} a side. Scale it down."
        )
