"""The moments at which the model looks at a recording. Every window lies on this one grid."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from drm_tf.data.decoding import VideoError, read_frames, stated_length
from drm_tf.data.sampling import FRAMES, Sampling, to_stored_size
from drm_tf.data.video import TIME_ROUNDING

CHUNK_FRAMES = 32


@dataclass(frozen=True)
class TimeGrid:
    """Moments `step` seconds apart from the start of a video, for windows of `window` seconds.

    A window holds 20 steps, or more if the model was trained with a cap on the step.
    """

    video: Path
    window: float
    step: float

    @classmethod
    def fit(cls, video: Path, window: float, sampling: Sampling) -> "TimeGrid":
        """Reads one window's worth of the video. A shorter video becomes a single window."""
        for frame in read_frames(video):
            if frame.seconds >= window:
                break
        frame_gap = frame.seconds / frame.number
        if window < frame_gap:
            raise VideoError(video, f"A window of {window:g} s holds one frame of it. Lengthen it.")
        window = min(window, frame.seconds * FRAMES / (FRAMES - 1))
        step = window / FRAMES
        if sampling.max_step is not None:
            step = min(step, sampling.max_step * frame_gap)
        return cls(video, window, step)

    def frames(self) -> Iterator[np.ndarray]:
        """The first frame at or after each moment, as uint8 `[160, 320, 3]`."""
        moment = 0
        for frame in read_frames(self.video):
            while moment * self.step <= frame.seconds + TIME_ROUNDING:
                yield to_stored_size(frame.image)
                moment += 1

    def chunks(self, task: str) -> Iterator[np.ndarray]:
        """The frames in stacks that overlap by one, so that each pair lies in exactly one stack.

        Args:
            task: A name for the progress bar.
        """
        count, rate = stated_length(self.video)
        expected = round(count / rate / self.step)
        chunk: list[np.ndarray] = []
        for frame in tqdm(self.frames(), task, expected, leave=False, unit="frame", disable=None):
            chunk.append(frame)
            if len(chunk) == CHUNK_FRAMES:
                yield np.stack(chunk)
                chunk = [frame]
        if len(chunk) > 1:
            yield np.stack(chunk)
