"""The library's front door: load an export, then label clips and long recordings."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from drm_tf.data.sampling import Sampling
from drm_tf.data.storage import to_stored_size
from drm_tf.data.video import sample_clip
from drm_tf.errors import UserError
from drm_tf.serving.exported import ExportedModel
from drm_tf.serving.grid import TimeGrid
from drm_tf.serving.sliding import running_probabilities
from drm_tf.serving.timeline import DEFAULT_THRESHOLD, Timeline


@dataclass(frozen=True)
class Prediction:
    """The likeliest class, and the probability of each class by name."""

    label: str
    probabilities: dict[str, float]


class Recognizer:
    """Recognises interactions with an export: `exports/pev`, or one version, `exports/pev/1`."""

    def __init__(self, export: str | Path) -> None:
        self.model = ExportedModel(Path(export))
        self.card = self.model.card

    def classify(self, clip: str | Path | np.ndarray) -> Prediction:
        """Labels a clip of one interaction, from the same frames that evaluation would take.

        Args:
            clip: A video file, a folder of frames, or uint8 RGB `[time, height, width, 3]`.
        """
        if isinstance(clip, np.ndarray):
            samplings = _sample_array(clip, self.card.sampling)
        else:
            samplings = sample_clip(Path(clip), self.card.sampling)
        probabilities = self.model.classify_frames(samplings).mean(axis=0)
        by_name = dict(zip(self.card.classes, probabilities.tolist(), strict=True))
        return Prediction(self.card.classes[probabilities.argmax()], by_name)

    def timeline(
        self, video: str | Path, window: float | None = None, threshold: float = DEFAULT_THRESHOLD
    ) -> Timeline:
        """Finds the interactions in a recording of any length.

        Args:
            window: The seconds that the model sees at once; by default, a training clip's length.
            threshold: The probability below which a moment is left unlabelled.
        """
        if not 0 <= threshold <= 1:
            raise UserError(f"The threshold is {threshold}. Give a probability, from 0 to 1.")
        grid = self.grid(video, window)
        probabilities = running_probabilities(self.model, grid)
        return Timeline(
            self.card.classes,
            self.card.background,
            grid.window,
            grid.step,
            probabilities,
            threshold,
            float(grid.recording.times[0]),
            tuple(grid.recording.gaps),
        )

    def grid(self, video: str | Path, window: float | None = None) -> TimeGrid:
        """The moments of a recording that its timeline and its overlay are made from."""
        if window is None:
            window = self.card.clip_seconds
        if not window > 0:
            raise UserError(f"The window is {window} s. Give a length above 0.")
        return TimeGrid.fit(Path(video), window, self.card.sampling)


def _sample_array(clip: np.ndarray, sampling: Sampling) -> np.ndarray:
    """`[evaluated, 20, 160, 320, 3]`, as `sample_clip` gives for a file."""
    if clip.dtype != np.uint8 or clip.shape[3:] != (3,) or len(clip) < 2 or clip.size == 0:
        raise UserError(
            f"The clip is {clip.dtype} {list(clip.shape)}. Give two or more RGB frames, as uint8 "
            "[time, height, width, 3]."
        )
    chosen = sampling.indices(len(clip))[list(sampling.evaluated)]
    return np.array([[to_stored_size(clip[number]) for number in numbers] for numbers in chosen])
