"""Events from a camera, a stream's address or a file, as they happen."""

import os
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import count, takewhile
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import numpy as np

from drm_tf.addresses import is_address, may_be_address
from drm_tf.data.sampling import FRAMES, STORED_HEIGHT, STORED_WIDTH
from drm_tf.data.video import Frame, open_recording
from drm_tf.data.video.frames import warn_of_loss
from drm_tf.errors import UserError
from drm_tf.progress import say, warn
from drm_tf.serving.live import LiveSource
from drm_tf.serving.opening import LiveSettings
from drm_tf.serving.stream import Event, Stream, TieredStream
from drm_tf.usage import bare_flag, option

CAMERAS = "/dev/video"


class FileSource:
    """Gives every frame of a file or a folder, as fast as they are taken."""

    def __init__(self, path: Path, stop: threading.Event) -> None:
        self._video, self._stop = open_recording(path), stop
        self.name, self.rate = str(path), 1 / self._video.interval

    def frames(self) -> Generator[Frame | None, None, None]:
        yield from takewhile(lambda _: not self._stop.is_set(), self._video.frames())
        warn_of_loss(self._video.path, self._video.gaps)


def find_source(
    name: str | None, stop: threading.Event, settings: LiveSettings | None = None
) -> FileSource | LiveSource:
    """A file, an address, a pipe, or a camera by its device or number: by default the first."""
    settings = settings or LiveSettings()
    if name and name.startswith("file://"):
        name = url2pathname(urlsplit(name).path)
    if name and is_address(name):
        _refuse_camera_settings(settings)
        if settings.verify and name.lower().startswith("rtmpts:"):
            raise UserError(
                "FFmpeg can't check the certificate of an rtmpts address. Use rtmps, or skip the "
                f"check with {option('--no-verify')}."
            )
        return LiveSource(name, stop, settings)
    if name and may_be_address(name) and not os.path.lexists(name):
        raise UserError(
            "The source is no file, and no whole address. An address starts with its scheme, as in "
            "rtsp://camera.local/stream."
        )
    is_number = name is None or (name.isdecimal() and not Path(name).exists())
    path = Path(f"{CAMERAS}{name or 0}" if is_number else name or "")
    if path.is_char_device():
        return LiveSource(str(path.absolute()), stop, settings)
    if str(path).startswith(CAMERAS) and not path.exists():
        raise UserError(
            f"There is no camera at {path}. Plug one in (cameras need Linux), or name another "
            "camera, a stream's address or a file."
        )
    _refuse_camera_settings(settings)
    return LiveSource(str(path.absolute()), stop) if path.is_fifo() else FileSource(path, stop)


def _refuse_camera_settings(settings: LiveSettings) -> None:
    if settings.camera_size or settings.camera_rate:
        flag = "--camera-size" if settings.camera_size else "--camera-rate"
        raise UserError(f"{option(flag)} is for a camera that is plugged in here. Leave it out.")


def watch(
    source: FileSource | LiveSource, new_stream: Callable[..., Stream | TieredStream]
) -> Iterator[Event]:
    """Every start and end. The open event is ended however the source stops.

    Args:
        new_stream: `Recognizer.stream` with its settings. It is given the source's `rate`.
    """
    stream = new_stream(rate=source.rate)
    if isinstance(source, LiveSource):
        _warm_up(stream)
    run, has_warned = 0, False
    try:
        with closing(source.frames()) as frames:
            for number, frame in enumerate(frames):
                if number == 0:
                    stream = new_stream(rate=source.rate)
                    say(
                        f"Watching {source.name}. Events are told within {stream.delay:g} s of "
                        "video. Ctrl-C stops."
                    )
                if frame is None:
                    yield from stream.close()
                elif stream.wants(frame.seconds):
                    update = stream.push(frame.image, frame.seconds)
                    yield from update.events
                    run = run + 1 if update.unfamiliar else 0
                    if run == FRAMES and not has_warned:
                        has_warned = True
                        warn(
                            "The picture is unlike the training clips, and gets no events while "
                            f"that lasts. {bare_flag('--label-unfamiliar')} labels it too."
                        )
    except UserError:
        yield from stream.close()
        raise
    yield from stream.close()


def _warm_up(stream: Stream | TieredStream) -> None:
    """A model's first call takes seconds, which a live source wouldn't wait for."""
    black = np.zeros((STORED_HEIGHT, STORED_WIDTH, 3), np.uint8)
    for moment in count():
        if stream.push(black, moment * stream.step).probabilities:
            break
    stream.close()
