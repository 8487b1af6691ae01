"""One tier's model from the labels so far. It is the fit that training makes, without folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from data_prep.sources.recordings import BACKGROUND
from drm_tf.data.recordings import Recording, Tier, labels_at
from drm_tf.data.sampling import FRAMES
from drm_tf.fitting.moments import MomentFit, fit_stretches
from drm_tf.fitting.names import names_for
from drm_tf.fitting.stretches import ANSWER_REACH, Stretch
from drm_tf.modern.head import FittedHead
from drm_tf.serving.timeline import Timeline
from drm_tf.settings import Settings
from drm_tf.teaching.survey import Moment, whole_of
from drm_tf.teaching.videos import StudyVideo

# Offline, each attempt to read them would wait, and warn again.
_names_for = cache(names_for)


@dataclass(frozen=True)
class TierModel:
    """The background is the first of its classes.

    Attributes:
        probabilities: `[candidates, classes]`, for those of the survey that it was fitted with.
    """

    tier: Tier
    fitted: MomentFit
    step: float
    probabilities: np.ndarray

    @staticmethod
    def fit(
        tier: Tier, truths: Mapping[StudyVideo, Recording], settings: Settings
    ) -> "TierModel | None":
        """None until two classes have labels. The background can be one of them."""
        step = 1 / settings.recordings.rate
        stretches = [whole_of(video, step, own) for video, own in truths.items() if own.coded]
        if len(set().union(*map(_classes_in, stretches))) < 2:
            return None
        names = _names_for(tier.classes, BACKGROUND, settings)
        fitted = fit_stretches(stretches, tier.classes, BACKGROUND, settings, names=names)
        return TierModel(tier, fitted, step, np.zeros((0, len(tier.classes))))

    @property
    def classes(self) -> tuple[str, ...]:
        return self.tier.classes

    def timeline(self, video: StudyVideo) -> Timeline:
        assert video.extent
        track = self.fitted.track(whole_of(video, self.step))
        return Timeline(
            self.classes,
            BACKGROUND,
            FRAMES * self.step,
            self.step,
            track.probabilities,
            self.fitted.decoding,
            np.zeros(len(track.probabilities), bool),
            video.extent.start,
            video.extent.gaps,
            edges=track.edges,
            tier=self.tier,
        )

    def unseen_guess(self, moment: Moment) -> str:
        """Its label by a head that never saw its recording, or else its block of time."""
        (video, seconds), reach = moment, ANSWER_REACH * self.step
        stretch, head = next(
            (stretch, head)
            for stretch, head in reversed(self._unseen(video))
            if stretch.truth.start <= seconds
        )
        start, end = max(seconds - reach, stretch.truth.start), seconds + reach
        return str(self._labels(stretch.part(start, end), head, np.array([seconds]))[0])

    def unseen_guesses(self, video: StudyVideo) -> np.ndarray:
        """Those of all of a video's moments, from the first."""
        found = np.full(len(whole_of(video, self.step).moments), BACKGROUND, object)
        for stretch, head in self._unseen(video):
            own = slice(stretch.moments.start, stretch.moments.stop)
            found[own] = self._labels(stretch, head, stretch.times)
        return found

    def _unseen(self, video: StudyVideo) -> Sequence[tuple[Stretch, FittedHead]]:
        own = [each for each in self.fitted.held_out if each[0].truth.name == video.name]
        return own or [(whole_of(video, self.step), self.fitted.fit.head)]

    def _labels(self, stretch: Stretch, head: FittedHead, times: np.ndarray) -> np.ndarray:
        track = self.fitted.track(stretch, head)
        # The last span ends at the last moment, and so leaves that one out.
        times = np.minimum(times, track.start + (len(track.probabilities) - 1.25) * track.step)
        spans = track.decode(self.fitted.decoding)
        return np.array(self.classes, object)[labels_at(spans, times, self.classes, BACKGROUND)]


def _classes_in(stretch: Stretch) -> set[str]:
    truth = stretch.truth
    is_idle = truth.coded_seconds - sum(span.end - span.start for span in truth.spans) > 0.01
    return {span.label for span in truth.spans} | ({BACKGROUND} if is_idle else set())
