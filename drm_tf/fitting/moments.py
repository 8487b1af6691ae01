"""Fitting and testing one fold of whole recordings. Each moment is an example, with its window."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from drm_tf.data.description import ClipEntry
from drm_tf.data.recordings import PIECE_STEPS, Recording, labels_at
from drm_tf.data.windows import WIDE_REACH, rarity
from drm_tf.evaluation.decoding import Track
from drm_tf.evaluation.decoding_fit import (
    MAX_CHOOSING_MOMENTS,
    MIN_SPANS,
    HeldOutTrack,
    choose_decoding,
    usual_segments,
)
from drm_tf.evaluation.stretches import true_stretches
from drm_tf.fitting.dataset import Dataset
from drm_tf.fitting.estimator import Fit, fit_head, fit_live
from drm_tf.fitting.examples import (
    Examples,
    Windows,
    balanced,
    sample_by_class,
    split_parts,
    standing_for,
)
from drm_tf.fitting.folds import FittedFold, untested_result
from drm_tf.fitting.growth import Effort
from drm_tf.fitting.names import Names, in_order
from drm_tf.fitting.stretches import Stretch, held_out_together, side_of
from drm_tf.modern.head import FittedHead
from drm_tf.runs.results import ClipResult, Decoding, Segments
from drm_tf.settings import Settings

# Neighbouring moments share most of their window, so this many say what one clip would.
MOMENTS_PER_CLIP = 20
# The fit takes every second moment of each class, and at most so many, which bounds its memory.
STRIDE, MAX_EXAMPLES = 2, 24_000
# Longer stretches are cut up when a decoding is chosen on them, so that all have a say.
CHOOSING_MOMENTS = 2000
# In steps: the deviation of the bump at each edge that the head's last column learns.
EDGE_WIDTH = 1.5
# The steps that each live head sees ahead. Past so many examples, it learns from every second.
LIVE_AHEAD, FEW_EXAMPLES, MAX_LIVE_EXAMPLES = (2, 5, 12), 1000, 4000
# Where nothing can be held out, or answers show no spans to choose on, paths are only smoothed.
PLAIN_DECODING = Decoding(threshold=0.0, change_cost=1.0)


@dataclass(frozen=True)
class MomentFit:
    """One tier's head and decoding.

    Attributes:
        held_out: The training side's stretches, each with the head that never saw it.
    """

    classes: tuple[str, ...]
    background: str
    examples: Examples
    fit: Fit
    held_out: Sequence[tuple[Stretch, FittedHead]]
    decoding: Decoding = PLAIN_DECODING

    def track(self, stretch: Stretch, head: FittedHead | None = None) -> Track:
        found = windows_of([stretch]).label(head or self.fit.head)
        return Track(self.classes, self.background, float(stretch.times[0]), stretch.step, *found)


def fit_moments(data: Dataset, settings: Settings, fold: str, names: Names) -> FittedFold:
    described = data.description
    sides, entries = described.fold(fold), {piece.id: piece for piece in described.clips}
    pieces = [entries[id_] for id_ in sides.train + sides.validation]
    training, idle = side_of(data, pieces), str(described.background)
    fitted = fit_stretches(
        training, described.classes, idle, settings, data.twins, names, with_growth=True
    )
    tests = [entries[id_] for id_ in sides.test]
    judged = [each.part(*times) for each in side_of(data, tests) for times in each.judged]
    tracks = [(each.truth, fitted.track(each)) for each in judged]
    decoded = [(truth, tuple(track.decode(fitted.decoding))) for truth, track in tracks]
    return FittedFold(
        with_live_heads(fitted.fit, fitted.examples),
        replace(
            untested_result(fold, len(pieces), fitted.examples, fitted.fit),
            decoding=fitted.decoding,
            predictions=_middles(data, tests, tracks),
            timelines=tuple((own, spans) for truth, spans in decoded for own in truth.stretches()),
        ),
    )


def fit_stretches(
    stretches: Sequence[Stretch],
    classes: tuple[str, ...],
    background: str,
    settings: Settings,
    twins: Iterable[tuple[str, str]] = (),
    names: Names | None = None,
    with_growth: bool = False,
) -> MomentFit:
    """The decoding is chosen on each stretch as the head that never saw it labels it."""
    stretches, own_groups = held_out_together(stretches, twins)
    labels = np.concatenate([_labels(each, classes, background) for each in stretches])
    coded = np.flatnonzero(labels >= 0)
    groups = np.repeat(own_groups, [len(each.moments) for each in stretches])[coded]
    parts = split_parts(labels[coded], groups, groups)
    is_answer = np.concatenate([s.truth.is_answered(s.times, s.step) for s in stretches])[coded]
    edges = np.concatenate(list(map(_edges, stretches)))[coded]
    weigh = balanced if settings.classification.balance_classes else rarity
    chosen, weights, class_weights = _sample(labels[coded], is_answer, len(classes), weigh)
    examples = Examples(
        windows_of(stretches)[coded[chosen]],
        labels[coded[chosen]],
        weights,
        class_weights,
        parts[chosen],
        edges[chosen],
    )
    directions = in_order(names or {}, classes)
    minutes = sum(each.truth.coded_seconds for each in stretches) / 60
    effort = Effort.of_moments(examples, groups[chosen], minutes, int(is_answer.sum()))
    measured = effort if with_growth else None
    fit = fit_head(examples, settings.head.inputs, True, names=directions, effort=measured)
    part_of = dict(zip(groups.tolist(), parts.tolist(), strict=True))
    heads = [fit.without[part_of[n]] if n in part_of else fit.head for n in own_groups.tolist()]
    fitted = MomentFit(classes, background, examples, fit, list(zip(stretches, heads, strict=True)))
    return replace(fitted, decoding=_decoding(fitted))


def windows_of(stretches: Sequence[Stretch]) -> Windows:
    places = [
        np.stack(np.broadcast_arrays(number, own, *each.context), axis=1)
        for number, each in enumerate(stretches)
        for own in [np.arange(each.moments.start, each.moments.stop) - 1]
    ]
    return Windows([each.steps for each in stretches], np.concatenate(places), WIDE_REACH)


def _labels(stretch: Stretch, classes: Sequence[str], background: str) -> np.ndarray:
    """Each moment's class, or -1 for one that isn't coded."""
    truth, times = stretch.truth, stretch.times
    labels = labels_at(truth.spans, times, classes, background, stretch.step)
    return np.where(truth.is_coded(times) | truth.is_answered(times, stretch.step), labels, -1)


def _edges(stretch: Stretch) -> np.ndarray:
    """How near each moment's step is to the start or the end of a span."""
    times = np.ravel([span.times for span in stretch.truth.without_answers().spans])
    places = np.r_[-np.inf, np.sort(times - stretch.origin) / stretch.step, np.inf]
    middles = np.arange(stretch.moments.start, stretch.moments.stop) - 0.5
    after = np.searchsorted(places, middles)
    distances = np.minimum(places[after] - middles, middles - places[after - 1])
    return np.exp(-((distances / EDGE_WIDTH) ** 2) / 2)


def _sample(
    labels: np.ndarray,
    is_answer: np.ndarray,
    classes: int,
    weigh: Callable[[np.ndarray, int], np.ndarray],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The moments to learn from, their weights, and the classes' weights that are part of those.

    An answer has no neighbours that repeat it, so each is kept, and counts as one clip.
    """
    answers, others = np.flatnonzero(is_answer), np.flatnonzero(~is_answer)
    class_weights = weigh(np.r_[labels[others], labels[answers].repeat(MOMENTS_PER_CLIP)], classes)
    chosen, counts = answers, np.ones(len(answers))
    if len(others):
        kept = _thinned(labels[others])
        kept = kept[sample_by_class(labels[others][kept], MAX_EXAMPLES)]
        clips = min(len(others), STRIDE * len(kept)) / MOMENTS_PER_CLIP
        shares = standing_for(labels[others], kept) / len(others)
        chosen, counts = np.r_[others[kept], answers], np.r_[clips * shares, counts]
    weights, order = class_weights[labels[chosen]] * counts, np.argsort(chosen)
    return chosen[order], weights[order] * counts.sum() / weights.sum(), class_weights


def _thinned(labels: np.ndarray) -> np.ndarray:
    """Every second moment of each class, so that the briefest keeps one."""
    return np.sort(
        np.concatenate([np.flatnonzero(labels == n)[::STRIDE] for n in np.unique(labels)])
    )


def with_live_heads(fit: Fit, examples: Examples) -> FittedHead:
    weights, count = dict(fit.head.weights), len(examples.labels)
    chosen = _thinned(examples.labels) if count > FEW_EXAMPLES else np.arange(count)
    chosen = chosen[sample_by_class(examples.labels[chosen], MAX_LIVE_EXAMPLES)]
    assert examples.edges is not None
    fewer = Examples(
        examples.windows[chosen],
        examples.labels[chosen],
        examples.weights[chosen] * standing_for(examples.labels, chosen),
        examples.class_weights,
        examples.parts[chosen],
        examples.edges[chosen],
    )
    for ahead in LIVE_AHEAD:
        weights |= fit_live(fewer, fit, ahead)
    return replace(fit.head, weights=weights)


def _decoding(fitted: MomentFit) -> Decoding:
    """Chosen on a sample of the coded time, as the heads that never saw it label it."""
    if len(np.unique(fitted.examples.parts)) < 2:
        return PLAIN_DECODING
    coded = [
        (stretch.part(*times), head)
        for stretch, head in fitted.held_out
        for times in stretch.truth.without_answers().coded
    ]
    if any(stretch.truth.answers for stretch, _ in fitted.held_out):
        # A span that was marked alone shows nothing of the time between spans.
        coded = [(own, head) for own, head in coded if not _is_one_span(own.truth)]
        if sum(len(own.truth.spans) for own, _ in coded) < MIN_SPANS:
            return PLAIN_DECODING

    def segments(without: FittedHead | None) -> Segments:
        kept = (own.truth for own, head in coded if head is not without)
        return usual_segments(kept, fitted.classes, coded[0][0].step)

    known = {id(head): segments(head) for head in (*fitted.fit.without, fitted.fit.head)}
    blocks = [(own.part(*t), head) for own, head in coded for t in own.blocks(CHOOSING_MOMENTS)]
    held_out, room = [], MAX_CHOOSING_MOMENTS
    for block, head in (blocks[n] for n in np.random.default_rng(0).permutation(len(blocks))):
        held_out.append(HeldOutTrack(block.truth, fitted.track(block, head), known[id(head)]))
        if (room := room - len(block.moments)) <= 0:
            break
    return choose_decoding(held_out, segments(None))


def _is_one_span(truth: Recording) -> bool:
    return any(span.start <= truth.start and truth.end <= span.end for span in truth.spans)


def _middles(
    data: Dataset, pieces: Sequence[ClipEntry], tracks: Sequence[tuple[Recording, Track]]
) -> tuple[ClipResult, ...]:
    """Each piece's middle moment, as a result of the paper's route has them."""
    described, found, tracks_of = data.description, {}, defaultdict(list)
    for truth, track in tracks:
        tracks_of[truth.name].append(track)
    for truth, run in true_stretches(described, pieces):
        own = tracks_of[truth.name]
        track = own[max(bisect_right(own, truth.start + 1e-3, key=attrgetter("start")) - 1, 0)]
        times = np.array([pieces[n].start for n in run]) + (PIECE_STEPS // 2 + 1) * track.step
        times = np.clip(times, truth.start, max(truth.end - track.step, truth.start))
        labels = labels_at(truth.spans, times, described.classes, str(described.background))
        rows = np.rint((times - track.start) / track.step).astype(int)
        for place, label, row in zip(run, labels.tolist(), rows, strict=True):
            probabilities = track.probabilities[min(row, len(track.probabilities) - 1)]
            found[place] = ClipResult(pieces[place].id, label, tuple(probabilities.tolist()))
    return tuple(found[place] for place in sorted(found))
