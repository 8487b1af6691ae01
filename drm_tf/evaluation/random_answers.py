"""What answers to questions that were drawn at random say of a model, and of a study's totals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from drm_tf.data import intervals
from drm_tf.data.intervals import Interval

# A class gets a figure of its own from this many answers.
MIN_CLASS_ANSWERS = 5
# The answers' worth of doubt that a class's share starts from, and the draws for its interval.
PRIOR_ANSWERS, DRAWS = 1.0, 20_000

# The time that a question could be drawn from, by each video's name.
Pool = Mapping[str, Sequence[Interval]]


@dataclass(frozen=True)
class Share:
    """An estimate from 0 to 1, with its 95% interval, and the number of answers behind it."""

    value: float
    low: float
    high: float
    answers: int


@dataclass(frozen=True)
class Sample:
    """The random questions that she could answer: `[answers]` each.

    Attributes:
        guesses: By a model that never saw the answer, nor its surroundings.
        weights: The seconds that each stands for.
    """

    labels: np.ndarray
    guesses: np.ndarray
    weights: np.ndarray

    def accuracy(self) -> Share:
        return _wilson(self.labels == self.guesses, self.weights)

    def commonest_share(self) -> float:
        """What always naming the commonest class would score."""
        totals = (self.weights[self.labels == name].sum() for name in set(self.labels))
        return float(max(totals) / self.weights.sum())

    def recalls(self, classes: Sequence[str]) -> dict[str, Share]:
        """How much of each class the model finds, where it has enough answers."""
        return {
            name: _wilson(self.guesses[own] == name, self.weights[own])
            for name in classes
            if (own := self.labels == name).sum() >= MIN_CLASS_ANSWERS
        }

    def share_by_answers(self, name: str) -> Share:
        return _wilson(self.labels == name, self.weights)

    def corrected_share(self, name: str, guessed_share: float) -> Share:
        """A class's share of the pools' time, given the share that such guesses give it.

        The answers say how much of the time with its label truly is the class, and how much of
        the rest is. Each of those two has a beta distribution.
        """
        random, is_it = np.random.default_rng(0), self.labels == name
        counts = self.weights * _effective_count(self.weights) / self.weights.sum()
        estimate, draws = 0.0, np.zeros(DRAWS)
        for is_guessed, share in ((True, guessed_share), (False, 1 - guessed_share)):
            own = (self.guesses == name) == is_guessed
            hits, whole = counts[own & is_it].sum(), counts[own].sum()
            estimate += share * (hits / whole if whole else is_guessed)
            prior = PRIOR_ANSWERS / 2
            draws += share * random.beta(hits + prior, max(whole - hits, 0) + prior, DRAWS)
        low, high = np.quantile(draws, [0.025, 0.975]).tolist()
        return Share(float(estimate), min(low, estimate), max(high, estimate), len(self.labels))


def pool_weights(moments: Sequence[tuple[str, float]], pools: Sequence[Pool]) -> np.ndarray:
    """The seconds that each draw stands for, given each one's own pool.

    Time that came late was in fewer pools, so a draw in it stands for more.
    """
    density = np.zeros(len(moments))
    for pool in {id(each): each for each in pools}.values():
        draws = sum(each is pool for each in pools)
        seconds = sum(map(intervals.seconds_of, pool.values()))
        around = ((pool.get(video, ()), (at - 0.002, at + 0.002)) for video, at in moments)
        is_inside = [bool(intervals.parts_in(moment, own)) for own, moment in around]
        density += draws / seconds * np.array(is_inside)
    return np.divide(1, density, out=np.zeros(len(moments)), where=density > 0)


def _effective_count(weights: np.ndarray) -> float:
    """Kish's: how many answers of equal weight would be as sure."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def _wilson(hits: np.ndarray, weights: np.ndarray) -> Share:
    """SciPy's takes only whole counts."""
    share, count = float(np.average(hits, weights=weights)), _effective_count(weights)
    extra = stats.norm.ppf(0.975) ** 2
    centre = (count * share + extra / 2) / (count + extra)
    reach = np.sqrt(extra * (count * share * (1 - share) + extra / 4)) / (count + extra)
    return Share(share, max(float(centre - reach), 0.0), min(float(centre + reach), 1.0), len(hits))
