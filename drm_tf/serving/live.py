"""Frames from a camera, a pipe or a stream's address, kept to the clock."""

import math
import queue
import re
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import av
from av.container import InputContainer

from drm_tf.data.video import Frame
from drm_tf.data.video.folders import ASSUMED_RATE
from drm_tf.data.video.frames import check_size
from drm_tf.data.video.packets import DECODER_OPTIONS
from drm_tf.data.video.pixels import Display
from drm_tf.errors import UserError
from drm_tf.progress import say
from drm_tf.serving.stream import MAX_PAUSE_SECONDS

OPENING_SECONDS, LOST_SECONDS = 10.0, 20.0
# Frames are dropped once the work is this far behind, and left undecoded at the second.
MAX_LAG_SECONDS, MAX_DECODING_LAG_SECONDS = 0.5, 3.0
REPORT_SECONDS, POLL_SECONDS = 10.0, 0.1
MAX_PACKETS = 256
# A stamp that falls, or outruns the wall clock, by more than this is from a new clock.
MAX_FALL_SECONDS, MAX_LEAP_SECONDS = 0.5, 10.0
# By default FFmpeg studies a stream for five seconds before it gives a frame.
OPTIONS = {**DECODER_OPTIONS, "analyzeduration": "500000", "rtsp_flags": "prefer_tcp"}
# FFmpeg makes up the times of these, at 25 frames a second.
UNTIMED = ("mpjpeg", "jpeg_pipe")
# These come in bursts, with seconds of silence between.
SEGMENTED = ("hls", "dash")


@dataclass
class SteadyClock:
    """Turns a source's stamps, which may fall, start again or leap, into seconds from 0 on."""

    interval: float
    seconds: float = 0.0
    _stamp: float | None = None
    _arrival: float = 0.0

    def tell(self, stamp: float, arrival: float) -> float:
        step = 0.0 if self._stamp is None else stamp - self._stamp
        waited = arrival - self._arrival
        if -MAX_FALL_SECONDS <= step < 0:
            return self.seconds
        if step < 0 or step > waited + MAX_LEAP_SECONDS:
            step = max(waited, self.interval)
        self.seconds += step
        self._stamp, self._arrival = stamp, arrival
        return self.seconds


class LiveSource:
    """A thread takes packets as they come, so that the source never waits for the model.

    Args:
        stop: Ends `frames` when it is set.

    Attributes:
        name: The address, less any password or token.
        rate: The frames a second that it states, once a frame has come.
        dropped: How many frames were left out to keep to the clock.
    """

    def __init__(self, address: str, stop: threading.Event) -> None:
        self._address, self._stop = address, stop
        self._is_address = "://" in address
        self._is_camera = not self._is_address and Path(address).is_char_device()
        self.name = re.sub(r"(?<=://).*@|\?.*", "", address) if self._is_address else address
        self.rate, self.dropped = ASSUMED_RATE, 0
        # Each packet with when it came, and at last why no more will.
        self._packets: queue.Queue[tuple[av.Packet, float] | Exception] = queue.Queue(MAX_PACKETS)
        self._finished = threading.Event()
        self._timed, self._bursts, self._is_file, self._length = True, False, False, 0.0
        self._clock = SteadyClock(1 / ASSUMED_RATE)
        self._frames, self._reported_at = 0, -math.inf
        # The wall clock less the source's, when the work was last level with the source.
        self._level: float | None = None

    def frames(self) -> Generator[Frame | None, None, None]:
        """The frames that there is time for, and `None` when the source has fallen silent."""
        threading.Thread(target=self._receive, daemon=True).start()
        is_behind = False
        try:
            for frame in self._decode():
                # Once behind, it catches up fully, so that gaps are few.
                is_behind = bool(frame) and self._lag() > (0 if is_behind else MAX_LAG_SECONDS)
                if is_behind:
                    self._drop()
                else:
                    yield frame
        finally:
            self._finished.set()
            if self.dropped:
                say(f"Dropped {self.dropped} frame(s) in all.")

    def _drop(self) -> None:
        self.dropped += 1
        if time.monotonic() >= self._reported_at + REPORT_SECONDS:
            self._reported_at = time.monotonic()
            say(
                "warning: This machine is falling behind, and drops frames to keep to the clock "
                f"({self.dropped} so far). Try a smaller picture, or a lighter model."
            )

    def _lag(self) -> float:
        offset = time.monotonic() - self._clock.seconds
        self._level = offset if self._level is None else self._level
        # A file at an address waits for its reader, so it is never skipped through.
        return 0.0 if self._is_file else offset - self._level

    def _decode(self) -> Iterator[Frame | None]:
        display, needs_key = None, False
        for received in self._take():
            if received is None:
                yield None
                continue
            packet, arrival = received
            if self._level is not None and self._lag() > MAX_DECODING_LAG_SECONDS:
                needs_key = True
            if needs_key and packet.size:
                is_fresh = self._bursts or time.monotonic() - arrival <= MAX_LAG_SECONDS
                if not (packet.is_keyframe and is_fresh):
                    self._drop()
                    continue
                needs_key, self._level = False, None
            try:
                pictures = packet.decode()
            except av.FFmpegError:  # A stream that is joined midway heals at its next key frame.
                continue
            for picture in pictures:
                assert isinstance(picture, av.VideoFrame)
                check_size(Path(self.name), picture.width, picture.height)
                display = display or Display(picture)
                stamp = picture.time if self._timed and picture.pts is not None else arrival
                seconds = self._clock.tell(stamp, stamp if self._is_file else arrival)
                self._frames += 1
                yield Frame(self._frames - 1, seconds, "", partial(display.show, picture))

    def _take(self) -> Iterator[tuple[av.Packet, float] | None]:
        heard, is_silent = time.monotonic(), False
        while not self._stop.is_set():
            if self._packets.empty():
                self._level = None
            try:
                received = self._packets.get(timeout=POLL_SECONDS)
            except queue.Empty:
                pauses = self._frames and not (self._bursts or self._is_file or is_silent)
                if pauses and time.monotonic() - heard > MAX_PAUSE_SECONDS:
                    is_silent = True
                    say(f"{self.name} has fallen silent. Waiting up to {LOST_SECONDS:g} s.")
                    yield None
                continue
            if isinstance(received, Exception):
                self._explain_end(received)
                return
            yield received
            heard, is_silent = time.monotonic(), False

    def _explain_end(self, cause: Exception) -> None:
        """Raises, unless this is the proper end of a pipe or of a file at an address."""
        if not isinstance(cause, av.FFmpegError | EOFError):
            raise cause
        seconds, reason = self._clock.seconds, getattr(cause, "strerror", None) or str(cause)
        if isinstance(cause, av.ExitError):
            reason = "nothing came in time"
        remedy = "Check the address, and that the stream is running."
        if self._is_camera:
            remedy = "Check that it is plugged in and not in use, and that you may read it."
        if not self._frames:
            raise UserError(f"Could not get video from {self.name} ({reason}). {remedy}")
        may_end = self._is_file or not (self._is_address or self._is_camera)
        is_whole = seconds >= self._length - MAX_PAUSE_SECONDS
        if isinstance(cause, av.FFmpegError) or not (may_end and is_whole):
            raise UserError(f"Lost {self.name} after {seconds:.1f} s ({reason}). {remedy}")

    def _receive(self) -> None:
        container = None
        try:
            container = av.open(
                self._address,
                format="v4l2" if self._is_camera else None,
                options=OPTIONS,
                metadata_errors="ignore",
                timeout=(OPENING_SECONDS, LOST_SECONDS),
            )
            self._pass_on(container)
        except Exception as error:  # The thread that reads the frames reports it.
            self._put(error)
        finally:
            # Packets that still wait need their stream.
            self._finished.wait()
            if container:
                container.close()

    def _pass_on(self, container: InputContainer) -> None:
        video = container.streams.best("video")
        if not isinstance(video, av.VideoStream) or video.codec_context is None:
            raise EOFError("it holds no picture")
        video.codec_context.options = dict(DECODER_OPTIONS)
        kind, flags = container.format.name, av.format.Flags(container.format.flags)
        self._timed = kind not in UNTIMED and av.format.Flags.no_timestamps not in flags
        self._bursts = kind in SEGMENTED
        if container.duration and container.duration > 0:
            own = video.duration * video.time_base if video.duration and video.time_base else None
            self._length = float(own or container.duration / av.time_base)
        has_size = self._timed and not self._bursts and (container.size or 0) > 0
        self._is_file = has_size or self._length > 0
        self.rate = float(video.guessed_rate or ASSUMED_RATE) if self._timed else ASSUMED_RATE
        self._clock.interval = 1 / self.rate
        for packet in container.demux(video):
            if not self._put((packet, time.monotonic())):
                return
        raise EOFError("it stopped sending")

    def _put(self, received: tuple[av.Packet, float] | Exception) -> bool:
        while not self._finished.is_set():
            with suppress(queue.Full):
                self._packets.put(received, timeout=POLL_SECONDS)
                return True
        return False
