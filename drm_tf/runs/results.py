"""What training leaves behind for each stage and each fold."""

import math
from dataclasses import dataclass, field
from statistics import fmean

from drm_tf.data.recordings import LabelledSpan, Recording

# Stands for the last stage of the modern model, which has none.
FIT = "fit"
# A gain in accuracy that isn't worth twice the coding.
SMALL_GAIN = 0.02


@dataclass(frozen=True)
class Score:
    """A validation result, beside what doing nothing scores.

    Attributes:
        merit: Orders checkpoints, higher first. Later entries break ties.
    """

    value: float
    baseline: float
    beats_baseline: bool
    merit: tuple[float, ...]


@dataclass(frozen=True)
class Validation:
    """One point of a learning curve. `losses` are training means since the point before."""

    step: int
    score: Score
    learning_rate: float
    losses: dict[str, float]
    is_untrained: bool = False

    @property
    def merit(self) -> tuple[float, ...]:
        """On a dozen clips a random head can win by luck, so it ranks below any trained one."""
        return () if self.is_untrained else self.score.merit


@dataclass(frozen=True)
class Segments:
    """What is usual in the training side's spans, for each class.

    Attributes:
        lengths: The mean and the deviation of the logarithm of its steps. A pause's come last.
        successors: The chance of each class coming next, with or without a pause.
        pauses: The chance of a pause after it.
    """

    lengths: tuple[tuple[float, float], ...]
    successors: tuple[tuple[float, ...], ...]
    pauses: tuple[float, ...]


@dataclass(frozen=True)
class Decoding:
    """How probabilities become spans.

    Attributes:
        threshold: The probability below which a moment is rather left unlabelled.
        change_cost: What a change of label must gain, in probability summed over moments.
        background_weight: Multiplies the background's probability.
        usual_weight: Multiplies how unusual a span's length and order are among the `segments`.
        edge_weight: Multiplies the head's evidence that a span starts or ends at a moment.
        calibration: The slope and the offset, in logits, from a span's mean probability to the
            chance that it matches a true one.
    """

    threshold: float
    change_cost: float
    background_weight: float = 1.0
    usual_weight: float = 0.0
    edge_weight: float = 0.0
    segments: Segments | None = None
    calibration: tuple[float, float] | None = None

    def confidence(self, mean_probability: float) -> float:
        if not self.calibration:
            return round(mean_probability, 3)
        (slope, offset), share = self.calibration, min(max(mean_probability, 0.01), 0.99)
        return round(1 / (1 + math.exp(-slope * math.log(share / (1 - share)) - offset)), 3)


@dataclass(frozen=True)
class StageResult:
    name: str
    key: str
    metric: str
    history: tuple[Validation, ...]
    seconds: float

    @property
    def best(self) -> Validation:
        return max(self.history, key=lambda point: point.merit)


@dataclass(frozen=True)
class ClipResult:
    clip: str
    label: int
    probabilities: tuple[float, ...]

    @property
    def predicted(self) -> int:
        return self.probabilities.index(max(self.probabilities))


@dataclass(frozen=True)
class Growth:
    """The held-out accuracy of fits on about twice as many labels each, up to all of them.

    Attributes:
        unit: Of the `amounts` that were learnt from: "clips", "minutes" or "answers".
        margin: Half the 95% interval of what the last step gained.
    """

    unit: str
    amounts: tuple[float, ...]
    accuracies: tuple[float, ...]
    margin: float

    @property
    def is_rising(self) -> bool | None:
        """None if the last step may have gained nothing, and may have gained much."""
        gain = self.accuracies[-1] - self.accuracies[-2]
        if min(gain + self.margin, 1 - self.accuracies[-1]) < SMALL_GAIN:
            return False
        return True if gain > self.margin else None

    def shown(self, amount: float) -> str:
        return f"{amount:.{int(self.unit == 'minutes')}f}"

    def __str__(self) -> str:
        (before, after), (low, high) = map(self.shown, self.amounts[-2:]), self.accuracies[-2:]
        verdict = {
            True: "It is still rising, so coding more should help.",
            False: "It has levelled off, so more of the same footage will add little.",
            None: "It may still be rising, but there are too few labels to be sure.",
        }[self.is_rising]
        return (
            f"From {before} to {after} {self.unit}, held-out accuracy went from {low:.1%} to "
            f"{high:.1%}, give or take {100 * self.margin:.1f} points. {verdict}"
        )


@dataclass(frozen=True)
class HeldOut:
    """What a fit found by holding out parts of its training side in turn.

    Attributes:
        accuracy: Its choices have seen these examples, so the test folds deserve more trust.
        majority_accuracy: Of always naming the commonest class.
        names_weight: How far the classes' names usually move a logit. None if none were read.
    """

    accuracy: float
    majority_accuracy: float
    block_weights: dict[str, float]
    names_weight: float | None = None
    growth: Growth | None = None


@dataclass(frozen=True)
class FoldResult:
    """A fold's stages, and the model's results on its test clips.

    Attributes:
        majority: The commonest class of the training clips.
        measures: Mask and motion scores on the test clips.
        timelines: For whole recordings, each test stretch's labels and the spans found in it.
            `predictions` are then of each piece's middle moment.
        held_out: What the modern model has in place of stages.
        tiers: Where there are several, each one's own result by its name. The rest is pooled.
        seen: Format 1's digests of the clips that shaped the weights. See `SeenFootage`.
    """

    fold: str
    training_clips: int
    majority: int
    stages: tuple[StageResult, ...]
    predictions: tuple[ClipResult, ...]
    measures: dict[str, float]
    seen: tuple[str, ...] = ()
    decoding: Decoding | None = None
    timelines: tuple[tuple[Recording, tuple[LabelledSpan, ...]], ...] = ()
    held_out: HeldOut | None = None
    tiers: dict[str, "FoldResult"] = field(default_factory=dict)

    @property
    def accuracy(self) -> float:
        return fmean(each.predicted == each.label for each in self.predictions)

    @property
    def last_stage_kept(self) -> str:
        """The last stage that improved on the weights that it was given."""
        kept = (stage.name for stage in self.stages[::-1] if stage.best.step > 0)
        return next(kept, FIT if self.held_out else "none")

    def confident_mistakes(self, count: int = 6) -> list[ClipResult]:
        wrong = [each for each in self.predictions if each.predicted != each.label]
        return sorted(wrong, key=lambda each: -max(each.probabilities))[:count]
