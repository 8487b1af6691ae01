"""Any video that can be read, as short pieces that a browser can play."""

import io
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from drm_tf.data.video import Frame, VideoError, open_recording
from drm_tf.data.video.frames import TIME_ROUNDING
from drm_tf.data.video.writing import ENCODERS, Codec, encode

MAX_SECONDS, MAX_SIDE = 12, 854
# Converting each frame of a large picture would make her wait.
RATE, LARGE_RATE, LARGE_PIXELS = 30, 15, 1280 * 720
CODEC = Codec("libx264", {**ENCODERS[".mp4"].options, "preset": "ultrafast", "threads": "1"})
# In fragments, which a page can join as they come.
LAYOUT = {"movflags": "frag_keyframe+empty_moov+default_base_moof"}

# Looking over a long file takes seconds, and keeping what that found takes little memory.
_opened = lru_cache(maxsize=256)(open_recording)


def piece_of(video: Path, start: float, seconds: float) -> bytes:
    """A silent MP4 of this time. Before the first frame and after the last, that one is held."""
    frames = _opened(video).frames_from(start)
    if (first := next(frames, None)) is None:
        raise VideoError(video, f"It is damaged at {start:.1f} s.")
    height, width = first.image.shape[:2]
    rate = LARGE_RATE if height * width > LARGE_PIXELS else RATE
    # H.264 needs even sides.
    scale = min(MAX_SIDE / max(height, width), 1)
    size = [max(2 * round(scale * side / 2), 2) for side in (width, height)]
    times = start + np.arange(max(round(min(seconds, MAX_SECONDS) * rate), 1)) / rate
    pictures = (cv2.resize(frame.image, size) for frame in _shown_at(times, first, frames))
    encode(piece := io.BytesIO(), pictures, rate, CODEC, "mp4", LAYOUT)
    return piece.getvalue()


def _shown_at(times: np.ndarray, shown: Frame, later: Iterator[Frame]) -> Iterator[Frame]:
    following = next(later, None)
    for time in times:
        while following and following.seconds <= time + TIME_ROUNDING:
            shown, following = following, next(later, None)
        yield shown
