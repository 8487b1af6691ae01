"""What a job of the modern model would cost, from a few of its clips or seconds, and one fit."""

import copy
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np

from data_prep.clips import Clip, LabelledVideo
from data_prep.selection import Reading
from data_prep.workers import for_each_sample
from drm_tf import files
from drm_tf.data import windows
from drm_tf.data.recordings import PIECE_STEPS
from drm_tf.data.records import Records
from drm_tf.data.sampling import FRAMES, Sampling
from drm_tf.data.video import Sample, frames_every, open_recording
from drm_tf.data.video.moments import CHUNK_STEPS
from drm_tf.errors import UserError
from drm_tf.features.extractor import Extractor, Steps
from drm_tf.features.graphs import converted
from drm_tf.features.store import Store
from drm_tf.fitting import clips, moments
from drm_tf.fitting.dataset import from_records
from drm_tf.fitting.estimator import BASIS_SIZE, fit_head
from drm_tf.fitting.examples import PARTS, Examples, Windows
from drm_tf.hardware import peak_memory
from drm_tf.runs.estimate import Estimate
from drm_tf.settings import Settings

T = TypeVar("T")

TIMED_CLIPS, TIMED_RECORDINGS = 6, 3
# Beyond this many examples, a fit's time grows in step with them.
TIMED_EXAMPLES = 2 * BASIS_SIZE
NOTE = "The modern model's footage is counted as if the store held none of it."


@dataclass(frozen=True)
class _Analysis:
    """The whole job's seconds and steps, judged from a sample, and some features of that."""

    seconds: float
    steps: int
    sample: Steps
    of_moments: bool


@dataclass(frozen=True)
class ModernDryRun:
    """Writes nothing but the converted graphs, which are the machine's.

    Attributes:
        fits: How many models are fitted, or None for every fold and any final model.
    """

    settings: Settings
    fits: int | None

    def on_source(self, reading: Reading) -> Estimate:
        with self._extractor(as_records=False) as (extractor, scratch):
            source = reading.read(scratch)
            cuts = source.clips or [cut for video in source.recordings for cut in video.cuts]
            if source.recordings:
                step = 1 / self.settings.recordings.rate
                analysis = _time_recordings(source.recordings, step, extractor)
            else:
                analysis = _time_clips(source.clips, reading.sampling, extractor)
            classes = len({cut.label for cut in cuts})
            tiers = max(len(source.tiers), 1)
            return self._estimate(analysis, len(source.plan(cuts)), classes, extractor, tiers)

    def on_records(self, records: Records) -> Estimate:
        described = records.description
        sample = tuple(_spread(described.clips, TIMED_CLIPS))
        names = {clip.recording for clip in sample}
        few = copy.copy(records)
        recordings = tuple(each for each in described.recordings if each.name in names)
        few.description = replace(described, clips=sample, recordings=recordings)
        with self._extractor(as_records=True) as (extractor, scratch):
            began = time.monotonic()
            [found, *_] = from_records(few, extractor, Store(scratch)).features.values()
            seconds = (time.monotonic() - began) * len(described.clips) / len(sample)
            each = PIECE_STEPS if described.step else len(found) * (FRAMES - 1)
            analysis = _Analysis(seconds, each * len(described.clips), found[0], bool(recordings))
            return self._estimate(analysis, len(described.folds), len(described.classes), extractor)

    @contextmanager
    def _extractor(self, as_records: bool) -> Iterator[tuple[Extractor, Path]]:
        """With its graphs loaded, so that what is timed doesn't wait for them."""
        extractor = Extractor(converted(self.settings), as_records)
        extractor.extract([extractor.prepare(np.zeros((64, 64, 3), np.uint8))] * FRAMES)
        with tempfile.TemporaryDirectory(prefix="drm-dry-run-") as folder:
            yield extractor, Path(folder)

    def _estimate(
        self, analysis: _Analysis, folds: int, classes: int, extractor: Extractor, tiers: int = 1
    ) -> Estimate:
        fits = tiers * (self.fits or folds + self.settings.training.final_model)
        sample = analysis.sample
        features = analysis.steps * sum(a.nbytes for a in sample.arrays.values()) // len(sample)
        fit_seconds, head_bytes = _time_fit(analysis, max(classes, 2), self.settings)
        return Estimate(
            {"analysing": analysis.seconds, "fitting": fits * fit_seconds},
            peak_memory() + features,
            features + fits * head_bytes + files.size(extractor.folder),
            notes=(NOTE,),
        )


def _time_clips(all_clips: Sequence[Clip], sampling: Sampling, extractor: Extractor) -> _Analysis:
    views, found = {clip.view for clip in _spread(all_clips, TIMED_CLIPS)}, []

    def analyze(view: object, sample: Sample) -> None:
        for row in sample.samplings[list(sampling.evaluated)]:
            found.append(extractor.extract([sample.pictures[n].image for n in row]))

    began = time.monotonic()
    failures = for_each_sample(views, sampling, extractor.prepare, analyze)
    if not found:
        view, cause = failures.popitem()
        raise UserError(
            f"None of the clips that were to be timed can be read. {view.name}: {cause}"
        )
    scale = len(all_clips) / (len(views) - len(failures))
    seconds = (time.monotonic() - began) * scale
    return _Analysis(seconds, round(scale * sum(map(len, found))), found[0], of_moments=False)


def _time_recordings(
    videos: Sequence[LabelledVideo], step: float, extractor: Extractor
) -> _Analysis:
    found, seconds = [], 0.0
    for video in _spread(videos, TIMED_RECORDINGS):
        frames = islice(frames_every(open_recording(video.path), step), CHUNK_STEPS + 1)
        began = time.monotonic()
        pictures = [extractor.prepare(frame.image) for frame in frames]
        found.append(extractor.extract(pictures if len(pictures) > 1 else 2 * pictures))
        seconds += time.monotonic() - began
    steps = round(sum(video.recording.end for video in videos) / step)
    return _Analysis(seconds * steps / sum(map(len, found)), steps, found[0], of_moments=True)


def _time_fit(analysis: _Analysis, classes: int, settings: Settings) -> tuple[float, int]:
    """A fit's seconds and its head's bytes. Only the features' shapes matter, so they are noise."""
    random = np.random.default_rng(0)
    reach, spacing = (
        (windows.WIDE_REACH, moments.STRIDE) if analysis.of_moments else (clips.REACH, FRAMES - 1)
    )
    wanted = analysis.steps // spacing
    wanted = min(wanted, moments.MAX_EXAMPLES) if analysis.of_moments else wanted
    count = max(min(wanted, TIMED_EXAMPLES), PARTS * classes, 2 * windows.WINDOW_STEPS)
    length = count + 2 * reach
    shapes = {name: (length, rows.shape[1]) for name, rows in analysis.sample.arrays.items()}
    noise = Steps({name: random.random(shape).astype("float16") for name, shape in shapes.items()})
    numbers = np.arange(count)
    places = np.stack(np.broadcast_arrays(0, numbers + reach, 0, length - 1), axis=1)
    examples = Examples(
        Windows([noise], places, reach),
        numbers % classes,
        np.ones(count),
        np.ones(classes),
        numbers // classes % PARTS,
        random.random(count) if analysis.of_moments else None,
    )
    began = time.monotonic()
    fit = fit_head(examples, settings.head.inputs, analysis.of_moments)
    head = moments.with_live_heads(fit, examples) if analysis.of_moments else fit.head
    examples.windows.label(head)
    seconds = (time.monotonic() - began) * max(wanted / count, 1)
    return seconds, sum(each.nbytes for each in head.weights.values())


def _spread(items: Sequence[T], most: int) -> Sequence[T]:
    return items[:: -(-len(items) // most)]
