"""How good a study's model is, and each class's total, from the random questions alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from drm_tf.data import intervals
from drm_tf.data.intervals import Interval
from drm_tf.data.recordings import labels_at
from drm_tf.evaluation.random_answers import Sample, Share, pool_weights
from drm_tf.settings import Settings
from drm_tf.teaching.labels import Labels
from drm_tf.teaching.learning import TierModel
from drm_tf.teaching.survey import moments_in
from drm_tf.teaching.videos import StudyVideo

# The curve's earlier points have these shares of her answers.
CURVE_SHARES, MIN_CURVE_ANSWERS = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4), 8


@dataclass(frozen=True)
class Accuracy:
    """Of the moments that nobody had coded, the share that the model labels rightly.

    Attributes:
        commonest: What always naming the commonest class would score.
        by_class: The share of each class that it finds, where there are enough answers.
        reach: The share of that footage from which random questions have been drawn so far.
    """

    overall: Share
    commonest: float
    by_class: dict[str, Share]
    reach: float


@dataclass(frozen=True)
class CurvePoint:
    answers: int
    accuracy: Share


@dataclass(frozen=True)
class Total:
    """One class's share of all the time that can be observed.

    Attributes:
        corrected: By her labels where she coded. Elsewhere it is the model's, corrected.
        guessed: Likewise, but without the correction.
        by_answers: Likewise, but from the random answers without the model.
    """

    corrected: Share
    guessed: float
    by_answers: Share
    observed_seconds: float


def accuracy(labels: Labels, model: TierModel, videos: Sequence[StudyVideo]) -> Accuracy | None:
    if not (sample := _sample(labels, model, videos)):
        return None
    uncoded = {video: _uncoded(labels, model, video) for video in videos}
    drawn = sum(intervals.seconds_of(_drawn_from(labels, model, v, uncoded[v])) for v in videos)
    whole = sum(map(intervals.seconds_of, uncoded.values()))
    reach = min(drawn / whole, 1.0) if whole else 1.0
    return Accuracy(
        sample.accuracy(), sample.commonest_share(), sample.recalls(model.classes), reach
    )


def curve(
    labels: Labels, tier: str, videos: Sequence[StudyVideo], settings: Settings, latest: Accuracy
) -> list[CurvePoint]:
    """Every point is scored on the same answers, so the points differ only by what was learnt."""
    whole, points = sum(each.tier == tier for each in labels.taught.all_answers), []
    for count in (round(share * whole) for share in CURVE_SHARES):
        earlier = labels.up_to(count, tier)
        truths = {video: earlier.truth(video, tier) for video in videos}
        model = count >= MIN_CURVE_ANSWERS and TierModel.fit(labels.tier(tier), truths, settings)
        if model and (sample := _sample(labels, model, videos)):
            points.append(CurvePoint(count, sample.accuracy()))
    return [*points, CurvePoint(whole, latest.overall)]


def totals(labels: Labels, model: TierModel, videos: Sequence[StudyVideo]) -> dict[str, Total]:
    """Time from which no random question could be drawn yet can be of any class."""
    classes, step = np.array(model.classes, object), model.step
    known, guessed, unreached = (np.zeros(len(classes)) for _ in range(3))
    for video in videos:
        truth, uncoded = labels.truth(video, model.tier.name), _uncoded(labels, model, video)
        coded = moments_in(intervals.without(video.shown(step), uncoded), step) * step
        own = labels_at(truth.spans, coded, model.classes, model.classes[0])
        known += np.bincount(own, minlength=len(classes))
        if uncoded:
            guesses, drawn = model.unseen_guesses(video), _drawn_from(labels, model, video, uncoded)
            for counts, times in ((guessed, drawn), (unreached, intervals.without(uncoded, drawn))):
                counts += (guesses[moments_in(times, step), None] == classes).sum(axis=0)
    whole, sample = (known + guessed + unreached).sum(), _sample(labels, model, videos, True)
    found = {}
    for number, name in enumerate(model.classes):
        share = guessed[number] / max(guessed.sum(), 1)
        ways = (
            (sample.corrected_share(name, share), sample.share_by_answers(name)) if sample else ()
        )
        corrected, by_answers = (
            Share(
                float((known[number] + each.value * guessed.sum() + unreached[number]) / whole),
                float((known[number] + each.low * guessed.sum()) / whole),
                float((known[number] + each.high * guessed.sum() + unreached.sum()) / whole),
                each.answers,
            )
            for each in ways or [Share(share, 0.0, 1.0, 0)] * 2
        )
        plain = float((known + guessed + unreached)[number] / whole)
        found[name] = Total(corrected, plain, by_answers, float(whole * step))
    return found


def _sample(
    labels: Labels, model: TierModel, videos: Sequence[StudyVideo], only_uncoded: bool = False
) -> Sample | None:
    """A question that she couldn't answer was a draw too, so it counts in the weights."""
    tier, pools = model.tier.name, labels.taught.pools
    drawn = [(v, a) for v in videos for a in labels.answers(v, tier) if a.pool in pools]
    moments = [(video.signature, each.seconds) for video, each in drawn]
    weights = pool_weights(moments, [pools[str(each.pool)].time for _, each in drawn])
    uncoded = {video: _uncoded(labels, model, video) for video, _ in drawn if only_uncoded}
    rows = [
        (each.label, model.unseen_guess((video, each.seconds)), weight)
        for (video, each), weight in zip(drawn, weights, strict=True)
        if weight and each.label is not None
        if not only_uncoded or any(a <= each.seconds <= b for a, b in uncoded[video])
    ]
    return Sample(*(np.array(each) for each in zip(*rows, strict=True))) if rows else None


def _uncoded(labels: Labels, model: TierModel, video: StudyVideo) -> list[Interval]:
    coded = labels.truth(video, model.tier.name).without_answers().coded
    return intervals.without(video.shown(model.step), coded)


def _drawn_from(
    labels: Labels, model: TierModel, video: StudyVideo, times: Sequence[Interval]
) -> list[Interval]:
    """The parts of these times that were in some random question's pool."""
    pools = labels.taught.pools_on(model.tier.name)
    # Pools are saved to the millisecond.
    own = ((a - 1e-3, b + 1e-3) for pool in pools for a, b in pool.time.get(video.signature, ()))
    return intervals.within(times, own)
