"""What happened when: running probabilities, merged into labelled spans."""

from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:  # The command's help reads this module, and shouldn't wait for FFmpeg.
    from drm_tf.data.video import Gap

DEFAULT_THRESHOLD = 0.6
# The shortest span that is kept, as a share of the window.
MIN_SPAN = 0.25
NO_BACKGROUND = (
    "This model has no background class, so it will invent interactions where there are none. "
    "Train it with a class of clips in which nothing happens."
)


@dataclass(frozen=True)
class LabelledSpan:
    """An interaction, in seconds. `confidence` is its class's mean probability meanwhile."""

    start: float
    end: float
    label: str
    confidence: float


@dataclass(frozen=True)
class Timeline:
    """A recording's class probabilities over time.

    Attributes:
        background: The class that means "no interaction", if the model has one.
        window: The seconds of video behind each of the model's answers.
        step: The seconds between rows of `probabilities`. The first row is at 0.
        probabilities: `[moments, classes]`.
        threshold: The probability below which a moment is too doubtful to label.
        picture_start: When the first frame comes, which can be after the sound starts.
        gaps: Where a damaged file has lost frames. A large one is left unlabelled.
    """

    classes: tuple[str, ...]
    background: str | None
    window: float
    step: float
    probabilities: np.ndarray
    threshold: float
    picture_start: float = 0.0
    gaps: tuple["Gap", ...] = ()

    @property
    def seconds(self) -> float:
        """The time of the last moment, which is within a step of the recording's last frame."""
        return (len(self.probabilities) - 1) * self.step

    @property
    def warning(self) -> str | None:
        return NO_BACKGROUND if self.background is None else None

    @property
    def spans(self) -> list[LabelledSpan]:
        """The stretches in which one interaction is the likeliest class, and likely enough."""
        spans = []
        for label, stretch in groupby(range(len(self.probabilities)), self._label_at):
            moments = list(stretch)
            if label is None or len(moments) * self.step < MIN_SPAN * self.window:
                continue
            start = max((moments[0] - 0.5) * self.step, 0.0)
            end = min((moments[-1] + 0.5) * self.step, self.seconds)
            confidence = float(self.probabilities[moments, self.classes.index(label)].mean())
            spans.append(LabelledSpan(round(start, 3), round(end, 3), label, round(confidence, 3)))
        return spans

    def _label_at(self, moment: int) -> str | None:
        seconds = moment * self.step
        if seconds + self.step / 2 < self.picture_start or any(
            gap.is_large and gap.start <= seconds < gap.healed for gap in self.gaps
        ):
            return None
        probabilities = self.probabilities[moment]
        label = self.classes[probabilities.argmax()]
        return label if label != self.background and probabilities.max() >= self.threshold else None
