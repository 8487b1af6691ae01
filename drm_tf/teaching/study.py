"""A folder of video, her labels of it, and the model that learns from them as she goes."""

import math
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from data_prep.options import to_reading
from data_prep.sources.answers import journal
from data_prep.sources.answers.journal import Line
from data_prep.sources.recordings import BACKGROUND
from drm_tf import places
from drm_tf.config import MODERN, Recipe
from drm_tf.data import intervals
from drm_tf.data.intervals import Interval
from drm_tf.data.recordings import LabelledSpan, Recording, spans_within
from drm_tf.errors import UserError
from drm_tf.features.store import Store
from drm_tf.runs.run import choose_settings
from drm_tf.serving.timeline import TieredTimeline, Timeline
from drm_tf.teaching import results, scores
from drm_tf.teaching.labels import Labels, StudyLabels
from drm_tf.teaching.learning import TierModel
from drm_tf.teaching.questions import Asked, Chooser, Question
from drm_tf.teaching.survey import Survey
from drm_tf.teaching.videos import Analysis, StudyVideo

PathLike = str | os.PathLike[str]
# A start, an end, and a class, or None to take back what she marked there.
Mark = tuple[float, float, str | None]

# With several tiers, so many questions in a row are about the same one.
TIER_RUN = 10
# In seconds. Marks are kept to the millisecond, so anything shorter is rounding.
SLIVER = 0.002
# The footage is sampled afresh after so many answers, and when it has grown by this share.
SURVEY_ANSWERS, SURVEY_GROWTH = 200, 1.25


@dataclass(frozen=True)
class Learnt:
    """What one refit found. A tier has no model until two of its classes have labels."""

    labels: Labels
    videos: Sequence[StudyVideo]
    survey: Survey
    models: Mapping[str, TierModel]
    accuracy: Mapping[str, scores.Accuracy] = field(default_factory=dict)


class Study:
    """Asks about moments of a folder's videos, and learns from the answers.

    The videos are analysed in the background. Each change is on disk, in the folder's
    `drm-answers.jsonl`, when its method returns, and most return an id for `undo`.

    Args:
        classes: Names to add, or those of each tier. "background" is always a class.
        cache: The store of features, by default `data/features`.
        run, out: Where `write` puts the model and the timelines. By default they are
            `runs/<the folder's name>`, and `timelines` inside the folder.
        reading: How the folder's annotation files are read, and the `seed`, as for `train`.
    """

    def __init__(
        self,
        folder: PathLike,
        classes: Iterable[str] | Mapping[str, Iterable[str]] = (),
        *,
        cache: PathLike | None = None,
        run: PathLike | None = None,
        out: PathLike | None = None,
        gin_param: str | Sequence[str] = (),
        **reading: Any,
    ) -> None:
        self.folder = Path(os.path.normpath(Path(folder).expanduser().absolute()))
        if not self.folder.is_dir():
            raise UserError(f"{folder} is not a folder. Name the folder that holds your videos.")
        self.run = Path(run or places.RUNS / places.name_of(self.folder)).expanduser()
        self.out = Path(out or self.folder / "timelines").expanduser()
        self.cache = Path(cache or places.FEATURES).expanduser()
        self.gin_param = [gin_param] if isinstance(gin_param, str) else list(gin_param)
        self.reading = reading
        self.settings, _ = choose_settings(Recipe(None, [], self.gin_param), MODERN, self.run)
        if not self.settings.is_fitted:
            raise UserError(f"{self.run} holds the paper's model. Choose another run's folder.")
        self.step = 1 / self.settings.recordings.rate
        self.analysis = Analysis(self.folder, self.settings, Store(self.cache))
        request = to_reading(self.folder, None, reading).request
        self.seed, self._labels = request.seed, StudyLabels(request, self.analysis.videos)
        self._refitting, self._surveyed = threading.Lock(), 0
        self.learnt: Learnt | None = None
        self._timeline: tuple[StudyVideo, Timeline] | None = None
        by_tier = classes if isinstance(classes, Mapping) else {"": classes}
        for tier, names in by_tier.items():
            self.add_classes(names.split(",") if isinstance(names, str) else names, tier, False)
        self.analysis.start([each for each in self.analysis.videos if self.labels.has_any(each)])

    def __enter__(self) -> "Study":
        return self

    def __exit__(self, *_: object) -> None:
        self.analysis.stop()

    @property
    def labels(self) -> Labels:
        """As they are now, with whatever another program has added to the file."""
        return self._labels.now()

    @property
    def classes(self) -> dict[str, list[str]]:
        """Each tier's, without the background."""
        return {tier.name: list(tier.classes[1:]) for tier in self.labels.tiers}

    def add_classes(self, names: Iterable[str], tier: str = "", anew: bool = True) -> None:
        """A new name for the tier makes one. Without `anew`, a name that she changed stays so."""
        self._labels.add(self.labels.naming(names, tier, anew))

    def rename(self, old: str, new: str, tier: str = "") -> str:
        """Renames a class, in annotation files' labels too. With another's name, the two merge."""
        labels = self.labels
        tier = labels.tier(tier).name
        if (old := labels.class_of(tier, old)) == BACKGROUND:
            raise UserError("The background can't be renamed.")
        return self._add(journal.Renamed(tier, old, labels.checked_name(new)))

    def questions(
        self,
        count: int = 1,
        *,
        tier: str = "",
        like: Question | None = None,
        besides: Iterable[Question] = (),
        wait: bool = True,
    ) -> list[Question]:
        """The next questions. There are fewer only when nothing is left to ask.

        Args:
            tier: By default the tiers take turns.
            like: Ask about the moments that are most like this one.
            besides: Those that are being asked already.
            wait: For the analysis and the refit. Otherwise there are none before the first refit.
        """
        if not (learnt := self.refit() if wait else self.learnt):
            return []
        labels, waiting = self.labels, list(besides)
        tier = like.tier if like else tier
        if not (tiers := [labels.tier(tier)] if tier else labels.tiers):
            raise UserError("The study has no classes yet. Name some first.")
        ready, choosers = self.analysis.ready, []
        for name in (each.name for each in tiers):
            truths = {video: labels.truth(video, name) for video in ready}
            answered = (
                Asked((video, each.seconds), each.pool is not None)
                for video in ready
                for each in labels.answers(video, name)
            )
            own = (
                Asked((self.video(each.video), each.seconds), each.pool is not None)
                for each in waiting
                if each.tier == name
            )
            model = learnt.models.get(name)
            choosers.append(Chooser(name, self.seed, learnt.survey, truths, model, answered, own))
        found: list[Question] = []
        while choosers and len(found) < count:
            chooser = min(choosers, key=lambda each: len(each.asked) // TIER_RUN)
            new = chooser.like((self.video(like.video), like.seconds)) if like else chooser.next()
            found += [new] if new else []
            choosers = [each for each in choosers if new or each is not chooser]
        return found

    def answer(self, question: Question, label: str | None) -> str:
        """`label` is a class, "background" where nothing happens, or None if she can't tell."""
        labels, video = self.labels, self.video(question.video)
        tier, pool = labels.tier(question.tier).name, question.pool
        self._check_times(video, question.seconds, question.seconds)
        seconds = round(max(round(question.seconds / self.step), 1) * self.step, 3)
        label = None if label is None else labels.class_of(tier, label)
        drawn = pool.id if pool else None
        line = journal.Answered(video.name, video.signature, tier, seconds, label, drawn)
        return self._add(line, *([pool] if pool and pool.id not in labels.taught.pools else []))

    def mark(
        self, video: PathLike, spans: Iterable[Mark], tier: str = "", keep: bool = False
    ) -> str:
        """Gives each `(start, end, label)` that class, in the place of any earlier label.

        Args:
            keep: Leave what is coded already as it is, as when the spans come from a model's.
        """
        labels, own = self.labels, self.video(video)
        tier, marks = labels.tier(tier).name, []
        for start, end, label in sorted(spans, key=lambda span: span[:2]):
            self._check_times(own, start, end)
            if round(end, 3) <= round(start, 3):
                raise UserError(f"The span from {start:g} to {end:g} s must end after it starts.")
            name = None if label is None else labels.class_of(tier, label)
            marks.append((round(start, 3), round(end, 3), name))
        for (_, end, _), (start, _, _) in pairwise(marks):
            if start < end:
                raise UserError(
                    f"Two spans overlap at {start:g} s. A tier has one label at a time."
                )
        if keep:
            coded = labels.truth(own, tier).without_answers().coded
            marks = [(*t, name) for *times, name in marks for t in _outside(times, coded)]
            if not marks:
                raise UserError("You have labelled all of this yourself. Change it in your ribbon.")
        return self._add(journal.Marked(own.name, own.signature, tier, marks))

    def check(
        self,
        video: PathLike,
        start: float,
        end: float,
        guesses: Iterable[Mark],
        tier: str = "",
    ) -> str:
        """Makes the model's spans that she saw in this stretch her own, with the time between.

        What she had marked stays as it is. A guess that an answer of hers denies stays a guess.
        """
        labels, stretch = self.labels, [(start, end)]
        answers = labels.answers(self.video(video), labels.tier(tier).name)
        spans = spans_within((LabelledSpan(a, b, name) for a, b, name in guesses if name), stretch)
        idle = _outside((start, end), (span.times for span in spans))
        marks = [
            (*span.times, span.label)
            for span in (*spans, *(LabelledSpan(*times, BACKGROUND) for times in idle))
            if span.end - span.start > SLIVER
            if not any(
                span.start <= each.seconds <= span.end and each.label not in (None, span.label)
                for each in answers
            )
        ]
        if not marks:
            raise UserError("An answer of yours says otherwise here. Change that, or the label.")
        return self.mark(video, marks, tier, keep=True)

    def undo(self, change: str | None = None) -> None:
        """Takes back the change with this id, or else the latest."""
        undoable = self.labels.taught.undoable
        if change not in undoable and (change or not undoable):
            raise UserError("There is nothing to undo.")
        self._add(journal.Undone(change or undoable[-1]))

    def refit(self, wait: bool = True) -> Learnt | None:
        """Learns what is new. Without `wait`, that is from the videos that are analysed so far."""
        if wait:
            self._wait_for_analysis()
        with self._refitting, threadpool_limits(1, "blas"):
            if self.is_behind:
                self.learnt = self._learn(self.labels, self.analysis.ready)
            return self.learnt

    @property
    def is_behind(self) -> bool:
        """Whether there are labels or videos that the last refit didn't have."""
        learnt, ready = self.learnt, self.analysis.ready
        if not learnt:
            return bool(ready)
        return learnt.labels is not self.labels or learnt.videos != ready

    def timeline(self, video: PathLike, wait: bool = True) -> Timeline | None:
        """The model's own guesses, on the tiers that have a model."""
        learnt, own = self.refit(wait), self.video(video)
        if not (learnt and learnt.models) or own.steps is None:
            return None
        parts = [model.timeline(own) for model in learnt.models.values()]
        self._timeline = own, TieredTimeline.of(parts) if len(parts) > 1 else parts[0]
        return self._timeline[1]

    def last_timeline(self, video: PathLike) -> Timeline | None:
        """The one that was made last, if it is of this video. It takes no time."""
        latest = self._timeline
        return latest[1] if latest and latest[0] is self.video(video) else None

    def accuracy(self, tier: str = "") -> scores.Accuracy | None:
        """From the random questions alone. It is None until one has been answered."""
        learnt = self.refit()
        return learnt.accuracy.get(self.labels.tier(tier).name) if learnt else None

    def curve(self, tier: str = "", wait: bool = True) -> list[scores.CurvePoint]:
        """The accuracy of models that had only her first answers, on all of the random ones."""
        learnt, name = self.refit(wait), self.labels.tier(tier).name
        if not (learnt and (latest := learnt.accuracy.get(name))):
            return []
        return scores.curve(learnt.labels, name, learnt.videos, self.settings, latest)

    def totals(self, tier: str = "") -> dict[str, scores.Total]:
        """Each class's share of the study's time, corrected for the model's errors."""
        learnt, name = self.refit(), self.labels.tier(tier).name
        if not (learnt and (model := learnt.models.get(name))):
            return {}
        return scores.totals(learnt.labels, model, learnt.videos)

    def write(self) -> results.Written:
        """Trains the run, and writes each video's timeline, the tables, and her labels."""
        if not (learnt := self.refit()) or not learnt.models:
            raise UserError(
                "There is no model yet, because fewer than two classes have labels. Answer some "
                "more questions first."
            )
        totals = {name: self.totals(name) for name in learnt.models}
        training = {"cache": self.cache, "gin_param": self.gin_param, **self.reading}
        return results.write(learnt.labels, learnt.videos, totals, self.run, self.out, training)

    def write_answers(self) -> Path:
        """Only her labels, as a CSV and as ELAN files. It returns their folder."""
        return results.write_answers(self.labels, self.out)

    def video(self, video: PathLike) -> StudyVideo:
        """One of its videos, by its path, or by that from the study's folder."""
        wanted = {self.folder / video, Path(os.path.normpath(Path(video).absolute()))}
        for each in self.analysis.videos:
            if each.path in wanted:
                if each.problem:
                    raise UserError(f"{each.name}: {each.problem}")
                return each
        raise UserError(f"{video} is not one of the videos in {self.folder}.")

    def _add(self, line: Line, *before: Line) -> str:
        self._labels.add([*before, line])
        return line.id

    def _wait_for_analysis(self) -> None:
        self.analysis.wait()
        if not self.analysis.ready:
            first = self.analysis.videos[0]
            raise UserError(f"No video in {self.folder} can be used. {first.name}: {first.problem}")

    def _check_times(self, video: StudyVideo, start: float, end: float) -> None:
        last = video.seconds + self.step if video.extent else math.inf
        if not (0 <= start <= last and 0 <= end <= last):
            raise UserError(
                f"{video.name} lasts {video.seconds:.1f} s, so {start if start < 0 else end:g} s "
                "is not in it."
            )

    def _learn(self, labels: Labels, videos: Sequence[StudyVideo]) -> Learnt:
        before = self.learnt
        survey, models, accuracy = self._survey(labels, videos), {}, {}
        for tier in labels.tiers:
            truths = {video: labels.truth(video, tier.name) for video in videos}
            model = before.models.get(tier.name) if before else None
            earlier = model if before and survey is before.survey else None
            if not (before and model and model.tier == tier and _same(before, tier.name, truths)):
                model = TierModel.fit(tier, truths, self.settings)
            if model and not (earlier and model is earlier):
                head, turn = model.fitted.fit.head, len(labels.lines)
                known = earlier.probabilities if earlier and earlier.tier == tier else None
                model = replace(model, probabilities=survey.probabilities(head, known, turn))
            if model:
                models[tier.name] = model
                if found := scores.accuracy(labels, model, videos):
                    accuracy[tier.name] = found
        return Learnt(labels, videos, survey, models, accuracy)

    def _survey(self, labels: Labels, videos: Sequence[StudyVideo]) -> Survey:
        number = len(labels.taught.all_answers) // SURVEY_ANSWERS
        if self.learnt and number == self._surveyed:
            survey = self.learnt.survey
            had, has = (sum(each.seconds for each in own) for own in (survey.videos, videos))
            if survey.videos == videos or (self.analysis.is_running and has < SURVEY_GROWTH * had):
                return survey
        self._surveyed, known = number, labels.known_moments(videos)
        return Survey.of(videos, self.step, self.settings.head.inputs, known, (self.seed, number))


def _outside(times: Sequence[float], holes: Iterable[Interval]) -> list[Interval]:
    parts = intervals.without([(times[0], times[1])], holes)
    return [(start, end) for start, end in parts if end - start > SLIVER]


def _same(before: Learnt, tier: str, truths: Mapping[StudyVideo, Recording]) -> bool:
    earlier = {video: before.labels.truth(video, tier) for video in before.videos}
    return all(earlier.get(video) == own for video, own in truths.items() if own.coded) and all(
        truths[video] == own for video, own in earlier.items()
    )
