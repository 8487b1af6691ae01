"""The results of several tiers as one, in which each class is named with its tier."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from drm_tf.data.recordings import LabelledSpan, Tier, classes_of_all, on_tier
from drm_tf.runs.results import ClipResult, FoldResult, HeldOut


def pooled(results: Mapping[str, FoldResult], tiers: Sequence[Tier], background: str) -> FoldResult:
    """It keeps each tier's own result too. A fold that couldn't learn a tier has none for it."""
    classes = classes_of_all(tiers, background)
    predictions, timelines = [], []
    for tier in (tier for tier in tiers if tier.name in results):
        names = (name if name == background else on_tier(tier.name, name) for name in tier.classes)
        places = list(map(classes.index, names))
        for each in results[tier.name].predictions:
            by_place = dict(zip(places, each.probabilities, strict=True))
            probabilities = tuple(by_place.get(place, 0.0) for place in range(len(classes)))
            predictions.append(ClipResult(each.clip, places[each.label], probabilities))
        timelines += [
            (replace(truth, spans=_named(truth.spans, tier)), _named(found, tier))
            for truth, found in results[tier.name].timelines
        ]
    held = [result.held_out for result in results.values() if result.held_out]
    means = (
        fmean(getattr(each, name) for each in held) for name in ("accuracy", "majority_accuracy")
    )
    return replace(
        next(iter(results.values())),
        majority=classes.index(background),
        predictions=tuple(predictions),
        timelines=tuple(timelines),
        decoding=None,
        held_out=HeldOut(next(means), next(means), {}) if held else None,
        tiers=dict(results),
    )


def _named(spans: Iterable[LabelledSpan], tier: Tier) -> tuple[LabelledSpan, ...]:
    return tuple(replace(span, label=on_tier(tier.name, span.label)) for span in spans)
