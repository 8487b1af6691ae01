"""Fitting and testing one fold of clips. Each sampling of a clip is an example."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import replace

import numpy as np

from drm_tf.data.description import ClipEntry
from drm_tf.data.sampling import FRAMES
from drm_tf.data.video.frames import TIME_ROUNDING
from drm_tf.evaluation.familiarity import MAX_EXAMPLES, Familiarity
from drm_tf.fitting.dataset import Dataset
from drm_tf.fitting.estimator import fit_head, fit_sliding
from drm_tf.fitting.examples import Examples, Windows, balanced, linked, split_parts
from drm_tf.fitting.folds import FittedFold, untested_result
from drm_tf.fitting.growth import Effort
from drm_tf.fitting.names import Names, in_order
from drm_tf.runs.results import ClipResult
from drm_tf.settings import Settings

REACH = (FRAMES - 1) // 2


def fit_clips(
    data: Dataset, settings: Settings, fold: str, names: Names, sliding: Container[str] = ()
) -> FittedFold:
    """The head holds out parts in turn, so it learns from the validation clips too.

    Args:
        sliding: The folds that also get a head for timelines.
    """
    description = data.description
    sides, entries = description.fold(fold), {clip.id: clip for clip in description.clips}
    clips = [entries[id_] for id_ in sides.train + sides.validation]
    labels, each = np.array([clip.label for clip in clips]), len(description.sampling.evaluated)
    sharing = [*data.twins, *_overlapping(clips)]
    groups = linked([clip.id for clip in clips], [clip.group for clip in clips], sharing)
    bundles = linked([clip.id for clip in clips], [clip.id for clip in clips], sharing)
    class_weights = np.ones(len(description.classes))
    if settings.classification.balance_classes:
        class_weights = balanced(labels, len(description.classes))
    weights = class_weights[labels] / class_weights[labels].mean() / each
    examples = Examples(
        _windows(data, clips),
        np.repeat(labels, each),
        np.repeat(weights, each),
        class_weights,
        np.repeat(split_parts(labels, groups, bundles), each),
    )
    directions = in_order(names, description.classes)
    effort = Effort("clips", len(clips), np.repeat(groups, each), np.repeat(bundles, each))
    fit = fit_head(examples, settings.head.inputs, False, names=directions, effort=effort)
    result = untested_result(fold, len(clips), examples, fit)
    if tests := [entries[id_] for id_ in sides.test]:
        found = _windows(data, tests).label(fit.head)[0]
        means = found.reshape(len(tests), each, -1).mean(axis=1).tolist()
        predictions = (
            ClipResult(c.id, c.label, tuple(p)) for c, p in zip(tests, means, strict=True)
        )
        result = replace(result, predictions=tuple(predictions))
    sample = slice(None, None, -(-len(clips) // MAX_EXAMPLES))
    first = fit.head.inputs[0]
    looks = np.stack([data.features[clip.id][0].rows([first])[first] for clip in clips[sample]])
    further = fit_sliding(examples, fit) if fold in sliding else {}
    head = replace(fit.head, weights={**fit.head.weights, **further})
    return FittedFold(head, result, Familiarity.fit(looks, groups[sample].tolist()))


def _windows(data: Dataset, clips: Sequence[ClipEntry]) -> Windows:
    sources = [steps for clip in clips for steps in data.features[clip.id]]
    places = [(number, REACH, 0, 2 * REACH) for number in range(len(sources))]
    return Windows(sources, np.array(places), REACH)


def _overlapping(clips: Sequence[ClipEntry]) -> Iterable[tuple[str, str]]:
    """Enough pairs to link all cuts of one recording that share frames."""
    furthest = None
    for clip in sorted(clips, key=lambda clip: (clip.recording, clip.start)):
        is_near = furthest is not None and furthest.recording == clip.recording
        end = furthest.start + furthest.seconds if furthest and is_near else -np.inf
        if furthest and clip.start < end - 2 * TIME_ROUNDING:
            yield furthest.id, clip.id
        if clip.start + clip.seconds > end:
            furthest = clip
