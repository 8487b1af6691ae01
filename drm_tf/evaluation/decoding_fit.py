"""Fitting a decoding to held-out recordings: usual lengths and order, costs, and confidence."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product

import numpy as np
from scipy import optimize, special
from scipy.ndimage import gaussian_filter

from drm_tf.data.recordings import LabelledSpan, Recording
from drm_tf.evaluation.decoding import Track
from drm_tf.evaluation.paths import Costs
from drm_tf.evaluation.timelines import score_timelines
from drm_tf.runs.results import Decoding, Segments

THRESHOLDS, BACKGROUND_WEIGHTS = (0.0, 0.25, 0.4, 0.55), (0.5, 0.7, 1.0, 1.4, 2.0)
# These are for spans of `USUAL_STEPS`, and grow with the data's own.
CHANGE_COSTS, USUAL_WEIGHTS, EDGE_WEIGHTS = (0.25, 0.5, 1.0, 2.0), (0, 0.5, 1, 2), (0, 2, 4, 8)
USUAL_STEPS, UNIT_RANGE = 16, (0.5, 8)
# Choosing needs no more than this, which bounds its time.
MAX_CHOOSING_MOMENTS = 20_000
# Each class's lengths and order start from this many spans' worth of those of all classes.
PRIOR_SPANS = 3
# With fewer held-out spans, plain smoothing is all that they can choose.
MIN_SPANS = 20
# How far the confidence may leave the mean probability before there is evidence, in logits.
CALIBRATION_SPREAD = 1.0


@dataclass(frozen=True)
class HeldOutTrack:
    """A stretch as labelled by a model that never saw it, with what that model knows of spans."""

    truth: Recording
    track: Track
    segments: Segments | None = None


def usual_segments(truths: Iterable[Recording], classes: Sequence[str], step: float) -> Segments:
    """With few spans every length and every order is about as usual as any other."""
    count = len(classes)
    logs: list[list[float]] = [[] for _ in range(count + 1)]
    pairs, pauses = np.zeros((count, count)), np.zeros(count)
    for truth in truths:
        spans = [(classes.index(s.label), s) for s in sorted(truth.spans, key=lambda s: s.start)]
        for label, span in spans:
            logs[label].append(np.log(max((span.end - span.start) / step, 1)))
        for (before, first), (after, second) in pairwise(spans):
            pairs[before, after] += 1
            if (gap := (second.start - first.end) / step) > 0.5:
                pauses[before] += 1
                logs[count].append(np.log(max(gap, 1)))
    pooled = [each for own in logs[:count] for each in own]
    overall = _shrunk(pooled, (float(np.mean(pooled or np.log(USUAL_STEPS))), 1.0))
    followed, usual = pairs.sum(axis=1), (pairs.sum(axis=0) + 1) / (pairs.sum() + count)
    successors = (pairs + count / 2 * usual) / (followed[:, None] + count / 2)
    usual_pause = (pauses.sum() + 1) / (followed.sum() + 2)
    return Segments(
        tuple(_shrunk(own, overall) for own in logs),
        tuple(map(tuple, successors.tolist())),
        tuple(((pauses + PRIOR_SPANS * usual_pause) / (followed + PRIOR_SPANS)).tolist()),
    )


def choose_decoding(held_out: Sequence[HeldOutTrack], segments: Segments | None = None) -> Decoding:
    """What labels these stretches best, by frames and by spans. Any first few must be a sample.

    Args:
        segments: Of the whole training side. With them, lengths, order and edges are tried too.
    """
    before = np.cumsum([0, *(len(each.track.probabilities) for each in held_out[:-1])])
    held_out = held_out[: int(np.searchsorted(before, MAX_CHOOSING_MOMENTS))]
    steps = [(s.end - s.start) / each.track.step for each in held_out for s in each.truth.spans]
    unit = float(np.clip(np.median(steps) / USUAL_STEPS, *UNIT_RANGE)) if steps else 1.0
    costs = [unit * each for each in CHANGE_COSTS]
    grid = product(THRESHOLDS, costs, BACKGROUND_WEIGHTS)
    chosen, found = _best([Decoding(*values) for values in grid], (4, 4, 5), held_out)
    if segments and len(steps) >= MIN_SPANS:
        candidates = [
            replace(chosen, change_cost=cost, usual_weight=unit * usual, edge_weight=unit * edge)
            for cost, usual, edge in product(costs, USUAL_WEIGHTS, EDGE_WEIGHTS)
        ]
        chosen, found = _best(candidates, (4, 4, 4), held_out, by_segments=True)
        chosen = replace(chosen, segments=segments)
    return replace(chosen, calibration=_calibration(held_out, found))


def _shrunk(logs: Sequence[float], prior: tuple[float, float]) -> tuple[float, float]:
    """The mean and the deviation."""
    count = len(logs) + PRIOR_SPANS
    mean = (sum(logs) + PRIOR_SPANS * prior[0]) / count
    squares = sum((each - mean) ** 2 for each in logs) + PRIOR_SPANS * prior[1] ** 2
    return float(mean), float(np.sqrt(squares / count))


def _best(
    candidates: Sequence[Decoding],
    shape: tuple[int, ...],
    held_out: Sequence[HeldOutTrack],
    by_segments: bool = False,
) -> tuple[Decoding, list[list[LabelledSpan]]]:
    """The best of a grid of this shape, and its spans in each stretch."""
    found: list[list[list[LabelledSpan]]] = [[] for _ in candidates]
    for each in held_out:
        track, known = each.track, each.segments if by_segments else None
        costs = Costs.of([replace(one, segments=known) for one in candidates], len(track.classes))
        earnings = np.stack([track.earnings(one) for one in candidates], axis=1)
        paths, spans_of = costs.best_path(earnings, track.edge_evidence).T, {}
        for own, path in zip(found, paths, strict=True):
            if (key := path.tobytes()) not in spans_of:
                spans_of[key] = track.spans(path)
            own.append(spans_of[key])
    truths, background = [each.truth for each in held_out], str(track.background)
    scores = [
        score_timelines(zip(truths, own, strict=True), track.classes, background) for own in found
    ]
    # Kappa, because the accuracy of labelling nothing can be hard to beat.
    merits = [score.kappa + ((score.f1_at_25 or 0) + (score.f1_at_50 or 0)) / 2 for score in scores]
    # A few dozen spans are noisy, so a candidate is judged together with its neighbours.
    best = int(gaussian_filter(np.reshape(merits, shape), (0.5, 1, 1)).argmax())
    return candidates[best], found[best]


def _calibration(
    held_out: Sequence[HeldOutTrack], found: Sequence[Sequence[LabelledSpan]]
) -> tuple[float, float]:
    """A logistic regression of whether a span matches a true one, on its mean probability."""
    rows = [
        (span.confidence, matches(span, each.truth))
        for each, spans in zip(held_out, found, strict=True)
        for span in spans
    ]
    means, hits = np.reshape(rows, (-1, 2)).T
    logits, unchanged = special.logit(means.clip(0.01, 0.99)), np.array([1.0, 0.0])

    def loss(line: np.ndarray) -> float:
        fit = -special.log_expit((2 * hits - 1) * (line[0] * logits + line[1])).sum()
        return float(fit + np.square((line - unchanged) / CALIBRATION_SPREAD).sum() / 2)

    slope, offset = optimize.minimize(loss, unchanged, bounds=[(0, None), (None, None)]).x
    return float(slope), float(offset)


def matches(span: LabelledSpan, truth: Recording) -> bool:
    """Whether a true span has its label, and an intersection over union of 0.5 or more."""
    return any(
        2 * (min(span.end, true.end) - max(span.start, true.start))
        >= max(span.end, true.end) - min(span.start, true.start)
        for true in truth.spans
        if true.label == span.label
    )
