"""A study's videos, which are analysed one after another in the background."""

import os
import sys
import threading
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from data_prep.sources.answers.journal import signature
from data_prep.sources.video_files import find_videos
from drm_tf.data import intervals
from drm_tf.data.intervals import Interval
from drm_tf.data.recordings import ANSWER_SECONDS
from drm_tf.data.video import VideoError
from drm_tf.data.video.frames import check_name
from drm_tf.data.video.reading import stated_lengths
from drm_tf.errors import UserError
from drm_tf.features.extractor import Extractor, Steps
from drm_tf.features.graphs import converted
from drm_tf.features.recordings import Extent, recording_entry, stored_recording
from drm_tf.features.store import Store
from drm_tf.settings import Settings
from drm_tf.usage import command

# Every analysed hour is held in memory.
MAX_HOURS = 50


@dataclass(eq=False)
class StudyVideo:
    """It has `steps` and an `extent` once it is analysed, or else a `problem`.

    Attributes:
        name: Its path from the study's folder.
        seconds: As its file states them, until it is analysed.
    """

    path: Path
    name: str
    signature: str = ""
    seconds: float = 0.0
    analysed_seconds: float = 0.0
    steps: Steps | None = None
    extent: Extent | None = None
    problem: str | None = None

    def shown(self, step: float) -> list[Interval]:
        """The time that a question can be about: it has moments, and an undamaged picture."""
        if self.steps is None or self.extent is None:
            return []
        first = max(self.extent.start + ANSWER_SECONDS, step / 2)
        last = min(self.extent.end - ANSWER_SECONDS, (len(self.steps) + 0.5) * step)
        lost = ((gap.start, gap.healed) for gap in self.extent.gaps if gap.is_large)
        return intervals.without([(first, last)], lost)


class Analysis:
    """Finds a folder's videos at once, and analyses them once it is started."""

    def __init__(self, folder: Path, settings: Settings, store: Store) -> None:
        self._settings, self._store, self._step = settings, store, 1 / settings.recordings.rate
        lengths = stated_lengths(find_videos(folder))
        self.videos = [_looked_over(path, folder, lengths[path]) for path in lengths]
        self.extractor: Extractor | None = None
        self.error: Exception | None = None
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        if not self.videos:
            raise UserError(f"There are no videos in {folder}. Name the folder that holds them.")
        if (hours := sum(video.seconds for video in self.videos) / 3600) > MAX_HOURS:
            raise UserError(
                f"{folder} holds {hours:.0f} hours of video, and the limit for teaching is "
                f"{MAX_HOURS}. Teach on a folder with some of it, and label the rest with "
                f"{command('predict')}."
            )
        first: dict[str, StudyVideo] = {}
        for video in (each for each in self.videos if not each.problem):
            if (original := first.setdefault(video.signature, video)) is not video:
                video.problem = f"It is a copy of {original.name}, which is used instead."

    @property
    def ready(self) -> list[StudyVideo]:
        return [video for video in self.videos if video.steps is not None]

    @property
    def is_running(self) -> bool:
        return bool(self._thread and self._thread.is_alive())

    def start(self, labelled: Collection[StudyVideo]) -> None:
        """After the stored ones come those with labels, and the shortest, so she can begin soon."""
        usable = (video for video in self.videos if not video.problem)
        order = sorted(usable, key=lambda video: (video not in labelled, video.seconds))
        self._thread = threading.Thread(target=self._run, args=[order], daemon=True)
        self._thread.start()

    def wait(self) -> None:
        if self._thread:
            self._thread.join()
        if self.error:
            raise self.error

    def stop(self) -> None:
        self._stopping.set()

    def _run(self, order: list[StudyVideo]) -> None:
        if sys.platform == "linux":  # There it slows only this thread, and those that it starts.
            os.nice(10)
        try:
            self.extractor = extractor = Extractor(converted(self._settings), as_records=False)
            for video in sorted(order, key=lambda each: not self._is_stored(each, extractor)):
                self._analyze(video, extractor)
        except InterruptedError:
            pass
        except Exception as error:  # Whoever waits for the analysis gets it.
            self.error = error

    def _is_stored(self, video: StudyVideo, extractor: Extractor) -> bool:
        known = self._store.known(video.path)
        return bool(known and self._store.has(recording_entry(extractor, known, self._step)))

    def _analyze(self, video: StudyVideo, extractor: Extractor) -> None:
        def advance(seconds: float) -> None:
            if self._stopping.is_set():
                raise InterruptedError
            video.analysed_seconds += seconds

        try:
            found = stored_recording(self._store, video.path, self._step, extractor, advance)
        except VideoError as error:
            video.problem = error.cause
        else:
            video.seconds = video.analysed_seconds = found.extent.end
            video.extent, video.steps = found.extent, found.steps


def _looked_over(path: Path, folder: Path, seconds: float) -> StudyVideo:
    video = StudyVideo(path, path.relative_to(folder).as_posix(), seconds=seconds)
    try:
        check_name(path)
        video.signature = signature(path)
    except VideoError as error:
        video.name, video.problem = video.name.encode(errors="replace").decode(), error.cause
    except OSError as error:
        video.problem = f"It can't be read: {error.strerror}."
    return video
