"""Fitting and testing one fold of whole recordings. Each moment is an example, with its window."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from drm_tf.data.description import ClipEntry
from drm_tf.data.recordings import PIECE_STEPS, Recording, labels_at
from drm_tf.data.windows import REACH, WINDOW_STEPS, rarity
from drm_tf.evaluation.decoding import Track
from drm_tf.evaluation.decoding_fit import (
    MAX_CHOOSING_MOMENTS,
    HeldOutTrack,
    choose_decoding,
    usual_segments,
)
from drm_tf.evaluation.stretches import true_stretches
from drm_tf.fitting.dataset import Dataset
from drm_tf.fitting.estimator import Fit, fit_head, fit_ridge
from drm_tf.fitting.examples import (
    MIN_GROUPS,
    PARTS,
    Examples,
    Windows,
    balanced,
    linked,
    sample_by_class,
    split_parts,
    standing_for,
)
from drm_tf.fitting.folds import FittedFold, untested_result
from drm_tf.modern.head import FittedHead
from drm_tf.runs.results import ClipResult, Decoding, Segments
from drm_tf.settings import Settings

# Neighbouring moments share most of their window, so this many say what one clip would.
MOMENTS_PER_CLIP = 20.0
# The fit takes every second moment of each class, and at most so many, which bounds its memory.
STRIDE, MAX_EXAMPLES = 2, 24_000
# Longer stretches are cut up when a decoding is chosen on them, so that all have a say.
CHOOSING_MOMENTS = 2000
# In steps: the deviation of the bump at each edge that the head's last column learns.
EDGE_WIDTH = 1.5
# The steps that each live head sees ahead. It learns from every second example.
LIVE_AHEAD = (2, 5, 12)


@dataclass(frozen=True)
class Stretch:
    """Unbroken time of one recording on one side of a split.

    Attributes:
        moments: Those that cover it, counted from the recording's first.
        context: The first and the last step that its windows may read. They reach past it only
            into time that has no labels, so no frame is on two sides.
    """

    truth: Recording
    group: str
    moments: range
    context: tuple[int, int]


def fit_moments(data: Dataset, settings: Settings, fold: str) -> FittedFold:
    """The decoding is chosen on each training stretch as the head that never saw it labels it."""
    description = data.description
    sides, entries = description.fold(fold), {piece.id: piece for piece in description.clips}
    pieces = [entries[id_] for id_ in sides.train + sides.validation]
    training, groups = _held_out_together(data, _stretches(data, pieces))
    labels = np.concatenate([_labels(data, stretch) for stretch in training])
    groups = np.repeat(groups, [len(stretch.moments) for stretch in training])
    coded = np.flatnonzero(labels >= 0)
    parts = np.zeros(len(labels), int)
    parts[coded] = split_parts(labels[coded], groups[coded], groups[coded])
    edges = np.concatenate([_edges(data, stretch) for stretch in training])[coded]
    windows = _windows(data, training)[coded]
    examples = _examples(data, settings, windows, labels[coded], parts[coded], edges)
    fit = fit_head(examples, settings.head.inputs, labels_moments=True)
    part_of = dict(zip(groups[coded].tolist(), parts[coded].tolist(), strict=True))
    firsts = np.cumsum([0, *(len(stretch.moments) for stretch in training[:-1])])
    decoding = _decoding(data, training, [part_of.get(n, 0) for n in groups[firsts].tolist()], fit)
    result = replace(untested_result(fold, len(pieces), examples, fit), decoding=decoding)
    tests = [entries[id_] for id_ in sides.test]
    tracks = [(each.truth, _track(data, each, fit.head)) for each in _stretches(data, tests)]
    return FittedFold(
        with_live_heads(fit, examples),
        replace(
            result,
            predictions=_middles(data, tests, tracks),
            timelines=tuple((truth, tuple(track.decode(decoding))) for truth, track in tracks),
        ),
    )


def _stretches(data: Dataset, pieces: Sequence[ClipEntry]) -> list[Stretch]:
    wholes = {recording.name: recording for recording in data.description.recordings}
    found = []
    for truth, run in true_stretches(data.description, pieces):
        steps = len(data.features[truth.name][0])
        everything = Stretch(
            wholes[truth.name], pieces[run[0]].group, range(steps + 1), (0, steps - 1)
        )
        stretch = _part_of(data, everything, truth.start, truth.end)
        found.append(_seeing_uncoded(data, stretch, everything.truth))
    return found


def _seeing_uncoded(data: Dataset, stretch: Stretch, whole: Recording) -> Stretch:
    """Lets its windows read the nearer half of any uncoded time beside it."""
    (low, high), truth = stretch.context, stretch.truth
    for start, end in whole.uncoded:
        middle = round(((start + end) / 2 - data.starts[truth.name]) / _step(data))
        low = min(low, middle + 1) if end == truth.start else low
        high = max(high, middle - 2) if start == truth.end else high
    return replace(stretch, context=(low, high))


def _part_of(data: Dataset, whole: Stretch, start: float, end: float) -> Stretch:
    first, last = ((time - data.starts[whole.truth.name]) / _step(data) for time in (start, end))
    stop = min(math.ceil(round(last, 3)) + 1, whole.moments.stop)
    moments = range(min(max(math.floor(round(first, 3)), whole.moments.start), stop - 1), stop)
    low, high = whole.context
    # Step n ends at moment n + 1.
    high = high if end >= whole.truth.end else min(max(moments.stop - 3, low), high)
    low = low if start <= whole.truth.start else min(max(moments.start, low), high)
    return Stretch(whole.truth.between(start, end), whole.group, moments, (low, high))


def _held_out_together(data: Dataset, stretches: list[Stretch]) -> tuple[list[Stretch], np.ndarray]:
    """A number for each subject or recording. With too few, the stretches are cut into blocks."""
    names = [each.truth.name for each in stretches]
    for keys in ([each.group for each in stretches], names):
        if (groups := linked(names, keys, data.twins)).max() + 1 >= MIN_GROUPS:
            return stretches, groups
    length = max(sum(len(each.moments) for each in stretches) / PARTS, 2 * WINDOW_STEPS)
    blocks = [block for each in stretches for block in _cut(data, each, length)]
    # Blocks of a recording and of its copy can't be told apart by time.
    copied = {name for pair in data.twins for name in pair}
    keys = ["" if each.truth.name in copied else str(n) for n, each in enumerate(blocks)]
    return blocks, np.unique(keys, return_inverse=True)[1]


def _cut(data: Dataset, stretch: Stretch, moments: float) -> list[Stretch]:
    count = max(round(len(stretch.moments) / moments), 1)
    edges = np.linspace(stretch.truth.start, stretch.truth.end, count + 1).tolist()
    return [_part_of(data, stretch, start, end) for start, end in pairwise(edges)]


def _labels(data: Dataset, stretch: Stretch) -> np.ndarray:
    """Each moment's class, or -1 for one at either end that lies just outside."""
    truth, described = stretch.truth, data.description
    times = data.starts[truth.name] + _step(data) * np.array(stretch.moments)
    idle = str(described.background)
    labels = labels_at(truth.spans, times, described.classes, idle, _step(data))
    return np.where((truth.start - 1e-6 <= times) & (times < truth.end - 1e-6), labels, -1)


def _edges(data: Dataset, stretch: Stretch) -> np.ndarray:
    """How near each moment's step is to the start or the end of a span."""
    times = np.array([(span.start, span.end) for span in stretch.truth.spans]).ravel()
    places = np.r_[-np.inf, np.sort(times - data.starts[stretch.truth.name]) / _step(data), np.inf]
    middles = np.array(stretch.moments) - 0.5
    after = np.searchsorted(places, middles)
    distances = np.minimum(places[after] - middles, middles - places[after - 1])
    return np.exp(-((distances / EDGE_WIDTH) ** 2) / 2)


def _windows(data: Dataset, stretches: Sequence[Stretch]) -> Windows:
    places = [
        np.stack(np.broadcast_arrays(number, np.array(each.moments) - 1, *each.context), axis=1)
        for number, each in enumerate(stretches)
    ]
    sources = [data.features[each.truth.name][0] for each in stretches]
    return Windows(sources, np.concatenate(places), REACH)


def _examples(
    data: Dataset,
    settings: Settings,
    windows: Windows,
    labels: np.ndarray,
    parts: np.ndarray,
    edges: np.ndarray,
) -> Examples:
    classes = len(data.description.classes)
    class_weights = (balanced if settings.classification.balance_classes else rarity)(
        labels, classes
    )
    chosen = _thinned(labels)
    chosen = chosen[sample_by_class(labels[chosen], MAX_EXAMPLES)]
    weights = class_weights[labels[chosen]] * standing_for(labels, chosen)
    weights *= min(len(labels), STRIDE * len(chosen)) / MOMENTS_PER_CLIP / weights.sum()
    return Examples(
        windows[chosen], labels[chosen], weights, class_weights, parts[chosen], edges[chosen]
    )


def _thinned(labels: np.ndarray) -> np.ndarray:
    """Every second moment of each class, so that the briefest keeps one."""
    return np.sort(
        np.concatenate([np.flatnonzero(labels == n)[::STRIDE] for n in np.unique(labels)])
    )


def with_live_heads(fit: Fit, examples: Examples) -> FittedHead:
    chosen, weights = _thinned(examples.labels), dict(fit.head.weights)
    assert examples.edges is not None
    for ahead in LIVE_AHEAD:
        seen = Examples(
            examples.windows[chosen].seeing(ahead),
            examples.labels[chosen],
            examples.weights[chosen] * standing_for(examples.labels, chosen),
            examples.class_weights,
            examples.parts[chosen],
            examples.edges[chosen],
        )
        live = fit_ridge(seen, fit.head, fit.block_weights).head.weights
        weights |= {f"{name}/{ahead}": live[name] for name in ("kernel", "bias")}
    return replace(fit.head, weights=weights)


def _track(data: Dataset, stretch: Stretch, head: FittedHead) -> Track:
    described, step = data.description, _step(data)
    found = _windows(data, [stretch]).label(head)
    start = data.starts[stretch.truth.name] + step * stretch.moments.start
    return Track(described.classes, described.background, start, step, *found)


def _decoding(
    data: Dataset, stretches: Sequence[Stretch], parts: Sequence[int], fit: Fit
) -> Decoding:
    """Chosen on a sample of the stretches, each as a fit without its part would label it."""

    def segments(without: int | None) -> Segments:
        kept = (each.truth for each, part in zip(stretches, parts, strict=True) if part != without)
        return usual_segments(kept, data.description.classes, _step(data))

    known, held_out, room = {part: segments(part) for part in set(parts)}, [], MAX_CHOOSING_MOMENTS
    blocks = [
        (replace(block, context=stretch.context), part)
        for stretch, part in zip(stretches, parts, strict=True)
        for block in _cut(data, stretch, CHOOSING_MOMENTS)
    ]
    for block, part in (blocks[n] for n in np.random.default_rng(0).permutation(len(blocks))):
        held_out.append(
            HeldOutTrack(block.truth, _track(data, block, fit.without[part]), known[part])
        )
        if (room := room - len(block.moments)) <= 0:
            break
    return choose_decoding(held_out, segments(None))


def _middles(
    data: Dataset, pieces: Sequence[ClipEntry], tracks: Sequence[tuple[Recording, Track]]
) -> tuple[ClipResult, ...]:
    """Each piece's middle moment, as a result of the paper's route has them."""
    described, found = data.description, {}
    for (truth, track), (_, run) in zip(tracks, true_stretches(described, pieces), strict=True):
        times = np.array([pieces[n].start for n in run]) + (PIECE_STEPS // 2 + 1) * track.step
        times = np.clip(times, truth.start, max(truth.end - track.step, truth.start))
        labels = labels_at(truth.spans, times, described.classes, str(described.background))
        rows = np.rint((times - track.start) / track.step).astype(int)
        for place, label, row in zip(run, labels.tolist(), rows, strict=True):
            probabilities = track.probabilities[min(row, len(track.probabilities) - 1)]
            found[place] = ClipResult(pieces[place].id, label, tuple(probabilities.tolist()))
    return tuple(found[place] for place in sorted(found))


def _step(data: Dataset) -> float:
    assert data.description.step
    return data.description.step
