"""Loading a run or an export, and then labelling clips, long recordings and streams."""

import os
from copy import copy
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from drm_tf import places
from drm_tf.data.sampling import FRAMES
from drm_tf.data.video import Video, VideoError, open_recording, sample_clip
from drm_tf.data.video.folders import ASSUMED_RATE, FrameArray
from drm_tf.errors import UserError
from drm_tf.features.store import Store
from drm_tf.runs.origin import warn_if_outdated
from drm_tf.runs.results import FIT
from drm_tf.runs.run import GRAPHS, Run, fold_folder
from drm_tf.serving.card import EXTRAS, LITE_GRAPHS, LITE_HEAD, card_of, find_version, read_card
from drm_tf.serving.grid import TimeGrid
from drm_tf.serving.labelling import Labeller
from drm_tf.serving.litert_runtime import LiteRuntime
from drm_tf.serving.runtime import Runtime
from drm_tf.serving.stream import Stream, TieredStream
from drm_tf.serving.tensorflow_runtime import TensorFlowRuntime
from drm_tf.serving.timeline import ModelName, TieredTimeline, Timeline, decoding_for, label_moments
from drm_tf.usage import option

VideoLike = str | os.PathLike[str] | np.ndarray

# A file is no clip if it is this many times the usual training clip, and twice the longest.
MAX_CLIP_LENGTHS = 8
# Format 1 doesn't state the longest.
ASSUMED_LONGEST_SECONDS = 20.0
MIN_STEP_SECONDS = 0.005


@dataclass(frozen=True)
class Prediction:
    """The likeliest class, and the probability of each class by name.

    Attributes:
        familiar: Whether the clip is like those that the model was trained on. If not, the label
            means little. It is None if the model can't tell.
    """

    label: str
    probabilities: dict[str, float]
    familiar: bool | None


class Recognizer:
    """Recognises interactions with a run, an export, or one version of it: `exports/pev/1`.

    A video is a file, a folder of frames, or uint8 RGB `[time, height, width, 3]`.

    Args:
        cache: The store in which the modern model keeps the features of recordings. By default it
            is `data/features`, which training fills too.
    """

    def __init__(
        self, export: str | os.PathLike[str], cache: str | os.PathLike[str] | None = None
    ) -> None:
        store = Store(Path(cache or places.FEATURES).expanduser())
        whole = _open(Path(export).expanduser(), store)
        self.card, self.models = whole.card, whole.by_tier()

    @property
    def model(self) -> Runtime:
        """That of its first or only tier."""
        return self.models[0]

    def by_tier(self) -> list["Recognizer"]:
        """One for each of its tiers."""
        views = [copy(self) for _ in self.models]
        for view, model in zip(views, self.models, strict=True):
            view.card, view.models = model.card, [model]
        return views

    def classify(self, clip: VideoLike) -> Prediction:
        """Labels a clip of one interaction, from the same frames that evaluation would take."""
        if len(self.models) > 1:
            raise UserError(
                "This model has several tiers, so it gives no single label. Find what happens "
                f"when with {option('--timeline')}."
            )
        video = FrameArray(clip) if isinstance(clip, np.ndarray) else open_recording(Path(clip))
        if not isinstance(video, FrameArray):
            self._refuse_recording(video)
        if self.card.step:
            return self._prediction(self.timeline(clip).probabilities, None)
        return self.classify_samplings(sample_clip(video, self.card.sampling, self.model.prepare))

    def classify_samplings(self, samplings: np.ndarray) -> Prediction:
        """From a clip's evaluated frames, prepared: `[samplings, 20, height, width, 3]`."""
        features = np.stack([self.model.extract(frames) for frames in samplings])
        judge = self.model.familiarity
        familiar = bool(judge.of(features).mean() >= 0.5) if judge else None
        return self._prediction(self.model.classify_features(features), familiar)

    def timeline(
        self,
        video: VideoLike,
        window: float | None = None,
        threshold: float | None = None,
        *,
        rate: float = ASSUMED_RATE,
        label_unfamiliar: bool = False,
    ) -> Timeline:
        """Finds the interactions in a recording of any length.

        Args:
            window: The seconds that 20 of the model's frames cover; by default, as in training.
            threshold: The probability below which a moment is left unlabelled.
            rate: An array's frames a second.
            label_unfamiliar: Whether footage that is unlike the training clips gets labels too.
        """
        return self.timeline_on(self.grid(video, window, rate), threshold, label_unfamiliar)

    def timeline_on(
        self, grid: TimeGrid, threshold: float | None = None, label_unfamiliar: bool = False
    ) -> Timeline:
        parts = [self._timeline(each, grid, threshold, label_unfamiliar) for each in self.models]
        return TieredTimeline.of(parts) if len(parts) > 1 else parts[0]

    def _timeline(
        self, model: Runtime, grid: TimeGrid, threshold: float | None, label_unfamiliar: bool
    ) -> Timeline:
        decoding = decoding_for(model.card, grid.window / grid.step, threshold)
        labeller = Labeller(model, not label_unfamiliar)
        probabilities, edges, unfamiliar = label_moments(labeller, model.extract_all(grid))
        return Timeline(
            model.card.classes,
            model.card.background,
            grid.window,
            grid.step,
            probabilities,
            decoding,
            unfamiliar,
            float(grid.recording.times[0]),
            tuple(grid.recording.gaps),
            ModelName.of(model.folder, self.card),
            edges,
            model.card.tier,
        )

    def stream(
        self,
        delay: float | None = None,
        window: float | None = None,
        threshold: float | None = None,
        *,
        rate: float = ASSUMED_RATE,
        label_unfamiliar: bool = False,
    ) -> Stream | TieredStream:
        """Labels frames as they are pushed. The arguments that it shares are `timeline`'s.

        Args:
            delay: The seconds within which an event is told, by default 1. Longer is more accurate.
            rate: The usual frames a second. Only a model trained with `--max-step` needs it.
        """
        if not 0 < rate < np.inf:
            raise UserError(f"The rate is {rate}. Give the frames a second, above 0.")
        window = self._window(window)
        step = window / FRAMES
        if step < MIN_STEP_SECONDS:
            raise UserError(
                f"The window is {window:g} s. Give {MIN_STEP_SECONDS * FRAMES:g} s or more."
            )
        if self.card.sampling.max_step:
            step = min(step, self.card.sampling.max_step / rate)
        streams = {}
        for model in self.models:
            decoding = decoding_for(model.card, window / step, threshold)
            stream = Stream(model, step, decoding, delay, not label_unfamiliar)
            streams[model.card.tier.name] = stream
        return TieredStream(streams) if len(streams) > 1 else stream

    def grid(
        self, video: VideoLike, window: float | None = None, rate: float = ASSUMED_RATE
    ) -> TimeGrid:
        """The moments of a recording that its timeline and its overlay are made from."""
        recording = (
            FrameArray(video, rate)
            if isinstance(video, np.ndarray)
            else open_recording(Path(video))
        )
        return TimeGrid.fit(recording, self._window(window), self.card)

    def check_settings(self, window: float | None, threshold: float | None) -> None:
        """Refuses at once what `timeline` would."""
        self._window(window)
        decoding_for(self.card, FRAMES, threshold)

    def _window(self, window: float | None) -> float:
        if window is not None and not 0 < window < np.inf:
            raise UserError(f"The window is {window} s. Give a length above 0.")
        return window or self.card.clip_seconds

    def _refuse_recording(self, video: Video) -> None:
        usual, seconds = self.card.clip_seconds, video.end - video.times[0]
        if seconds > max(
            MAX_CLIP_LENGTHS * usual, 2 * (self.card.longest_seconds or ASSUMED_LONGEST_SECONDS)
        ):
            raise VideoError(
                video.path,
                f"It lasts {seconds:.0f} s, and the model knows about {usual:.1f} s at a time, so "
                "one label would mean nothing. Find what happens when with "
                f"{option('--timeline')}.",
            )

    def _prediction(self, rows: np.ndarray, familiar: bool | None) -> Prediction:
        probabilities = rows.mean(axis=0)
        by_name = dict(zip(self.model.card.classes, probabilities.tolist(), strict=True))
        return Prediction(self.model.card.classes[probabilities.argmax()], by_name, familiar)


def _open(folder: Path, store: Store) -> Runtime:
    """A run gives its final model, else its lowest fold."""
    if run := Run.at(folder):
        card = card_of(run, run.choose_fold(None))
        warn_if_outdated(run)
        if not run.description.settings.is_fitted:
            return TensorFlowRuntime.of_run(run, card)
        extras, head = fold_folder(folder, card.fold), run.model_file(card.fold)
        return LiteRuntime(folder, card, extras, folder / GRAPHS, head, store)
    version = find_version(folder)
    card = read_card(version)
    if card.last_stage_kept != FIT:
        return TensorFlowRuntime.of_export(version, card)
    graphs, head = version / LITE_GRAPHS, version / LITE_HEAD
    return LiteRuntime(version, card, version / EXTRAS, graphs, head, store)
