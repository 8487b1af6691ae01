"""Labelled footage with its features: from videos where they lie, or from records."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from data_prep.clips import Clip, Footage, Source, Summary
from data_prep.selection import Reading, select
from data_prep.workers import for_each_sample
from drm_tf import files
from drm_tf.data import sketches
from drm_tf.data.description import NO_MASKS, ClipEntry, Description
from drm_tf.data.preparation import thumbnail
from drm_tf.data.recordings import PIECE_STEPS
from drm_tf.data.records import Records
from drm_tf.data.sampling import FRAMES, Sampling
from drm_tf.data.video import Sample, VideoError
from drm_tf.data.video.reading import stated_lengths
from drm_tf.data.video.spans import loss_between
from drm_tf.features.extractor import Extractor, Steps
from drm_tf.features.filling import Filling, fill_store, only_for_recordings
from drm_tf.features.recordings import AnalyzedRecording, stored_recording
from drm_tf.features.store import Arrays, IdentifiedVideo, Store, entry_name
from drm_tf.hardware import CORES
from drm_tf.progress import VideosBar, progress_bar, say
from drm_tf.runs.origin import Item, folder_of, path_from
from drm_tf.wording import counted

T = TypeVar("T")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Dataset:
    """What the folds are fitted on. Clips go by their ids, and whole recordings by their names.

    Attributes:
        features: For each sampling that a clip is labelled from. A recording has one.
        starts: The second of each recording's first moment.
        sketches: Of each clip or piece.
        twins: Pairs of clips or of recordings that share footage.
    """

    description: Description
    features: Mapping[str, Sequence[Steps]]
    starts: Mapping[str, float]
    sketches: Mapping[str, bytes]
    twins: Sequence[tuple[str, str]]
    items: dict[str, Item]


def from_source(
    reading: Reading,
    source: Source,
    extractor: Extractor,
    store: Store,
    step: float,
    scheduler: str | None = None,
) -> Dataset:
    """With a build's checks and folds. Only footage that the store lacks is decoded."""
    if scheduler and not source.recordings:
        raise only_for_recordings()
    analysis = _Analysis(extractor, store, reading.sampling, step, scheduler)
    summarize = analysis.of_pieces if source.recordings else analysis.of_clips
    chosen = select(reading, source, summarize, step)
    description = replace(chosen.describe(), second_view=False, true_motion=False)
    root = folder_of(reading.request.root)
    views = {clip.view.name if source.recordings else clip.id: clip.view for clip in chosen.clips}
    items = _items(description, {name: analysis.keys[view] for name, view in views.items()})
    items = {name: replace(items[name], video=path_from(root, views[name].path)) for name in items}
    contents = [(name, item.labels, item.footage) for name, item in items.items()]
    groups = [clip.group for clip in description.clips]
    return Dataset(
        replace(description, contents=files.fingerprint(contents, groups)),
        {name: analysis.features[view] for name, view in views.items()},
        {recording.name: 0.0 for recording in description.recordings},
        {clip.id: chosen.summaries[clip.view].sketch for clip in chosen.clips},
        chosen.twins,
        items,
    )


def from_records(records: Records, extractor: Extractor, store: Store) -> Dataset:
    """Their frames are the footage, so records that are rebuilt with other labels cost nothing."""
    description = replace(records.description, mask_source=NO_MASKS)
    # The last frame of a piece is the second of the next.
    frames = slice(PIECE_STEPS + 1 if description.step else FRAMES)

    def analyze(clip: ClipEntry) -> tuple[str, bytes, list[Steps]]:
        jpegs, samplings = records.frames(clip.id)
        rows = samplings[list(description.sampling.evaluated), frames]
        pixels = hashlib.sha256(b"".join(jpegs)).hexdigest()
        key = files.fingerprint(pixels, rows.tolist(), clip.frames, clip.seconds)
        name = entry_name(extractor.key, key)
        if not (found := store.read(name, bytes)):
            pictures = ([extractor.prepare.from_jpeg(jpegs[n]) for n in row] for row in rows)
            found = records.sketch(clip.id), _stacked(map(extractor.extract, pictures))
            store.write(name, *found)
        bar.update()
        return key, found[0], _unstacked(found[1])

    with progress_bar("Analysing", len(description.clips), "clip") as bar:
        keys, sketched, steps = zip(*_on_all_cores(analyze, description.clips), strict=True)
    ids = [clip.id for clip in description.clips]
    by_id = dict(zip(ids, sketched, strict=True))
    if not description.step:
        twins = [(ids[a], ids[b]) for a, b in sketches.matches(sketched)]
        items = _items(description, dict(zip(ids, keys, strict=True)))
        return Dataset(description, dict(zip(ids, steps, strict=True)), {}, by_id, twins, items)
    places = defaultdict(list)
    for place, clip in enumerate(description.clips):
        places[clip.recording].append(place)
    return Dataset(
        description,
        {name: [Steps.joined(steps[n][0] for n in own)] for name, own in places.items()},
        {name: description.clips[own[0]].start for name, own in places.items()},
        by_id,
        (),
        _items(
            description, {k: files.fingerprint([keys[n] for n in v]) for k, v in places.items()}
        ),
    )


@dataclass
class _Analysis:
    """Fills the store as it summarises footage for a build's checks, and keeps what it found."""

    extractor: Extractor
    store: Store
    sampling: Sampling
    step: float
    scheduler: str | None
    features: dict[Footage, Sequence[Steps]] = field(default_factory=dict)
    keys: dict[Footage, str] = field(default_factory=dict)

    def of_clips(self, clips: Sequence[Clip]) -> tuple[dict[Footage, Summary], dict[Footage, str]]:
        views = {view: None for clip in clips for view in clip.views}
        paths = list(dict.fromkeys(view.path for view in views))
        videos = dict(zip(paths, _on_all_cores(self._identified, paths), strict=True))
        summaries, failures, missing = {}, {}, {}
        for view in views:
            if isinstance(video := videos[view.path], VideoError):
                failures[view] = video.cause
                continue
            self.keys[view] = files.fingerprint(video.content, view.span, self.sampling)
            if found := self.store.read(self._entry(view), Summary):
                summaries[view], self.features[view] = found[0], _unstacked(found[1])
            else:
                missing[view] = video
        _announce(len(missing), len(summaries), "clip")

        def analyze(view: Footage, sample: Sample) -> None:
            pictures = [picture.image for picture in sample.pictures]
            rows = sample.samplings[list(self.sampling.evaluated)]
            steps = [self.extractor.extract([pictures[n] for n in row]) for row in rows]
            summary = Summary.of(sample, self.sampling, np.array(list(map(thumbnail, pictures))))
            missing[view].check_unchanged()
            self.store.write(self._entry(view), summary, _stacked(steps))
            summaries[view], self.features[view] = summary, steps

        return summaries, failures | for_each_sample(
            missing, self.sampling, self.extractor.prepare, analyze
        )

    def of_pieces(
        self, pieces: Sequence[Clip]
    ) -> tuple[dict[Footage, Summary], dict[Footage, str]]:
        views = [view for piece in pieces for view in piece.views]
        paths = list(dict.fromkeys(view.path for view in views))
        filling = Filling(self.store, self.extractor, self.step)
        videos: dict[Path, tuple[IdentifiedVideo, AnalyzedRecording] | VideoError] = {}
        with (
            VideosBar("Analysing", stated_lengths(paths)) as bar,
            closing(fill_store(filling, paths, bar, self.scheduler)) as filled,
        ):
            for path, error in filled:
                videos[path] = error or self._stored(path, partial(bar.advance, path))
                bar.finish(path)
        summaries, failures = {}, {}
        for view in views:
            if isinstance(found := videos[view.path], VideoError):
                failures[view] = found.cause
                continue
            video, recording = found
            self.keys[view], self.features[view] = video.content, [recording.steps]
            assert view.moments
            start, extent = view.span.start, recording.extent
            end = min(view.span.end, view.moments.start + view.moments.count * self.step)
            gaps, cause = loss_between(start, end, extent.gaps, extent.interval)
            if cause:
                failures[view] = cause
            last, seconds = start + (FRAMES - 1) * self.step, round(FRAMES * self.step, 3)
            identity = recording.identify_piece(round(start / self.step), self.step)
            lost = ", and ".join(map(str, gaps))
            summaries[view] = Summary(start, last, FRAMES, seconds, *identity, lost)
        return summaries, failures

    def _entry(self, view: Footage) -> str:
        return entry_name(self.extractor.key, self.keys[view])

    def _identified(self, path: Path) -> IdentifiedVideo | VideoError:
        try:
            return self.store.identify(path)
        except VideoError as error:
            return error

    def _stored(
        self, path: Path, advance: Callable[[float], object]
    ) -> tuple[IdentifiedVideo, AnalyzedRecording] | VideoError:
        try:
            found = stored_recording(self.store, path, self.step, self.extractor, advance)
            return self.store.identify(path), found
        except VideoError as error:
            return error


def _on_all_cores(work: Callable[[T], Result], tasks: Iterable[T]) -> list[Result]:
    """After an error or Ctrl-C, no further task begins."""
    with ThreadPoolExecutor(CORES) as pool:
        return list(pool.map(work, tasks))


def _announce(missing: int, stored: int, unit: str) -> None:
    if missing:
        known = f" The store has the other {stored}." if stored else ""
        say(f"Analysing {counted(missing, unit)}.{known}")


def _items(description: Description, footage: Mapping[str, str]) -> dict[str, Item]:
    if description.recordings:
        return {
            each.name: Item(
                files.fingerprint(*(r.fingerprinted | {"name": None} for r in (each, *by_tier))),
                footage[each.name],
                start=each.start,
                seconds=each.end - each.start,
            )
            for each, *by_tier in zip(
                description.recordings, *description.tier_recordings, strict=True
            )
        }
    return {
        clip.id: Item(
            description.classes[clip.label],
            footage[clip.id],
            start=clip.start,
            seconds=clip.seconds,
        )
        for clip in description.clips
    }


def _stacked(samplings: Iterable[Steps]) -> Arrays:
    listed = [each.arrays for each in samplings]
    return {name: np.stack([each[name] for each in listed]) for name in listed[0]}


def _unstacked(arrays: Arrays) -> list[Steps]:
    rows = zip(*arrays.values(), strict=True)
    return [Steps(dict(zip(arrays, row, strict=True))) for row in rows]
