"""One connection to a live source. A thread takes its packets, so it never waits for the model."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

import av
from av.container import InputContainer

from drm_tf.data.video.folders import ASSUMED_RATE
from drm_tf.data.video.packets import DECODER_OPTIONS

POLL_SECONDS, CAMERA_POLL_SECONDS = 0.1, 0.005
MAX_PACKETS = 256
# FFmpeg makes up the times of these, at 25 frames a second.
UNTIMED = ("mpjpeg", "jpeg_pipe")
# These come in bursts, with seconds of silence between.
SEGMENTED = ("hls", "dash")
# A file's frames may run this far past the length that it states.
MAX_OVERRUN_SECONDS = 2.0


class StreamEnd(EOFError):
    """The source closed the connection between two frames."""


class Connection:
    """Starts at once. Its attributes hold once a packet has come.

    Attributes:
        packets: Each packet with when it came, and at last why no more will.
        rate: The frames a second that it states.
        length: The seconds that it says it lasts, or 0.
    """

    def __init__(self, open_container: Callable[[], InputContainer]) -> None:
        self.packets: queue.Queue[tuple[av.Packet, float] | Exception] = queue.Queue(MAX_PACKETS)
        self.rate, self.length = ASSUMED_RATE, 0.0
        self.is_timed, self.bursts = True, False
        self._has_size = False
        self._began = self._first_sent = time.monotonic()
        self._closed = threading.Event()
        threading.Thread(target=self._receive, args=[open_container], daemon=True).start()

    @property
    def is_file(self) -> bool:
        """Whether it is a whole file at an address, which waits for its reader."""
        return self._has_size or self.length > 0

    def first_sent(self) -> float:
        """When the first packet would have come, had FFmpeg not held it to study the stream."""
        time.sleep(POLL_SECONDS)  # Those that were held with it come meanwhile.
        return max(self._first_sent, self._began)

    def close(self) -> None:
        self._closed.set()

    def _receive(self, open_container: Callable[[], InputContainer]) -> None:
        container = None
        try:
            container = open_container()
            self._pass_on(container)
        except Exception as error:  # The thread that reads the frames reports it.
            self._put(error)
        finally:
            # Packets that still wait need their stream.
            self._closed.wait()
            if container:
                with suppress(av.FFmpegError):  # Its traceback would show the address.
                    container.close()

    def _pass_on(self, container: InputContainer) -> None:
        video = container.streams.best("video")
        if not isinstance(video, av.VideoStream) or video.codec_context is None:
            raise EOFError("it holds no picture")
        video.codec_context.options = dict(DECODER_OPTIONS)
        self._describe(container, video)
        first, self._first_sent = None, time.monotonic()
        for packet in self._demux(container, video):
            now = time.monotonic()
            if self.is_timed and packet.pts is not None and packet.time_base:
                first = packet.pts if first is None else first
                seconds = float((packet.pts - first) * packet.time_base)
                self._first_sent = min(self._first_sent, now - seconds)
                if not self._has_size and seconds > self.length + MAX_OVERRUN_SECONDS:
                    self.length = 0.0
            if not self._put((packet, now)):
                return
        raise StreamEnd("it stopped sending")

    def _describe(self, container: InputContainer, video: av.VideoStream) -> None:
        kind, flags = container.format.name, av.format.Flags(container.format.flags)
        self.is_timed = kind not in UNTIMED and av.format.Flags.no_timestamps not in flags
        self.bursts = kind in SEGMENTED
        self._has_size = self.is_timed and not self.bursts and (container.size or 0) > 0
        # FFmpeg gives fragmented MP4 the length of the fragments that it has seen so far.
        is_open_ended = "mp4" in kind and not video.frames and not self._has_size
        if container.duration and container.duration > 0 and not is_open_ended:
            own = video.duration * video.time_base if video.duration and video.time_base else None
            self.length = float(own or container.duration / av.time_base)
        if self.is_timed:
            self.rate = float(video.guessed_rate or ASSUMED_RATE)

    def _demux(self, container: InputContainer, video: av.VideoStream) -> Iterator[av.Packet]:
        while not self._closed.is_set():
            try:
                yield from container.demux(video)
                return
            except av.error.BlockingIOError:  # A camera has no new frame yet.
                self._closed.wait(CAMERA_POLL_SECONDS)

    def _put(self, received: tuple[av.Packet, float] | Exception) -> bool:
        while not self._closed.is_set():
            with suppress(queue.Full):
                self.packets.put(received, timeout=POLL_SECONDS)
                return True
        return False
