"""Writing RGB frames as a video file or a GIF."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from drm_tf import files

CODECS = {".mp4": "mp4v", ".webm": "VP90"}


def write_video(target: Path, frames: Iterable[np.ndarray], rate: float) -> None:
    """Publishes uint8 `[height, width, 3]` frames, with the codec that the suffix implies."""
    frames = iter(frames)
    first = next(frames)
    height, width = first.shape[:2]
    codec = cv2.VideoWriter.fourcc(*CODECS[target.suffix.lower()])
    # FFmpeg would read a relative name such as `10:30/seen.mp4` as a protocol.
    with files.publish(target.absolute()) as scratch:
        writer = cv2.VideoWriter(str(scratch), codec, rate, (width, height))
        try:
            count = 0
            for frame in chain([first], frames):
                writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
                count += 1
        finally:
            writer.release()
        # OpenCV raises nothing on a full disk, so the frames are counted back.
        if sum(iter(cv2.VideoCapture(str(scratch), cv2.CAP_FFMPEG).grab, False)) != count:
            raise OSError(f"Could not write {target}. Check its folder's permissions and space.")


def write_gif(target: Path, frames: Iterable[np.ndarray], rate: float) -> None:
    """Publishes uint8 `[height, width, 3]` frames as a GIF that loops."""
    # The default palette loses rare colours, such as those of the motion's key.
    pictures = (Image.fromarray(each).quantize(method=Image.Quantize.FASTOCTREE) for each in frames)
    # A GIF counts in hundredths of a second, and browsers slow down anything under two.
    milliseconds = 10 * max(round(100 / rate), 2)
    with files.publish(target) as scratch:
        first = next(pictures)
        first.save(scratch, save_all=True, append_images=pictures, duration=milliseconds, loop=0)
