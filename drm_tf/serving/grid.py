"""The moments at which the model looks at a recording. Every window lies on this one grid."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from drm_tf.data.sampling import FRAMES, Sampling
from drm_tf.data.storage import to_stored_size
from drm_tf.data.video import Video, VideoError, frames_every, open_recording
from drm_tf.data.video.frames import warn_of_loss

CHUNK_FRAMES = 32


@dataclass(frozen=True)
class TimeGrid:
    """Moments `step` seconds apart from the start of a file, for windows of `window` seconds.

    A window holds 20 steps, or more if the model was trained with a cap on the step.
    """

    recording: Video
    window: float
    step: float

    @classmethod
    def fit(cls, video: Path, window: float, sampling: Sampling) -> "TimeGrid":
        """Reads one window's worth of the video. A shorter video becomes a single window."""
        recording = open_recording(video)
        frames = recording.frames()
        first = next(frames)
        for frame in frames:
            if frame.seconds - first.seconds >= window:
                break
        frame_gap = (frame.seconds - first.seconds) / (frame.number - first.number)
        if not 0 < min(frame_gap, recording.interval) <= window:
            raise VideoError(video, f"A window of {window:g} s holds one frame of it. Lengthen it.")
        window = min(window, frame.seconds * FRAMES / (FRAMES - 1))
        step = window / FRAMES
        if sampling.max_step is not None:
            step = min(step, sampling.max_step * frame_gap)
        return cls(recording, window, step)

    def frames(self) -> Iterator[np.ndarray]:
        """A uint8 `[160, 320, 3]` frame for each moment: the next, or one that is being held."""
        for frame in frames_every(self.recording, self.step):
            yield to_stored_size(frame.image)
        warn_of_loss(self.recording.path, self.recording.gaps)

    def chunks(self, task: str) -> Iterator[np.ndarray]:
        """The frames in stacks that overlap by one, so that each pair lies in exactly one stack.

        Args:
            task: A name for the progress bar.
        """
        expected = round(self.recording.end / self.step)
        chunk: list[np.ndarray] = []
        for frame in tqdm(self.frames(), task, expected, leave=False, unit="frame", disable=None):
            chunk.append(frame)
            if len(chunk) == CHUNK_FRAMES:
                yield np.stack(chunk)
                chunk = [frame]
        if len(chunk) > 1:
            yield np.stack(chunk)
