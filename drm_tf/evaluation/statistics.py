"""Accuracy over folds and seeds, with its uncertainty."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats
from sklearn.metrics import recall_score

from drm_tf.runs.results import FoldResult

# For each tested recording, the seconds that got the right label, and the seconds in all.
SecondsRight = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Accuracy:
    """Shares from 0 to 1, each a mean over folds and seeds.

    Attributes:
        spread: The standard deviation over folds and seeds. One result has none.
        interval: A 95% Wilson interval. It counts each clip once, however often it was tested.
        mean_class: The mean recall of the classes that were tested.
        majority: The accuracy of always naming the commonest training class.
    """

    mean: float
    spread: float | None
    interval: tuple[float, float]
    mean_class: float
    majority: float
    clips: int


def accuracy(results: Sequence[FoldResult]) -> Accuracy:
    values = [result.accuracy for result in results]
    clips = len({each.clip for result in results for each in result.predictions})
    mean = float(np.mean(values))
    guesses = [[each.label == result.majority for each in result.predictions] for result in results]
    return Accuracy(
        mean=mean,
        spread=float(np.std(values, ddof=1)) if len(values) > 1 else None,
        interval=wilson_interval(round(mean * clips), clips),
        mean_class=float(np.mean([_mean_recall(result) for result in results])),
        majority=float(np.mean([np.mean(each) for each in guesses])),
        clips=clips,
    )


def accuracy_on(labels: Collection[int], results: Sequence[FoldResult]) -> float | None:
    """Over all predictions whose true class is one of `labels`."""
    right = [
        each.predicted == each.label
        for result in results
        for each in result.predictions
        if each.label in labels
    ]
    return float(np.mean(right)) if right else None


def wilson_interval(right: int, total: int) -> tuple[float, float]:
    low, high = stats.binomtest(right, total).proportion_ci(method="wilson")
    return float(low), float(high)


def paired_comparison(pairs: Sequence[tuple[FoldResult, FoldResult]]) -> tuple[float, float]:
    """The first's accuracy less the second's, and a two-sided p-value for that difference.

    The test flips the signs of each clip's difference, summed over the pairs that tested it, so
    more seeds don't count as more clips. With one seed it is McNemar's test.
    """
    by_clip: dict[str, int] = defaultdict(int)
    for pair in pairs:
        for result, sign in zip(pair, (1, -1), strict=True):
            for each in result.predictions:
                by_clip[each.clip] += sign * (each.predicted == each.label)
    difference = float(np.mean([first.accuracy - second.accuracy for first, second in pairs]))
    return difference, _sign_flip_test(by_clip.values())


def paired_recordings(first: SecondsRight, second: SecondsRight) -> tuple[float, float]:
    """As `paired_comparison`, for frame accuracy. One recording's moments go together."""
    (right, whole), (other, _) = np.transpose(first), np.transpose(second)
    return float((right - other).sum() / whole.sum()), _sign_flip_test((right - other).round(6))


def recordings_interval(seconds: SecondsRight) -> tuple[float, float] | None:
    """A 95% bootstrap interval of frame accuracy, given three recordings or more."""
    if len(seconds) < 3:
        return None
    low, high = stats.bootstrap(
        np.transpose(seconds),
        lambda right, whole, axis: right.sum(axis) / whole.sum(axis),
        paired=True,
        method="percentile",
        batch=1000,
        rng=0,
    ).confidence_interval
    return float(low), float(high)


def _sign_flip_test(differences: Iterable[float]) -> float:
    if len(unequal := [value for value in differences if value]) < 2:
        return 1.0
    test = stats.permutation_test((unequal,), np.sum, permutation_type="samples", batch=1000, rng=0)
    return float(test.pvalue)


def _mean_recall(result: FoldResult) -> float:
    labels = [each.label for each in result.predictions]
    predicted = [each.predicted for each in result.predictions]
    return float(recall_score(labels, predicted, labels=sorted(set(labels)), average="macro"))
