"""Choosing the moments to ask about."""

import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from data_prep.sources.answers.journal import Pool
from drm_tf import files
from drm_tf.data import intervals
from drm_tf.data.recordings import Recording
from drm_tf.teaching.learning import TierModel
from drm_tf.teaching.survey import Moment, Survey, moments_in
from drm_tf.teaching.videos import StudyVideo

# Of each five questions, the last is drawn at random, and the second may seek a rare class.
ROUND, RARE_TURN = 5, 1
FIRST_COVERING = 25
# A class is rare if it has under this share of the mean class's labels.
RARE_SHARE = 0.5
# In seconds. A chosen question keeps this far from any other, for as long as the footage allows.
APART = 1.0
# What a margin gains from being just like a question that is still to be answered.
REPETITION_COST = 0.5


@dataclass(frozen=True)
class Question:
    """What happens at this second of this video? It says nothing of the model's guess.

    Attributes:
        tier: Whose classes it is about. A study with one tier needs none.
        pool: The time that it was drawn from, if it was drawn at random.
    """

    video: Path
    seconds: float
    tier: str = ""
    pool: Pool | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class Asked:
    moment: Moment
    is_random: bool


class Chooser:
    """One tier's next questions, each given those before it. The same answers give the same.

    Args:
        truths: What is labelled now, of each analysed video.
        model: It may not know of the latest answers.
        answered, waiting: The questions so far.
    """

    def __init__(
        self,
        tier: str,
        seed: int,
        survey: Survey,
        truths: Mapping[StudyVideo, Recording],
        model: TierModel | None,
        answered: Iterable[Asked],
        waiting: Iterable[Asked],
    ) -> None:
        self._tier, self._survey, self._truths, self._model = tier, survey, truths, model
        self._seed = seed, zlib.crc32(tier.encode())
        self.asked: list[Asked] = []
        self._own = {video: survey.sources == n for n, video in enumerate(survey.videos)}
        self._distances = np.full(len(survey.seconds), np.inf)
        self._repetition = np.zeros(len(survey.seconds))
        for video, own in self._own.items():
            self._distances[own] = np.where(truths[video].is_coded(survey.seconds[own]), 0, np.inf)
        for each in answered:
            self._note(each)
        for each in waiting:
            self._note(each)
            self._repeat(each.moment)

    def next(self) -> Question | None:
        """None once every moment is coded or has been asked about."""
        if sum(each.is_random for each in self.asked) < (len(self.asked) + 1) // ROUND:
            return self._drawn()
        return self._best(self._merits())

    def like(self, moment: Moment) -> Question | None:
        return self._best(self._survey.likeness(moment))

    def _merits(self) -> np.ndarray:
        survey, model, number = self._survey, self._model, len(self.asked)
        covering = np.zeros(len(survey.seconds))
        covering[survey.covering] = 1 + 1 / (1 + np.arange(len(survey.covering)))
        covering += np.minimum(self._distances, 1e3) / 1e3
        if model is None or number < FIRST_COVERING:
            return covering
        if number % ROUND == RARE_TURN and (rare := self._rare(model.classes)):
            name = rare[number // ROUND % len(rare)]
            chances = model.probabilities[:, model.classes.index(name)]
            # A class without any label can't be sought, but it may lie where nothing is known.
            return chances - REPETITION_COST * self._repetition if chances.any() else covering
        second, first = np.sort(model.probabilities, axis=1)[:, -2:].T
        return second - first - REPETITION_COST * self._repetition

    def _rare(self, classes: Sequence[str]) -> list[str]:
        """The background is never sought."""
        counts = Counter(span.label for truth in self._truths.values() for span in truth.spans)
        mean = max(len(self.asked), counts.total()) / len(classes)
        return [name for name in classes[1:] if counts[name] < RARE_SHARE * mean]

    def _best(self, merits: np.ndarray) -> Question | None:
        furthest = self._distances.max(initial=0)
        if furthest < self._survey.step / 2:
            return None
        is_open = self._distances >= min(APART, furthest)
        moment = self._survey.moment(int(np.where(is_open, merits, -np.inf).argmax()))
        self._repeat(moment)
        return self._question(moment, None)

    def _drawn(self) -> Question | None:
        """Any moment that isn't coded is as likely as any other."""
        step = self._survey.step
        pool = {
            video: intervals.without(video.shown(step), truth.without_answers().coded)
            for video, truth in self._truths.items()
        }
        asked: dict[StudyVideo, list[int]] = {video: [] for video in pool}
        for video, seconds in (each.moment for each in self.asked):
            asked[video].append(round(seconds / step))
        free = [np.setdiff1d(moments_in(pool[video], step), asked[video], True) for video in pool]
        if not (counts := np.cumsum(list(map(len, free))))[-1]:
            return None
        seed = *self._seed, sum(each.is_random for each in self.asked)
        place = int(np.random.default_rng(seed).integers(counts[-1]))
        source = int(np.searchsorted(counts, place, "right"))
        moment = list(pool)[source], float(free[source][place - counts[source]] * step)
        time = {
            video.signature: [(round(start, 3), round(end, 3)) for start, end in own]
            for video, own in pool.items()
            if own
        }
        return self._question(moment, Pool(time, id=files.fingerprint(time)))

    def _question(self, moment: Moment, pool: Pool | None) -> Question:
        self._note(Asked(moment, pool is not None))
        return Question(moment[0].path, round(moment[1], 3), self._tier, pool)

    def _note(self, asked: Asked) -> None:
        self.asked.append(asked)
        video, seconds = asked.moment
        if (own := self._own.get(video)) is not None:
            distances = np.abs(self._survey.seconds[own] - seconds)
            self._distances[own] = np.minimum(self._distances[own], distances)

    def _repeat(self, moment: Moment) -> None:
        """Its answer will teach the model about moments like it too."""
        survey, (video, seconds) = self._survey, moment
        if len(own := np.flatnonzero(self._own.get(video, ()))):
            nearest = own[np.abs(survey.seconds[own] - seconds).argmin()]
            likeness = survey.descriptors @ survey.descriptors[nearest]
            self._repetition = np.maximum(self._repetition, likeness)
