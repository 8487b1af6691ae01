"""Writing RGB frames as a video file or a GIF."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import av
import cv2
import numpy as np
from PIL import Image

from drm_tf import files


@dataclass(frozen=True)
class Codec:
    """One of FFmpeg's encoders, with its options."""

    name: str
    options: Mapping[str, str]


# Browsers play both. Untagged, they would guess the colours from the picture's size.
_COLORS = {"colorspace": "smpte170m", "color_range": "tv"}
ENCODERS = {
    ".mp4": Codec("libx264", {"crf": "20", "preset": "veryfast", **_COLORS}),
    ".webm": Codec("libvpx-vp9", {"crf": "28", "b": "0", "cpu-used": "5", **_COLORS}),
}


def write_video(
    target: Path, frames: Iterable[np.ndarray], rate: float, encoder: Codec | None = None
) -> None:
    """Publishes uint8 `[height, width, 3]` frames, by default with the suffix's own encoder."""
    suffix = target.suffix.lower()
    # With its index first, a file plays while it loads.
    layout = {"movflags": "faststart"} if suffix == ".mp4" else {}
    # FFmpeg would read a relative name such as `10:30/seen.mp4` as a protocol.
    with files.publish(target.absolute()) as scratch:
        try:
            encode(str(scratch), frames, rate, encoder or ENCODERS[suffix], None, layout)
        except av.FFmpegError as error:
            raise OSError(error.errno, f"Could not write {target}: {error.strerror}") from error


def encode(
    file: str | BinaryIO,
    frames: Iterable[np.ndarray],
    rate: float,
    encoder: Codec,
    container_format: str | None,
    layout: dict[str, str],
) -> None:
    frames = iter(frames)
    first = next(frames)
    with av.open(file, "w", container_format, container_options=layout) as container:
        exact_rate = Fraction(rate).limit_denominator(1001)
        stream = container.add_stream(encoder.name, exact_rate, dict(encoder.options))
        assert isinstance(stream, av.VideoStream)
        stream.height, stream.width = first.shape[:2]
        stream.pix_fmt = "yuv420p"
        for frame in chain([first], frames):
            container.mux(stream.encode(_to_picture(frame)))
        container.mux(stream.encode())


def _to_picture(frame: np.ndarray) -> av.VideoFrame:
    # FFmpeg rounds differently from RGB, and stored digests of generated clips are of these pixels.
    bgr: np.ndarray = cv2.cvtColor(frame, cv2.COLOR_RGB2BGR)
    picture = av.VideoFrame.from_ndarray(bgr, "bgr24")
    return picture.reformat(format="yuv420p", interpolation="BICUBIC", threads=1)


def write_gif(target: Path, frames: Iterable[np.ndarray], rate: float) -> None:
    """Publishes uint8 `[height, width, 3]` frames as a GIF that loops."""
    # The default palette loses rare colours, such as those of the motion's key.
    pictures = (Image.fromarray(each).quantize(method=Image.Quantize.FASTOCTREE) for each in frames)
    # A GIF counts in hundredths of a second, and browsers slow down anything under two.
    milliseconds = 10 * max(round(100 / rate), 2)
    with files.publish(target) as scratch:
        first = next(pictures)
        first.save(scratch, save_all=True, append_images=pictures, duration=milliseconds, loop=0)
