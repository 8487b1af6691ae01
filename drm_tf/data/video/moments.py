"""A video's pictures at a fixed rate. Records of whole recordings and timelines both take these."""

import itertools
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from drm_tf.data.video.frames import LONG_INTERVAL, TIME_ROUNDING, Frame, Gap, Video
from drm_tf.data.video.reading import PossibleDamage, VideoFile

T = TypeVar("T")

# A multiple of three, so that the modern model looks at the same frames however it is fed.
CHUNK_STEPS = 33


def in_chunks(frames: Iterator[T]) -> Iterator[list[T]]:
    """A few seconds' frames at a time. The next are decoded while these are used."""
    with ThreadPoolExecutor(1) as decoder:
        chunk = list(itertools.islice(frames, CHUNK_STEPS + 1))
        while chunk:
            following = decoder.submit(list, itertools.islice(frames, CHUNK_STEPS))
            yield chunk
            chunk = following.result()


def frames_every(video: Video, step: float, start: float = 0.0) -> Iterator[Frame]:
    """The frame for each moment `start + n * step`: the next, or one that is being held."""
    return _at_moments(video.frames(), video.interval, step, start)


def needed_frames_every(video: Video, step: float) -> Iterator[Frame]:
    """The same frames from the start of a whole video, with as few others decoded as can be."""
    given = 0
    if isinstance(video, VideoFile):
        listed = (Frame(n, time, "", partial(np.empty, 0)) for n, time in enumerate(video.times))
        numbers = [frame.number for frame in _at_moments(listed, video.interval, step, 0.0)]
        with suppress(PossibleDamage):
            for frame in video.frames_among(numbers):
                given += 1
                yield frame
            return
    yield from itertools.islice(frames_every(video, step), given, None)


def _at_moments(
    frames: Iterable[Frame], interval: float, step: float, start: float
) -> Iterator[Frame]:
    moment, before = 0, None
    soon = LONG_INTERVAL * interval
    for frame in frames:
        while (wait := frame.seconds - (start + moment * step)) >= -TIME_ROUNDING:
            yield before if before and wait > soon else frame
            moment += 1
        before = frame


@dataclass(frozen=True)
class Moments:
    """`count` moments that lie `step` apart, and then `padding` more that repeat the last."""

    start: float
    step: float
    count: int
    padding: int


class Resampled:
    """A `Video` with one frame for each of some moments in another. Frames keep their numbers."""

    def __init__(self, video: Video, moments: Moments) -> None:
        self._video, self._moments = video, moments
        self.path, self.interval = video.path, video.interval
        self.times = moments.start + moments.step * np.arange(moments.count + moments.padding)
        self.end = float(self.times[-1]) + moments.step

    @property
    def gaps(self) -> list[Gap]:
        end = self._moments.start + self._moments.count * self._moments.step
        return [gap for gap in self._video.gaps if gap.start < end]

    def frames(self) -> Iterator[Frame]:
        chosen = frames_every(self._video, self._moments.step, self._moments.start)
        chosen = itertools.islice(chosen, self._moments.count)
        # After its last frame comes, a video still shows that one.
        frame = next(chosen, None) or deque(self._video.frames(), maxlen=1)[0]
        lock = threading.Lock()
        for seconds in self.times.tolist():
            yield Frame(frame.number, seconds, frame.name, partial(_image, frame, lock))
            if (following := next(chosen, frame)) is not frame:
                frame, lock = following, threading.Lock()


def _image(frame: Frame, lock: threading.Lock) -> np.ndarray:
    """A frame that repeats may be asked for by several threads, and only one may convert it."""
    with lock:
        return frame.image
