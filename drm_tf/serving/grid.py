"""The moments at which the model looks at a recording. Every window lies on this one grid."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

import numpy as np
from tqdm import tqdm

from drm_tf.data.sampling import FRAMES
from drm_tf.data.storage import to_stored_size
from drm_tf.data.video import Video, VideoError, frames_every
from drm_tf.data.video.frames import TIME_ROUNDING, warn_of_loss
from drm_tf.serving.card import Card

# A multiple of three, so that the modern model looks at the same frames however it is fed.
CHUNK_STEPS = 33


@dataclass(frozen=True)
class TimeGrid:
    """Moments `step` seconds apart from the start of a file, for windows of `window` seconds.

    A window holds 20 steps, or more if the model was trained with a cap on the step.
    """

    recording: Video
    window: float
    step: float

    @classmethod
    def fit(cls, recording: Video, window: float, card: Card) -> "TimeGrid":
        """Reads one window's worth. For a model of clips, a shorter video is a single window."""
        frames = recording.frames()
        first = next(frames)
        for frame in frames:
            if frame.seconds - first.seconds >= window:
                break
        frame_gap = (frame.seconds - first.seconds) / (frame.number - first.number)
        if not 0 < min(frame_gap, recording.interval) <= window:
            raise VideoError(
                recording.path, f"A window of {window:g} s holds one frame of it. Lengthen it."
            )
        if card.step is None:
            window = min(window, frame.seconds * FRAMES / (FRAMES - 1))
        step = window / FRAMES
        if card.sampling.max_step is not None:
            step = min(step, card.sampling.max_step * frame_gap)
        if frame.seconds + TIME_ROUNDING < step:
            raise VideoError(
                recording.path, f"It is shorter than one step of {step:.3g} s. Give a longer video."
            )
        return cls(recording, window, step)

    def frames(self) -> Iterator[np.ndarray]:
        """A uint8 `[160, 320, 3]` frame for each moment: the next, or one that is being held."""
        for frame in frames_every(self.recording, self.step):
            yield to_stored_size(frame.image)
        warn_of_loss(self.recording.path, self.recording.gaps)

    def chunks(self, task: str) -> Iterator[list[np.ndarray]]:
        """The frames, a few seconds at a time. The next are decoded while these are used.

        Args:
            task: A name for the progress bar.
        """
        expected = round(self.recording.end / self.step)
        frames = iter(tqdm(self.frames(), task, expected, leave=False, unit="frame", disable=None))
        with ThreadPoolExecutor(1) as decoder:
            chunk = list(islice(frames, CHUNK_STEPS + 1))
            while chunk:
                following = decoder.submit(list, islice(frames, CHUNK_STEPS))
                yield chunk
                chunk = following.result()
