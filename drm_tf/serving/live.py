"""Frames from a camera, a pipe or a stream's address, kept to the clock and through outages."""

import errno
import math
import queue
import threading
import time
import zlib
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import av

from drm_tf import addresses
from drm_tf.data.video import Frame
from drm_tf.data.video.folders import ASSUMED_RATE
from drm_tf.data.video.frames import check_size
from drm_tf.data.video.pixels import Display
from drm_tf.errors import UserError
from drm_tf.progress import say, warn
from drm_tf.serving.connection import POLL_SECONDS, Connection, StreamEnd
from drm_tf.serving.opening import LOST_SECONDS, LiveSettings, open_camera, open_stream
from drm_tf.serving.stream import MAX_PAUSE_SECONDS
from drm_tf.usage import option

# Frames are dropped once the work is this far behind, and left undecoded at the second.
MAX_LAG_SECONDS, MAX_DECODING_LAG_SECONDS = 0.5, 3.0
REPORT_SECONDS = 10.0
# A stamp that falls, or outruns the wall clock, by more than this is from a new clock.
MAX_FALL_SECONDS, MAX_LEAP_SECONDS = 0.5, 10.0
# More frames than a parser and a decoder hold back.
RECENT_FRAMES = 32
# More packets than the segments hold that a new connection to a playlist starts with.
RECENT_PACKETS = 2048
# Between tries it waits a tenth of the outage so far, within these limits.
RETRY_SECONDS = (0.25, 5.0)
SECURE_SCHEMES = ("https", "rtsps", "rtmps", "tls")


@dataclass
class SteadyClock:
    """Turns a source's stamps, which may fall, start again or leap, into seconds from 0 on."""

    interval: float
    seconds: float = 0.0
    _stamp: float | None = None
    _arrival: float = 0.0
    # The wall clock less this one, at each recent frame.
    _offsets: deque[float] = field(default_factory=lambda: deque(maxlen=RECENT_FRAMES))

    def tell(
        self, stamp: float, arrival: float, is_new_clock: bool = False, is_file: bool = False
    ) -> float:
        """When a file's frames arrive says nothing about their times."""
        if self._stamp is not None:
            step = stamp - self._stamp
            if -MAX_FALL_SECONDS <= step < 0 and not is_new_clock:
                return self.seconds
            if is_file:
                step = step if step >= 0 else self.interval
            elif is_new_clock or not 0 <= step <= arrival - self._arrival + MAX_LEAP_SECONDS:
                # From the promptest frame, since the last before an outage comes only after it.
                step = max(arrival - min(self._offsets) - self.seconds, self.interval)
            self.seconds += step
        self._stamp, self._arrival = stamp, arrival
        self._offsets.append(arrival - self.seconds)
        return self.seconds


class LiveSource:
    """A camera's device, a pipe or an address.

    Args:
        stop: Ends `frames` when it is set.

    Attributes:
        name: For messages. Of an address, only the scheme, the host and the port.
        rate: The frames a second that it states, once a frame has come.
        dropped: How many frames were left out to keep to the clock.
    """

    def __init__(
        self, address: str, stop: threading.Event, settings: LiveSettings | None = None
    ) -> None:
        self._stop, self._settings = stop, settings or LiveSettings()
        is_address = addresses.is_address(address)
        self._is_camera = not is_address and Path(address).is_char_device()
        self._is_pipe = not (is_address or self._is_camera)
        self._open = partial(
            open_camera if self._is_camera else open_stream, address, self._settings
        )
        self.name = addresses.shown(address) if is_address else address
        self.rate, self.dropped = ASSUMED_RATE, 0
        self._clock = SteadyClock(1 / ASSUMED_RATE)
        self._frames, self._reported_at = 0, -math.inf
        self._recent: deque[tuple[int | None, int]] = deque(maxlen=RECENT_PACKETS)
        # The wall clock less the source's, when the work was last level with the source.
        self._level: float | None = None
        self._was_silent = False
        self._connection: Connection
        # Why the latest connection ended.
        self._end: Exception | None = None

    def frames(self) -> Generator[Frame | None, None, None]:
        """The frames that there is time for, and `None` when the source is silent or lost."""
        is_behind = False
        try:
            with closing(self._through_outages()) as frames:
                for frame in frames:
                    # Once behind, it catches up fully, so that gaps are few.
                    is_behind = bool(frame) and self._lag() > (0 if is_behind else MAX_LAG_SECONDS)
                    if is_behind:
                        self._drop()
                    else:
                        yield frame
        finally:
            if self.dropped:
                say(f"Dropped {self.dropped} frame(s) in all.")

    def _through_outages(self) -> Generator[Frame | None, None, None]:
        patience, lost_at = self._settings.reconnect, 0.0
        while not self._stop.is_set():
            before, self._connection = self._frames, Connection(self._open)
            with closing(self._connection):
                yield from self._decode()
            if self._stop.is_set() or self._has_ended_properly():
                return
            if not self._frames:
                raise UserError(f"Could not get video from {self.name} {self._explanation()}")
            lost = f"Lost {self.name} after {self._clock.seconds:.1f} s"
            if self._is_pipe or self._connection.is_file or not patience:
                raise UserError(f"{lost} {self._explanation()}")
            if self._frames > before:
                lost_at = time.monotonic()
                yield None
                warn(f"{lost} ({self._reason()}). Trying again for up to {patience:g} s.")
            elif time.monotonic() - lost_at > patience:
                raise UserError(f"{lost}, and it did not come back {self._explanation()}")
            shortest, longest = RETRY_SECONDS
            self._stop.wait(min(max((time.monotonic() - lost_at) / 10, shortest), longest))

    def _drop(self) -> None:
        self.dropped += 1
        if time.monotonic() >= self._reported_at + REPORT_SECONDS:
            self._reported_at = time.monotonic()
            warn(
                "This machine is falling behind, and drops frames to keep to the clock "
                f"({self.dropped} so far). Try a smaller picture, or a lighter model."
            )

    def _lag(self) -> float:
        offset = time.monotonic() - self._clock.seconds
        self._level = offset if self._level is None else self._level
        # A file at an address waits for its reader, so it is never skipped through.
        return 0.0 if self._connection.is_file else offset - self._level

    def _decode(self) -> Iterator[Frame | None]:
        display, needs_key, self._level = None, False, None
        for received in self._take():
            if received is None:
                yield None
                continue
            packet, arrival = received
            if self._level is not None and self._lag() > MAX_DECODING_LAG_SECONDS:
                needs_key = True
            if needs_key and packet.size:
                is_fresh = self._connection.bursts or time.monotonic() - arrival <= MAX_LAG_SECONDS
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
                if display is None:
                    self._begin(picture)
                seconds = self._time_of(picture, arrival, is_first=display is None)
                display = display or Display(picture)
                self._frames += 1
                yield Frame(self._frames - 1, seconds, "", partial(display.show, picture))

    def _begin(self, picture: av.VideoFrame) -> None:
        self.rate = self._connection.rate
        self._clock.interval = 1 / self.rate
        size, rate = self._settings.camera_size, self._settings.camera_rate
        found = picture.width, picture.height
        if (size and size != found) or (rate and not math.isclose(rate, self.rate, rel_tol=0.01)):
            warn(
                f"The nearest that the camera offers is {found[0]}x{found[1]}, at "
                f"{self.rate:.3g} frames a second."
            )

    def _time_of(self, picture: av.VideoFrame, arrival: float, is_first: bool) -> float:
        """Reports any outage that this frame ends."""
        connection, before = self._connection, self._clock.seconds
        is_back = is_first and self._frames > 0
        stamp = picture.time if connection.is_timed and picture.pts is not None else arrival
        # A playlist's stamps go on between connections. Others may start again anywhere.
        if is_back and not connection.bursts:
            seconds = self._clock.tell(stamp, connection.first_sent(), is_new_clock=True)
        else:
            seconds = self._clock.tell(stamp, arrival, is_file=connection.is_file)
        if is_back or (self._was_silent and seconds - before > MAX_PAUSE_SECONDS):
            self._was_silent = False
            warn(
                f"{self.name} is back, after a gap of {seconds - before:.1f} s. Nothing "
                f"is labelled from {before:.1f} to {seconds:.1f} s."
            )
        return seconds

    def _take(self) -> Iterator[tuple[av.Packet, float] | None]:
        """The connection's packets until it ends, and `None` at each silence."""
        connection, before = self._connection, self._frames
        heard, is_silent = time.monotonic(), False
        known = set(self._recent)
        while not self._stop.is_set():
            if connection.packets.empty():
                self._level = None
            try:
                received = connection.packets.get(timeout=POLL_SECONDS)
            except queue.Empty:
                silence, is_going = time.monotonic() - heard, self._frames > before
                # FFmpeg can't time out every read. A pipe may wait long for its writer to start.
                if silence > LOST_SECONDS and (is_going or not self._is_pipe):
                    self._end = EOFError("nothing came in time")
                    return
                pauses = is_going and not (connection.bursts or connection.is_file or is_silent)
                if pauses and silence > MAX_PAUSE_SECONDS:
                    is_silent = self._was_silent = True
                    say(f"{self.name} has fallen silent. Waiting up to {LOST_SECONDS:g} s.")
                    yield None
                continue
            if isinstance(received, Exception):
                self._end = received
                return
            if before and connection.bursts and connection.is_file:
                self._end = EOFError("the broadcast is over")
                return
            packet = received[0]
            if connection.bursts and packet.size:
                if (mark := (packet.pts, zlib.crc32(bytes(packet)))) in known:
                    continue  # A new connection starts some segments back.
                self._recent.append(mark)
            yield received
            heard, is_silent = time.monotonic(), False

    def _has_ended_properly(self) -> bool:
        """As a pipe may, or a file at an address once all of it has come."""
        connection = self._connection
        is_whole = self._clock.seconds >= connection.length - MAX_PAUSE_SECONDS
        is_at_end = isinstance(self._end, StreamEnd)
        return bool(
            self._frames and is_at_end and is_whole and (self._is_pipe or connection.is_file)
        )

    def _reason(self) -> str:
        """Never the text of a library's error, which holds the whole address."""
        if isinstance(self._end, av.ExitError):
            return "nothing came in time"
        if isinstance(self._end, av.FFmpegError):
            return str(self._end.strerror)
        return str(self._end) if isinstance(self._end, EOFError) else type(self._end).__name__

    def _explanation(self) -> str:
        remedy = "Check the address, and that the stream is running."
        is_secure = self._settings.verify and self.name.lower().startswith(SECURE_SCHEMES)
        if self._is_camera:
            remedy = "Check that it is plugged in and not in use, and that you may read it."
        elif is_secure and getattr(self._end, "errno", None) == errno.EIO:
            remedy += (
                " If it is, its certificate is not trusted, or is for another name. Give a "
                f"camera's own with {option('--certificate', 'FILE')}, or skip the check with "
                f"{option('--no-verify')}."
            )
        return f"({self._reason()}). {remedy}"
