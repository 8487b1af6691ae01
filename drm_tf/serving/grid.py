"""The moments at which the model looks at a recording. Every window lies on this one grid."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from drm_tf.data.sampling import FRAMES
from drm_tf.data.video import Frame, Video, VideoError, frames_every
from drm_tf.data.video.frames import TIME_ROUNDING, warn_of_loss
from drm_tf.data.video.moments import in_chunks
from drm_tf.progress import progress_bar
from drm_tf.serving.card import Card

T = TypeVar("T")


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

    def frames(self) -> Iterator[Frame]:
        """A frame for each moment: the next, or one that is being held."""
        yield from frames_every(self.recording, self.step)
        warn_of_loss(self.recording.path, self.recording.gaps)

    def chunks(self, task: str, convert: Callable[[np.ndarray], T]) -> Iterator[list[T]]:
        """The frames' images, converted, a few seconds at a time.

        Args:
            task: A name for the progress bar.
        """
        with progress_bar(task, round(self.recording.end / self.step), "frame") as bar:
            for chunk in in_chunks(convert(frame.image) for frame in self.frames()):
                yield chunk
                bar.update(len(chunk))
