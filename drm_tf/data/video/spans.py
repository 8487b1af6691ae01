"""Sampling clips from a recording as its frames stream past."""

import hashlib
import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from drm_tf.data.sampling import Sampling, is_even
from drm_tf.data.video.frames import (
    FEW_FRAMES,
    TIME_ROUNDING,
    Frame,
    Gap,
    Video,
    VideoError,
    describe_loss,
    warn_of_loss,
)
from drm_tf.data.video.moments import Moments, Resampled
from drm_tf.data.video.reading import open_recording
from drm_tf.hardware import CORES

DIGEST_FRAMES = 5
# People round the last clip's end up.
MAX_OVERRUN_SECONDS = 0.5

# From the `[frames + 1]` times at which a span's frames come and its last one goes, to the
# `[samplings, 20]` frames to keep.
Choice = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, order=True)
class Span:
    """Part of a recording from `start` up to `end`, in seconds or else in frames counted from 0."""

    start: float = 0.0
    end: float = math.inf
    in_frames: bool = False

    def place_of(self, frame: Frame) -> float:
        return frame.number if self.in_frames else frame.seconds + TIME_ROUNDING

    def edges_in(self, recording: Video) -> np.ndarray:
        """When its frames should come, and then when the last should go: `[frames + 1]`."""
        times = recording.times
        if self.in_frames:
            first, stop = (int(min(place, len(times))) for place in (self.start, self.end))
        else:
            first, stop = np.searchsorted(times, np.array([self.start, self.end]) - TIME_ROUNDING)
        after = times[stop] if stop < len(times) else recording.end
        return np.append(times[first:stop], self.clipped(after))

    def clipped(self, seconds: float) -> float:
        return seconds if self.in_frames else min(seconds, self.end)


@dataclass(frozen=True)
class Picture:
    """A frame that was kept. `size` is its width and height before conversion."""

    name: str
    number: int
    size: tuple[int, int]
    image: np.ndarray


class BoundedPool(ThreadPoolExecutor):
    """A thread for each core. `submit` waits while they are behind, so frames can't pile up."""

    def __init__(self) -> None:
        super().__init__(CORES)
        self._room = threading.Semaphore(2 * CORES)

    def submit(self, task: Callable[..., Any], /, *args: Any, **named: Any) -> Future[Any]:
        self._room.acquire()
        future = super().submit(task, *args, **named)
        future.add_done_callback(lambda _: self._room.release())
        return future


class Sample:
    """The chosen frames of one span.

    Attributes:
        samplings: `[count, 20]` positions in `pictures`.
        length: The frames in the span.
        edges: When each of them came, and then when the last one went.
        gaps: The few frames that it lost, if any.
    """

    def __init__(self, expected_edges: np.ndarray, choose: Choice, digested: bool) -> None:
        self._choose, self._expected_length = choose, len(expected_edges) - 1
        self._indices = choose(expected_edges) if self._expected_length > 1 else np.zeros(0, int)
        chosen, positions = np.unique(self._indices, return_inverse=True)
        self.samplings: np.ndarray = positions.reshape(self._indices.shape)
        self.length = 0
        self.edges: list[float] = []
        self.gaps: list[Gap] = []
        self._pictures: list[Future[Picture]] = []
        self._chosen = set(chosen.tolist())
        hashed = np.linspace(0, self._expected_length - 1, DIGEST_FRAMES if digested else 0)
        self._hashed = set(hashed.astype(int).tolist())
        self._hash = hashlib.sha256(str(self._expected_length).encode())

    def add(self, frame: Frame, keep: Callable[[], Future[Picture]]) -> None:
        if self.length in self._hashed:
            self._hash.update(frame.image.data)
        if self.length in self._chosen:
            self._pictures.append(keep())
        self.edges.append(frame.seconds)
        self.length += 1

    @property
    def is_as_expected(self) -> bool:
        """Whether the frames that were kept are the ones that the true times call for."""
        return self.length == self._expected_length and np.array_equal(
            self._indices, self._choose(np.array(self.edges))
        )

    @property
    def pictures(self) -> list[Picture]:
        """Each chosen frame once, in time order. It waits for them, and may raise `VideoError`."""
        return [picture.result() for picture in self._pictures]

    @property
    def seconds(self) -> float:
        if is_even(np.array(self.edges)):
            return (self.edges[-2] - self.edges[0]) * self.length / (self.length - 1)
        return self.edges[-1] - self.edges[0]

    @property
    def digest(self) -> str:
        """A hash of the span's length and pixels, which is the same under any sampling."""
        return self._hash.hexdigest()[:32]


def sample_clip(
    video: Path | Video,
    sampling: Sampling,
    convert: Callable[[np.ndarray], np.ndarray],
    span: Span | None = None,
) -> np.ndarray:
    """The frames that evaluation sees of a clip, converted: `[evaluated, 20, height, width, 3]`."""
    spans, choose = [span or Span()], sampling.evaluated_at
    with BoundedPool() as pool:
        [(_, sample)] = sample_spans(video, spans, choose, convert, pool, digested=False)
    if isinstance(sample, VideoError):
        raise sample
    warn_of_loss(video if isinstance(video, Path) else video.path, sample.gaps)
    return np.stack([picture.image for picture in sample.pictures])[sample.samplings]


def sample_spans(
    video: Path | Video,
    spans: Iterable[Span],
    choose: Choice,
    convert: Callable[[np.ndarray], np.ndarray],
    pool: BoundedPool,
    threads: int = 0,
    moments: Moments | None = None,
    digested: bool = True,
) -> Iterator[tuple[Span, Sample | VideoError]]:
    """Yields each span's sample, or what is wrong with it, as soon as the span has gone past.

    Which frames to keep depends on all of a span's times. So they are taken from the container,
    and the recording is decoded again only if they were wrong.

    Args:
        convert: Applied to each kept frame in the `pool`, so that none is held at full size.
        threads: For decoding. With 0, it uses all cores.
        moments: If given, the spans are of these, and not of the recording's own frames.
        digested: Whether the samples' digests are wanted. Each costs five whole frames.
    """

    def to_picture(frame: Frame) -> Picture:
        height, width = frame.image.shape[:2]
        return Picture(frame.name, frame.number, (width, height), convert(frame.image))

    begin = partial(Sample, choose=choose, digested=digested)
    edges = dict.fromkeys(spans, np.empty(0))
    try:
        recording = open_recording(video, threads) if isinstance(video, Path) else video
        if moments:
            recording = Resampled(recording, moments)
        edges = {span: span.edges_in(recording) for span in edges}
        for _ in range(2):
            for span, sample in _read_once(
                recording, dict(edges), begin, lambda frame: pool.submit(to_picture, frame)
            ):
                if isinstance(sample, Sample) and not sample.is_as_expected:
                    edges[span] = np.array(sample.edges)
                else:
                    del edges[span]
                    yield span, sample
            if not edges:
                return
        raise VideoError(recording.path, "It changed while it was being read. Try again.")
    except VideoError as error:
        for span in edges:
            yield span, error


def _read_once(
    recording: Video,
    edges: dict[Span, np.ndarray],
    begin: Callable[[np.ndarray], Sample],
    keep: Callable[[Frame], Future[Picture]],
) -> Iterator[tuple[Span, Sample | VideoError]]:
    waiting = deque(sorted(edges))
    running: dict[Span, Sample] = {}
    for frame in recording.frames():
        while waiting and waiting[0].place_of(frame) >= waiting[0].start:
            span = waiting.popleft()
            running[span] = begin(edges[span])
        keep_once = cache(partial(keep, frame))
        for span in list(running):
            if span.place_of(frame) < span.end:
                running[span].add(frame, keep_once)
            else:
                yield span, _finished(recording, span, running.pop(span), frame.seconds)
        if not waiting and not running:
            return

    end = max(recording.end, frame.seconds)
    for span in (*running, *waiting):
        sample = running.get(span) or begin(edges[span])
        overruns = not span.in_frames and end + MAX_OVERRUN_SECONDS < span.end < math.inf
        if overruns or span.start >= (frame.number + 1 if span.in_frames else end):
            cause = f"Its times lie outside the recording, of {end:.1f} s."
            yield span, VideoError(recording.path, cause)
        else:
            yield span, _finished(recording, span, sample, end)


def _finished(recording: Video, span: Span, sample: Sample, now: float) -> Sample | VideoError:
    sample.edges.append(span.clipped(now))
    start, end = (sample.edges[0], now) if span.in_frames else (span.start, span.end)
    sample.gaps, cause = loss_between(start, end, recording.gaps, recording.interval)
    first = float(recording.times[0])
    if not cause and end <= first:
        cause = f"Its times lie outside the picture, which starts at {first:.1f} s."
    elif not cause and sample.length < 2:
        cause = "Its times hold fewer than two frames. Widen them."
    return VideoError(recording.path, cause) if cause else sample


def loss_between(
    start: float, end: float, gaps: Iterable[Gap], interval: float
) -> tuple[list[Gap], str]:
    """The gaps that touch this time, and the cause if they make it unusable."""
    own = [g for g in gaps if g.start + TIME_ROUNDING < end and start + TIME_ROUNDING < g.healed]
    if sum(_frames_spoilt(gap, start, end, interval) for gap in own) > FEW_FRAMES:
        return own, f"{describe_loss(own)} Copy it again, or leave that part out."
    return own, ""


def _frames_spoilt(gap: Gap, start: float, end: float, interval: float) -> float:
    """How many a gap costs the time from `start` to `end`. A large one smears past recognition."""
    if gap.is_large and start <= gap.start and gap.end <= end:
        return gap.frames
    overlap = min(end, gap.healed if gap.is_large else gap.end) - max(start, gap.start)
    return min(max(round(overlap / interval), 0), gap.frames)
