"""One fold of whole recordings, with a head and a decoding for each tier, on the same features."""

from dataclasses import replace

from drm_tf.data.description import Description
from drm_tf.evaluation.pooling import pooled
from drm_tf.evaluation.stretches import true_stretches
from drm_tf.fitting.dataset import Dataset
from drm_tf.fitting.folds import FittedFold
from drm_tf.fitting.moments import fit_moments
from drm_tf.fitting.names import Names
from drm_tf.modern.head import FittedHead
from drm_tf.progress import warn
from drm_tf.settings import Settings


def fit_tiers(data: Dataset, settings: Settings, fold: str, names: Names) -> FittedFold:
    described = data.description
    if not described.tier_recordings:
        return fit_moments(data, settings, fold, names)
    fitted = {}
    for tier, own in zip(described.tiers, described.by_tier(), strict=True):
        if _has_training(own, fold):
            fitted[tier.name] = fit_moments(replace(data, description=own), settings, fold, names)
        else:
            warn(f"Fold {fold} has no training footage of the tier {tier.name!r}, so it lacks it.")
    results = {name: each.result for name, each in fitted.items()}
    return FittedFold(
        FittedHead.joined([each.head for each in fitted.values()]),
        pooled(results, described.tiers, str(described.background)),
    )


def _has_training(tier: Description, fold: str) -> bool:
    ids = {*tier.fold(fold).train, *tier.fold(fold).validation}
    return bool(true_stretches(tier, [piece for piece in tier.clips if piece.id in ids]))
