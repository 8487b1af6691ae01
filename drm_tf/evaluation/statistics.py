"""Accuracy over folds and seeds, with its uncertainty."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats
from sklearn.metrics import recall_score

from drm_tf.runs.results import FoldResult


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
    unequal = [value for value in by_clip.values() if value]
    if len(unequal) < 2:
        return difference, 1.0
    test = stats.permutation_test((unequal,), np.sum, permutation_type="samples", batch=1000, rng=0)
    return difference, float(test.pvalue)


def _mean_recall(result: FoldResult) -> float:
    labels = [each.label for each in result.predictions]
    predicted = [each.predicted for each in result.predictions]
    return float(recall_score(labels, predicted, labels=sorted(set(labels)), average="macro"))
