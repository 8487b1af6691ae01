"""Sampling clips from a recording. Records and prediction both take their frames from here."""

import hashlib
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from drm_tf.data.decoding import Frame, VideoError, expected_times, read_frames
from drm_tf.data.sampling import Sampling, to_stored_size

__all__ = ["Frame", "Picture", "Sample", "Span", "read_frames", "sample_clip", "sample_spans"]

DIGEST_FRAMES = 5
# Some containers round times to a millisecond.
TIME_ROUNDING = 1e-3
# People round the last clip's end up.
MAX_OVERRUN_SECONDS = 0.5


@dataclass(frozen=True, order=True)
class Span:
    """Part of a recording from `start` up to `end`, in seconds or else in frames counted from 0."""

    start: float = 0.0
    end: float = math.inf
    in_frames: bool = False

    def place_of(self, frame: Frame) -> float:
        return frame.number if self.in_frames else frame.seconds + TIME_ROUNDING

    def length_among(self, times: np.ndarray) -> int:
        """How many frames it holds of a recording whose frames have these times."""
        if self.in_frames:
            return len(times[int(self.start) : int(min(self.end, len(times)))])
        first, stop = np.searchsorted(times, np.array([self.start, self.end]) - TIME_ROUNDING)
        return int(stop - first)


@dataclass(frozen=True)
class Picture:
    """A frame that was kept. `size` is its width and height before conversion."""

    name: str
    number: int
    size: tuple[int, int]
    image: np.ndarray


class Sample:
    """The chosen frames of one span, gathered as they stream past.

    Attributes:
        pictures: Each chosen frame once, in time order.
        samplings: `[count, 20]` positions in `pictures`.
        first: The number of the span's first frame in the recording.
        length: The frames in the span. The choice holds only if this is `expected_length`.
    """

    def __init__(self, expected_length: int, indices: np.ndarray) -> None:
        chosen, positions = np.unique(indices, return_inverse=True)
        self.expected_length = expected_length
        self.pictures: list[Picture] = []
        self.samplings: np.ndarray = positions.reshape(indices.shape)
        self.first = self.length = 0
        self._began = self._reached = 0.0
        self._chosen = set(chosen.tolist())
        self._hashed = set(np.linspace(0, expected_length - 1, DIGEST_FRAMES).astype(int).tolist())
        self._hash = hashlib.sha256(str(expected_length).encode())

    def add(self, frame: Frame, convert: Callable[[np.ndarray], np.ndarray]) -> None:
        if self.length == 0:
            self.first, self._began = frame.number, frame.seconds
        if self.length in self._hashed:
            self._hash.update(frame.image.data)
        if self.length in self._chosen:
            height, width = frame.image.shape[:2]
            picture = Picture(frame.name, frame.number, (width, height), convert(frame.image))
            self.pictures.append(picture)
        self.length += 1
        self._reached = frame.seconds

    @property
    def seconds(self) -> float:
        return (self._reached - self._began) * self.length / (self.length - 1)

    @property
    def digest(self) -> str:
        """A hash of the span's length and pixels, which is the same under any sampling."""
        return self._hash.hexdigest()[:32]


def sample_clip(path: Path, sampling: Sampling) -> np.ndarray:
    """The frames that evaluation sees of a whole file: uint8 `[evaluated, 20, 160, 320, 3]`."""
    evaluated = list(sampling.evaluated)
    [(_, sample)] = sample_spans(path, [Span()], lambda length: sampling.indices(length)[evaluated])
    if isinstance(sample, VideoError):
        raise sample
    return np.stack([picture.image for picture in sample.pictures])[sample.samplings]


def sample_spans(
    path: Path,
    spans: Iterable[Span],
    indices: Callable[[int], np.ndarray],
    convert: Callable[[np.ndarray], np.ndarray] = to_stored_size,
) -> Iterator[tuple[Span, Sample | VideoError]]:
    """Yields each span's sample, or what is wrong with it, as soon as the span has gone past.

    Which frames to keep depends on a span's length, which is known only at its end. So lengths
    are taken from the container, and the recording is decoded again only if they were wrong.

    Args:
        indices: The frames to keep of a span with this many.
        convert: Applied to each kept frame, so that no frame is held at full size.
    """
    lengths = dict.fromkeys(spans, 0)
    try:
        times = expected_times(path)
        lengths = {span: span.length_among(times) for span in lengths}
        for _ in range(2):
            for span, sample in _read_once(path, dict(lengths), indices, convert):
                if isinstance(sample, Sample) and sample.length != sample.expected_length:
                    lengths[span] = sample.length
                else:
                    del lengths[span]
                    yield span, sample
            if not lengths:
                return
        raise VideoError(path, "It changed while it was being read. Try again.")
    except VideoError as error:
        for span in lengths:
            yield span, error


def _read_once(
    path: Path,
    lengths: dict[Span, int],
    indices: Callable[[int], np.ndarray],
    convert: Callable[[np.ndarray], np.ndarray],
) -> Iterator[tuple[Span, Sample | VideoError]]:
    def checked(sample: Sample) -> Sample | VideoError:
        if sample.length < 2:
            return VideoError(path, "Its times hold fewer than two frames. Widen them.")
        return sample

    waiting = deque(sorted(lengths))
    running: dict[Span, Sample] = {}
    for frame in read_frames(path):
        while waiting and waiting[0].place_of(frame) >= waiting[0].start:
            span = waiting.popleft()
            running[span] = Sample(lengths[span], indices(lengths[span]))
        for span in list(running):
            if span.place_of(frame) < span.end:
                running[span].add(frame, convert)
            else:
                yield span, checked(running.pop(span))
        if not waiting and not running:
            return

    duration = frame.seconds * (frame.number + 1) / frame.number
    outside = VideoError(path, f"Its times lie outside the recording, of {duration:.1f} s.")
    for span, sample in running.items():
        overruns = not span.in_frames and duration + MAX_OVERRUN_SECONDS < span.end < math.inf
        yield span, outside if overruns else checked(sample)
    for span in waiting:
        yield span, outside
