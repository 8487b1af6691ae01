"""What happened when: each moment's probabilities, and the spans that they decode to."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from drm_tf.data import intervals
from drm_tf.data.intervals import Interval
from drm_tf.data.recordings import UNNAMED_TIER, LabelledSpan, Tier, TierSpan, on_tier
from drm_tf.data.sampling import FRAMES
from drm_tf.data.video import Gap
from drm_tf.errors import UserError
from drm_tf.evaluation.decoding import Track
from drm_tf.runs.results import Decoding
from drm_tf.serving.card import Card
from drm_tf.serving.labelling import Labeller, Labels, join

# For a model of clips, which has no recordings to choose on. A sure span lasts if it is about a
# quarter of a window long.
CLIP_DECODING = Decoding(threshold=0.6, change_cost=0.75)
UNNAMED = Tier(UNNAMED_TIER, (), UNNAMED_TIER)
NO_BACKGROUND = (
    "This model has no background class, so it can invent interactions where there are none. "
    "Train it on annotated recordings, or with a class of clips in which nothing happens."
)


@dataclass(frozen=True)
class ModelName:
    """What a timeline calls its model: a `name` such as `demo/2`, and the `id` on its card."""

    name: str = ""
    id: str = ""

    @staticmethod
    def of(folder: Path, card: Card) -> "ModelName":
        *_, parent, name = "", *folder.resolve().parts
        return ModelName(f"{parent}/{name}" if name.isdecimal() else name, card.model_id)

    def __str__(self) -> str:
        return f"{self.name} ({self.id})"


@dataclass(frozen=True)
class Timeline:
    """A recording's class probabilities over time.

    Attributes:
        background: The class that means "no interaction", if the model has one.
        window: The seconds that 20 of its frames cover.
        step: The seconds between rows of `probabilities`. The first row is at 0.
        probabilities: `[moments, classes]`.
        unfamiliar: Which moments are unlike the training clips. They are left unlabelled.
        picture_start: When the first frame comes, which can be after the sound starts.
        edges: The evidence that a span starts or ends at each moment.
        gaps: Where a damaged file has lost frames. A large one is left unlabelled.
    """

    classes: tuple[str, ...]
    background: str | None
    window: float
    step: float
    probabilities: np.ndarray
    decoding: Decoding
    unfamiliar: np.ndarray
    picture_start: float = 0.0
    gaps: tuple[Gap, ...] = ()
    model: ModelName = field(default_factory=ModelName)
    edges: np.ndarray | None = None
    tier: Tier = UNNAMED

    @property
    def tiers(self) -> dict[str, "Timeline"]:
        """Each tier's own timeline, by its name."""
        return {self.tier.name: self}

    @property
    def named_spans(self) -> list[LabelledSpan]:
        """Its spans, with labels that are among its `classes`."""
        return self.spans

    @property
    def seconds(self) -> float:
        """The time of the last moment, which is within a step of the recording's last frame."""
        return (len(self.probabilities) - 1) * self.step

    @property
    def unfamiliar_seconds(self) -> float:
        return min(float(self.unfamiliar.sum()) * self.step, self.seconds)

    @property
    def threshold(self) -> float:
        return self.decoding.threshold

    @property
    def interactions(self) -> tuple[str, ...]:
        """The classes that a span can have."""
        return tuple(name for name in self.classes if name != self.background)

    @property
    def warning(self) -> str | None:
        return NO_BACKGROUND if self.background is None else None

    @property
    def observed(self) -> list[Interval]:
        """The time that could get a label, being neither damaged nor unfamiliar."""
        edges = np.flatnonzero(np.diff(~self._barred, prepend=False, append=False))
        times = ((edges.reshape(-1, 2) - 0.5) * self.step).clip(0, self.seconds).round(3)
        return intervals.union(map(tuple, times.tolist()))

    @property
    def _barred(self) -> np.ndarray:
        times = np.arange(len(self.probabilities)) * self.step
        barred = self.unfamiliar | (times + self.step / 2 < self.picture_start)
        for gap in self.gaps:
            barred |= gap.is_large & (gap.start <= times) & (times < gap.healed)
        return barred

    @cached_property
    def spans(self) -> list[LabelledSpan]:
        track = Track(self.classes, self.background, 0.0, self.step, self.probabilities, self.edges)
        return track.decode(self.decoding, self._barred)


@dataclass(frozen=True)
class TieredTimeline(Timeline):
    """Several tiers' timelines side by side. Its classes are named as in `child: take`."""

    parts: tuple[Timeline, ...] = ()

    @staticmethod
    def of(parts: Sequence[Timeline]) -> "TieredTimeline":
        joined = replace(
            parts[0],
            classes=tuple(on_tier(part.tier.name, name) for part in parts for name in part.classes),
            probabilities=np.hstack([part.probabilities for part in parts]),
        )
        return TieredTimeline(**vars(joined), parts=tuple(parts))

    @property
    def tiers(self) -> dict[str, Timeline]:
        return {part.tier.name: part for part in self.parts}

    @property
    def interactions(self) -> tuple[str, ...]:
        return tuple(on_tier(t, name) for t, own in self.tiers.items() for name in own.interactions)

    @cached_property
    def spans(self) -> list[LabelledSpan]:
        """Each has a `tier`."""
        return list(self._tier_spans)

    @property
    def named_spans(self) -> list[LabelledSpan]:
        return [replace(span, label=on_tier(span.tier, span.label)) for span in self._tier_spans]

    @property
    def _tier_spans(self) -> list[TierSpan]:
        spans = (TierSpan(**vars(s), tier=t) for t, own in self.tiers.items() for s in own.spans)
        return sorted(spans, key=lambda span: span.start)


def class_totals(
    spans: Iterable[LabelledSpan], classes: Iterable[str]
) -> dict[str, tuple[int, float]]:
    """Each class's count of spans, and their seconds in all."""
    lengths: dict[str, list[float]] = {name: [] for name in classes}
    for span in spans:
        lengths[span.label].append(span.end - span.start)
    return {name: (len(each), round(math.fsum(each), 3)) for name, each in lengths.items()}


def decoding_for(card: Card, steps_in_window: float, threshold: float | None) -> Decoding:
    """The model's own, with the user's threshold if there is one."""
    if threshold is not None and not 0 <= threshold <= 1:
        raise UserError(f"The threshold is {threshold}. Give a probability, from 0 to 1.")
    cost = CLIP_DECODING.change_cost * steps_in_window / FRAMES
    decoding = card.decoding or replace(CLIP_DECODING, change_cost=cost)
    return decoding if threshold is None else replace(decoding, threshold=threshold)


def label_moments(labeller: Labeller, steps: Iterable[np.ndarray]) -> Labels:
    """Each moment's labels, from its whole window."""
    parts = []
    for features in steps:
        labeller.add_steps(features)
        parts.append(labeller.read(labeller.whole))
        labeller.release(labeller.whole)
    return join(*parts, labeller.read())
