"""Decoding a recording: each frame at the time that a player shows it, and no loss unnoticed."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from statistics import fmean

import av
import numpy as np
from av.container import InputContainer

from drm_tf.data.video.folders import FrameFolder
from drm_tf.data.video.frames import (
    LONG_INTERVAL,
    TIME_ROUNDING,
    Frame,
    Gap,
    VideoError,
    check_length,
    check_size,
    warn_of_loss,
)
from drm_tf.data.video.packets import (
    DECODER_OPTIONS,
    NEIGHBOURS,
    demux,
    is_placeholder,
    opened,
    read_packets,
)
from drm_tf.data.video.pixels import Display
from drm_tf.data.video.truncation import check_whole

# A whole file can have packets without a picture of their own: a second field, or a reference
# that is never shown. It doesn't have more than this many in a row.
MAX_SILENT_PACKETS = 2
# Some containers seek only roughly.
SEEK_MARGIN_SECONDS = 0.5


class PossibleDamage(Exception):
    """A video has to be read frame by frame."""


def read_frames(path: str | Path) -> Iterator[Frame]:
    """Yields every frame of a video file or a folder of pictures, and warns of any that are lost.

    Raises:
        VideoError: If it can't be read, or is shorter than it states.
    """
    recording = open_recording(Path(path))
    try:
        yield from recording.frames()
    finally:
        warn_of_loss(recording.path, recording.gaps)


def open_recording(path: Path, threads: int = 0) -> "FrameFolder | VideoFile":
    """Looks over a video file or a folder of pictures. With 0 `threads`, all cores decode it."""
    return FrameFolder(path) if path.is_dir() else VideoFile(path, threads)


def stated_lengths(videos: Iterable[Path]) -> dict[Path, float]:
    """The seconds in each file's header, for a progress bar. The others get the mean of those."""
    stated: dict[Path, float] = dict.fromkeys(videos, 0.0)
    for path in stated:
        with suppress(VideoError), opened(path) as (container, _):
            stated[path] = max(container.duration or 0, 0) / av.time_base
    usual = fmean([seconds for seconds in stated.values() if seconds] or [1.0])
    return {path: seconds or usual for path, seconds in stated.items()}


class VideoFile:
    """A `Video` that FFmpeg decodes."""

    def __init__(self, path: Path, threads: int) -> None:
        with opened(path) as (container, stream):
            self._packets = packets = read_packets(path, container, stream)
            self._broken_off = check_whole(path, container, stream, packets)
        self.path, self._threads = path, threads
        self.times = np.sort(packets.times[packets.shown])
        self.end, self.interval = packets.end, packets.interval
        self.gaps: list[Gap] = []
        self._key_times = np.append(np.sort(packets.times[packets.key]), self.end)
        if not packets.timed and packets.corrupt[:-NEIGHBOURS].any():
            raise self._untimed_damage(int(packets.corrupt.argmax()))

    def frames_from(self, seconds: float) -> Iterator[Frame]:
        """From the last key frame at or before this time. It is for showing, and notes no loss."""
        packets, display = self._packets, None
        keys = np.flatnonzero(packets.key & (packets.times <= seconds))
        for decoded in filter(None, self._timed_pictures(int(keys.max(initial=0)))):
            picture, time, _ = decoded
            display = display or Display(picture, self.path)
            number = int(np.searchsorted(self.times, time - TIME_ROUNDING))
            yield Frame(number, time, f"frame{number + 1:06d}", partial(display.show, picture))

    def frames(self) -> Iterator[Frame]:
        self.gaps = []
        display = None
        number = count = 0
        before, troubled_at = float(self.times[0]) - self.interval, -math.inf
        for decoded in self._timed_pictures():
            if decoded is None:
                troubled_at = count
                continue
            picture, seconds, damaged = decoded
            check_size(self.path, picture.width, picture.height)
            display = display or Display(picture, self.path)
            seconds = max(seconds, before)
            troubled_at = count if damaged else troubled_at
            troubled = count - troubled_at <= NEIGHBOURS
            if not self._packets.timed and 0 < troubled_at < count - NEIGHBOURS:
                raise self._untimed_damage(troubled_at)
            number += self._note_missing(before, seconds, troubled)
            if damaged:
                self._note(seconds, seconds + self.interval, 1)
            yield Frame(number, seconds, f"frame{number + 1:06d}", partial(display.show, picture))
            number, count, before = number + 1, count + 1, seconds
        check_length(self.path, count)
        if self._packets.timed:
            self._note_missing(before, self.end, count - troubled_at <= NEIGHBOURS)
        if self._broken_off:
            end = before + self._broken_off * self.interval
            self.gaps.append(Gap(round(before, 3), end, self._broken_off, end, breaks_off=True))

    def frames_among(self, numbers: Sequence[int]) -> Iterator[Frame]:
        """The frames at these places in `times`, which never fall, as `frames` would give them.

        It decodes no other frame unless something is built on that.

        Raises:
            PossibleDamage: At the first sign of anything unusual, which only `frames` can measure.
        """
        packets, self.gaps = self._packets, []
        is_plain = packets.timed and not packets.in_turn and np.diff(self.times).all()
        if not is_plain or packets.corrupt.any() or len(packets.holes) or self._broken_off:
            raise PossibleDamage
        waiting, display = deque(numbers), None
        is_needed = np.isin(packets.times, self.times[[0, *numbers]]).tolist()
        for picture in self._pictures(is_needed):
            if picture is None or picture.is_corrupt or picture.pts not in range(len(is_needed)):
                raise PossibleDamage
            check_size(self.path, picture.width, picture.height)
            display, seconds = display or Display(picture, self.path), packets.times[picture.pts]
            if waiting and self.times[number := waiting[0]] == seconds:
                show = partial(display.show, picture)
                frame = Frame(number, float(seconds), f"frame{number + 1:06d}", show)
                while waiting and waiting[0] == number:
                    waiting.popleft()
                    yield frame
            elif waiting and self.times[waiting[0]] < seconds:
                raise PossibleDamage
        if waiting:
            raise PossibleDamage

    def _timed_pictures(self, first: int = 0) -> Iterator[tuple[av.VideoFrame, float, bool] | None]:
        """Each picture with its time and whether it is damaged, or `None` for a failed packet."""
        packets = self._packets
        place, latest, delay = -1, 0, None
        if first and packets.in_turn and packets.timed:
            # A key frame in the middle may be stored ahead of its turn, which the first never is.
            start = next(filter(None, self._pictures()), None)
            if start and start.dts is not None and start.pts is not None:
                place, latest, delay = first - 1, first, start.dts - start.pts
        for picture in self._pictures(first=first):
            if picture is None:
                yield None
                continue
            own = place + 1 if picture.pts is None else picture.pts
            passed_over = place >= 0 and own - latest > 2 * NEIGHBOURS
            latest = max(latest, own)
            if not packets.in_turn:
                place = own
            elif place < 0:
                place, delay = own, None if picture.dts is None else picture.dts - own
            elif picture.dts is None or delay is None or not packets.timed:
                place += 1
            else:
                # A decoder holds back a fixed number of pictures, to put them in order.
                place = max(picture.dts - delay, place + 1)
            past = max(place - (len(packets.times) - 1), 0)
            seconds = float(packets.times[place - past]) + past * self.interval
            flagged = own < len(packets.corrupt) and bool(packets.corrupt[own])
            yield picture, seconds, picture.is_corrupt or flagged or passed_over

    def _pictures(
        self, is_needed: Sequence[bool] = (), first: int = 0
    ) -> Iterator[av.VideoFrame | None]:
        """Decodes past errors. Packets are stamped with their numbers, which pictures then bear.

        A picture's `pts` names its own packet, and its `dts` the packet that brought it out.

        Args:
            is_needed: For each packet, whether its picture is. Any other may be left out.
        """
        with opened(self.path) as (container, stream):
            decoder = stream.codec_context
            decoder.options = dict(DECODER_OPTIONS)
            decoder.thread_type, decoder.thread_count = "AUTO", self._threads
            # In HEVC, a picture that is marked as no reference may still be one for a higher layer.
            can_skip = decoder.name == "h264"
            for number, packet in self._packets_from(container, stream, first):
                packet.pts = packet.dts = number
                if can_skip and number < len(is_needed):
                    decoder.skip_frame = "DEFAULT" if is_needed[number] else "NONREF"
                yield from _decode(decoder, packet)
            yield from _decode(decoder, None)

    def _packets_from(
        self, container: InputContainer, stream: av.VideoStream, first: int
    ) -> Iterator[tuple[int, av.Packet]]:
        """Each with its number. A seek can land anywhere, so its place in the file says where."""
        if not first:
            yield from _numbered(demux(container, stream), 0, first)
            return
        places, rest = self._packets.places, demux(container, stream)
        with suppress(av.FFmpegError, ValueError):
            margin = SEEK_MARGIN_SECONDS / float(stream.time_base or 1)
            container.seek(max(int(self._packets.stamps[first] - margin), 0), stream=stream)
        for packet in islice(rest, NEIGHBOURS):
            numbers = np.flatnonzero(places == packet.pos)
            if len(numbers) == 1 and numbers[0] <= first:
                yield from _numbered(chain([packet], rest), int(numbers[0]), first)
                return
        with opened(self.path) as (container, stream):
            yield from _numbered(demux(container, stream), 0, first)

    def _untimed_damage(self, number: float) -> VideoError:
        return VideoError(
            self.path,
            f"It is damaged at {number * self.interval:.2f} s, and a bare stream can't tell the "
            "time after that. Copy it again, or re-encode it.",
        )

    def _note_missing(self, before: float, seconds: float, troubled: bool) -> int:
        """Notes and counts the frames that should have come between two times."""
        if seconds - before < LONG_INTERVAL * self.interval:
            return 0
        first, stop = np.searchsorted(self.times, [before + TIME_ROUNDING, seconds - TIME_ROUNDING])
        missing = max(int(stop - first), 0)
        if missing <= MAX_SILENT_PACKETS and not troubled:
            missing = 0
        start = float(self.times[first]) if missing else math.inf
        starts, ends = self._packets.holes.T
        if troubled or np.any((starts < seconds) & (before < ends)):
            missing = max(missing, round((seconds - before) / self.interval) - 1)
            start = before + self.interval
        if missing:
            self._note(start, seconds, missing)
        return missing

    def _note(self, start: float, end: float, frames: int) -> None:
        if self.gaps and start - self.gaps[-1].end < NEIGHBOURS * self.interval:
            last = self.gaps.pop()
            start, frames = last.start, last.frames + frames
        healed = self._key_times[np.searchsorted(self._key_times[:-1], end - TIME_ROUNDING)]
        self.gaps.append(
            Gap(round(start, 3), round(end, 3), frames, round(max(float(healed), end), 3))
        )


def _numbered(
    packets: Iterator[av.Packet], number: int, first: int
) -> Iterator[tuple[int, av.Packet]]:
    """Those from the `first` on, given the number of the next."""
    for packet in packets:
        if not is_placeholder(packet, number):
            if number >= first:
                yield number, packet
            number += 1


def _decode(
    decoder: av.VideoCodecContext, packet: av.Packet | None
) -> list[av.VideoFrame] | list[None]:
    try:
        return decoder.decode(packet)
    except av.FFmpegError:
        return [None]
