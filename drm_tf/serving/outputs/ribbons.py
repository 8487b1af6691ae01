"""What a page needs to draw a recording's ribbons: a model's spans beside a person's."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from data_prep.sources.spelling import bare_label
from drm_tf.data import intervals
from drm_tf.data.intervals import ALWAYS, Interval
from drm_tf.data.recordings import LabelledSpan, Recording, Tier, on_tier
from drm_tf.drawing import class_colour
from drm_tf.serving.timeline import Timeline

SURE_CONFIDENCE = 0.7
# The share of a span that the other ribbon must give the same label.
AGREEMENT = 0.5
IDLE_COLOUR = "#999999"


class Palette:
    """The classes of all tiers, each with a number and a colour. Any spelling finds one."""

    def __init__(self, tiers: Sequence[Tier], background: str | None) -> None:
        self.tiers, self._background = [tier.name for tier in tiers], background
        self.classes: list[dict[str, Any]] = []
        self._numbers: dict[tuple[str, str], int] = {}
        for tier in tiers:
            for label in tier.classes:
                self.number(tier.name, label)

    def number(self, tier: str, label: str) -> int:
        """A class that only a person has used is added."""
        if (key := (tier, bare_label(label))) not in self._numbers:
            acts = sum(not each["idle"] for each in self.classes)
            is_idle = self.is_idle(label)
            self._numbers[key] = len(self.classes)
            self.classes.append(
                {
                    "name": on_tier(tier, label) if len(self.tiers) > 1 else label,
                    "label": label,
                    "tier": self.tiers.index(tier),
                    "idle": is_idle,
                    "colour": IDLE_COLOUR if is_idle else class_colour(acts),
                }
            )
        return self._numbers[key]

    def is_idle(self, label: str) -> bool:
        return self._background is not None and bare_label(label) == bare_label(self._background)


def ribbons(
    palette: Palette,
    seconds: float,
    timeline: Timeline | None,
    people: Mapping[str, Recording] | None,
) -> dict[str, Any]:
    """Either ribbon can be missing. `people` has each tier's labels by its name."""
    guessed, found, annotated = timeline.tiers if timeline else {}, [], []
    coded = [people[tier].coded if people and tier in people else [] for tier in palette.tiers]
    for tier, own in zip(palette.tiers, coded, strict=True):
        theirs = guessed[tier].spans if tier in guessed else []
        hers = people[tier].spans if people and tier in people else ()
        rows = _rows(palette, tier, theirs, hers, own, "the annotation differs")
        for row, span in zip(rows, theirs, strict=True):
            doubt = row["doubt"] or ("low confidence" if span.confidence < SURE_CONFIDENCE else "")
            found.append(row | {"confidence": span.confidence, "doubt": doubt})
        judged = [ALWAYS] if tier in guessed else []
        annotated += _rows(palette, tier, hers, theirs, judged, "the model differs")
    shares = timeline.probabilities.T if timeline else np.zeros(0)
    return {
        "seconds": seconds,
        "step": timeline.step if timeline else 1,
        "tiers": palette.tiers,
        "rows": [palette.number(t, name) for t, own in guessed.items() for name in own.classes],
        "classes": palette.classes,
        # A byte for each moment, class after class.
        "probabilities": base64.b64encode(
            np.rint(255 * shares).astype(np.uint8).tobytes()
        ).decode(),
        "unfamiliar": _runs(timeline.unfamiliar, timeline.step) if timeline else [],
        "gaps": [[gap.start, gap.healed] for gap in timeline.gaps] if timeline else [],
        "found": sorted(found, key=lambda row: row["start"]),
        "annotated": sorted(annotated, key=lambda row: row["start"]),
        "coded": None if people is None else coded,
    }


def templates(*folders: Path) -> jinja2.Environment:
    """A page's own files, and those that draw the ribbons. What they are given stays text."""
    loader = jinja2.FileSystemLoader([*folders, Path(__file__).parent / "page"])
    return jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)


def _rows(
    palette: Palette,
    tier: str,
    spans: Sequence[LabelledSpan],
    others: Sequence[LabelledSpan],
    judged: Sequence[Interval],
    difference: str,
) -> list[dict[str, Any]]:
    """The spans, each with that doubt if the others differ, in the time of which they speak."""
    numbers = {each.label: palette.number(tier, each.label) for each in (*spans, *others)}
    listed = [(each.start, each.end, numbers[each.label]) for each in others]
    starts, ends, labels = np.array(listed).reshape(-1, 3).T
    rows = []
    for span in spans:
        overlaps = (np.minimum(ends, span.end) - np.maximum(starts, span.start)).clip(0)
        seconds = intervals.seconds_of(intervals.parts_in(span.times, judged))
        differs = overlaps[labels == numbers[span.label]].sum() < AGREEMENT * seconds
        place = {"start": span.start, "end": span.end, "tier": palette.tiers.index(tier)}
        rows.append(place | {"label": numbers[span.label], "doubt": difference * bool(differs)})
    return rows


def _runs(marked: np.ndarray, step: float) -> list[list[float]]:
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False))
    return ((edges.reshape(-1, 2) - 0.5) * step).round(3).tolist()
