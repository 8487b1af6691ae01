"""The timelines of many videos, written to one folder, with none made twice."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

from drm_tf import files
from drm_tf.data.accounts import Annotation
from drm_tf.data.video import Video, VideoError
from drm_tf.data.video.reading import stated_lengths
from drm_tf.features.filling import Filling, fill_store, only_for_recordings
from drm_tf.progress import VideosBar, say
from drm_tf.serving.card import Card
from drm_tf.serving.grid import TimeGrid
from drm_tf.serving.litert_runtime import LiteRuntime
from drm_tf.serving.outputs.links import relative_link
from drm_tf.serving.outputs.saved_timelines import FOLDER_KIND
from drm_tf.serving.outputs.timeline_files import finished_stem, write_timeline
from drm_tf.serving.recognizer import Recognizer
from drm_tf.serving.seen_footage import trained_on
from drm_tf.wording import counted


@dataclass(frozen=True)
class TimelineBatch:
    """The settings are those of `Recognizer.timeline`.

    Attributes:
        scheduler: The address of a Dask cluster on which to analyse the videos.
    """

    recognizer: Recognizer
    folder: Path
    window: float | None = None
    threshold: float | None = None
    label_unfamiliar: bool = False
    scheduler: str | None = None

    def write(
        self,
        videos: Sequence[Path],
        annotation_of: Callable[[Path], Annotation | None] = lambda _: None,
    ) -> Generator[tuple[Path, Path | VideoError], None, None]:
        """Yields each video in turn, with its files' path without a suffix, or else its error.

        Args:
            annotation_of: People's labels of a video, for its review page.
        """
        self._check()
        # Each video's files have names of their own and appear whole, so jobs can share the folder.
        files.claim_folder(self.folder, FOLDER_KIND)
        card, release = self.recognizer.card, version("drm-tf")
        alike = files.fingerprint(release, card, self.window, self.threshold, self.label_unfamiliar)
        annotations = {video: annotation_of(video) for video in videos}
        inputs = {video: self._inputs(video, alike, own) for video, own in annotations.items()}
        stems = {v: finished_stem(v, self.folder, card.model_id, own) for v, own in inputs.items()}
        waiting = [video for video, stem in stems.items() if not stem]
        if done := len(stems) - len(waiting):
            say(f"Skipping {counted(done, 'video')}, for which the timeline is already made.")
        with (
            VideosBar("Labelling", stated_lengths(waiting)) as progress,
            closing(self._analyzed(waiting, progress)) as analyzed,
        ):
            for video, stem in stems.items():
                outcome = stem or next(analyzed)[1]
                if not outcome:
                    with progress.of_bars(video):
                        outcome = self._write(video, annotations[video], inputs[video])
                progress.finish(video)
                yield video, outcome

    def _check(self) -> None:
        """Before hours are spent on analysis."""
        self.recognizer.check_settings(self.window, self.threshold)
        if self.scheduler and not isinstance(self.recognizer.model, LiteRuntime):
            raise only_for_recordings()

    def _inputs(self, video: Path, alike: str, annotation: Annotation | None) -> str:
        link = relative_link(video, self.folder).encode(errors="replace")
        return files.fingerprint(alike, files.stamp(video), link, annotation)

    def _analyzed(
        self, videos: Sequence[Path], progress: VideosBar
    ) -> Generator[tuple[Path, VideoError | None], None, None]:
        """With the modern model, the next videos are analysed while one is being written."""
        model, card = self.recognizer.model, self.recognizer.card
        if isinstance(model, LiteRuntime) and len(videos) > (0 if self.scheduler else 1):
            step = partial(_step_of, self.window or card.clip_seconds, card)
            filling = Filling(model.store, model.extractor, step)
            yield from fill_store(filling, videos, progress, self.scheduler)
        else:
            yield from ((video, None) for video in videos)

    def _write(self, video: Path, annotation: Annotation | None, inputs: str) -> Path | VideoError:
        try:
            grid = self.recognizer.grid(video, self.window)
            timeline = self.recognizer.timeline_on(grid, self.threshold, self.label_unfamiliar)
            seen = trained_on(grid, self.recognizer.model)
        except VideoError as error:
            return VideoError(video, error.cause)  # Without the frames that its traceback holds.
        return write_timeline(timeline, video, self.folder, annotation, seen, inputs)


def _step_of(window: float, card: Card, video: Video) -> float:
    return TimeGrid.fit(video, window, card).step
