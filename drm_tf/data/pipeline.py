"""The `tf.data` pipeline, from excerpts to batches. No Python runs for an excerpt."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import cv2
import numpy as np
import tensorflow as tf

from drm_tf.data import optical_flow
from drm_tf.data.augmentation import jitter_camera, prepare_frames, prepare_masks
from drm_tf.data.cache import VALUE_BYTES, Cache
from drm_tf.data.excerpts import Excerpt, Version, window_starts
from drm_tf.data.recordings import PIECE_STEPS
from drm_tf.data.records import Records
from drm_tf.data.sampling import FRAMES
from drm_tf.data.tfrecord import HEADER_BYTES, parse, read_record
from drm_tf.data.windows import PIECES_IN_REACH, REACH, Neighbours, moment_labels, stretches
from drm_tf.settings import InputSettings

# `views` holds a dict of tensors for each camera. `label` and `weight` are `[batch]`.
Batch: TypeAlias = dict[str, Any]

# The records' name for the frames of each view.
VIEW_FRAMES = ("frames", "second_frames")
# Cached features up to this size are read once, and held in memory.
MEMORY_BUDGET_BYTES = 1_000_000_000


@dataclass(frozen=True)
class Feed:
    """Loads excerpts of these versions.

    Attributes:
        decoded: For each view, what is read from the records: `frames` and, for the wearer's,
            `reference_masks` and `camera_poses`.
        caches: For each view, its cached tensors. Those named in `left_out` aren't passed on.
        jitter: How far each frame's camera is moved, as a share of the width.
    """

    records: Records
    versions: Sequence[Version]
    size: InputSettings
    decoded: Sequence[Sequence[str]]
    caches: Mapping[int, Cache] = field(default_factory=dict)
    left_out: Sequence[str] = ()
    jitter: float = 0.0
    by_moment = False

    def starts(self, frames: int) -> tuple[int, Sequence[int]]:
        """How many starts training draws among, and those that validation takes."""
        return FRAMES - frames + 1, window_starts(frames)

    def batches(
        self, excerpts: tf.data.Dataset, batch_size: int, frames: int = FRAMES
    ) -> tf.data.Dataset:
        """The excerpts in their order, each with this many frames."""
        loaded = excerpts.map(self._loader(frames), num_parallel_calls=cv2.getNumberOfCPUs())
        return _untuned(loaded.batch(batch_size, drop_remainder=True))

    def _loader(self, frames: int) -> Callable[[Excerpt], Batch]:
        clips = [self.records.clips[version.clip] for version in self.versions]
        shards = [
            str(self.records.folder / shard.name) for shard in self.records.description.shards
        ]
        places = tf.constant([(clip.shard, clip.offset - HEADER_BYTES) for clip in clips], tf.int64)
        labels = tf.constant([clip.label for clip in clips])
        paths = {
            view: tf.constant([str(cache.path(version)) for version in self.versions])
            for view, cache in self.caches.items()
        }
        entries = {
            (view, name): VIEW_FRAMES[view] if name == "frames" else name
            for view, names in enumerate(self.decoded)
            for name in names
        }

        def load(excerpt: Excerpt) -> Batch:
            views: tuple[dict[str, tf.Tensor], ...] = tuple({} for _ in self.decoded)
            if entries:
                shard, offset = tf.unstack(places[excerpt.row])
                record = read_record(tf.gather(shards, shard), offset)
                window = excerpt.start + tf.range(frames)
                stored = parse(record, excerpt.sampling, window, entries.values())
                for (view, name), entry in entries.items():
                    views[view][name] = self._prepare(name, stored[entry], excerpt)
            for view, cache in self.caches.items():
                for name, tensor in cache.split(cache.read(paths[view][excerpt.row])).items():
                    # A tensor has a row for each frame or for each step. One frame has no step.
                    length = tensor.shape[0] - (FRAMES - frames)
                    if length > 0 and name not in self.left_out:
                        window = tensor[excerpt.start : excerpt.start + length]
                        views[view][name] = tf.ensure_shape(window, (length, *tensor.shape[1:]))
            return {"views": views, "label": labels[excerpt.row], "weight": excerpt.weight}

        return load

    def _prepare(self, name: str, stored: tf.Tensor, excerpt: Excerpt) -> tf.Tensor:
        if name == "camera_poses":
            return stored
        prepare = prepare_masks if name == "reference_masks" else prepare_frames
        images = prepare(stored, excerpt.distortion, self.size)
        if self.jitter:
            images = jitter_camera(images, self.jitter, tf.stack([excerpt.seed, 0]))
        if not self.size.optical_flow:
            return images
        # The one exception: two-stream's flow is OpenCV's, which releases Python's lock.
        stacks = tf.numpy_function(optical_flow.flow_stacks, [images], tf.float32, stateful=False)
        shape = (len(optical_flow.STACK_STARTS), *images.shape[1:3], optical_flow.STACK_CHANNELS)
        return tf.ensure_shape(stacks, shape)


@dataclass(frozen=True)
class FeatureFeed:
    """Loads the cached features of these versions, a whole batch at a time.

    An excerpt of a clip is all of its steps. One of a recording is the window about one moment.
    """

    records: Records
    versions: Sequence[Version]
    caches: Mapping[int, Cache]
    decoded: Sequence[Sequence[str]] = ()

    @property
    def by_moment(self) -> bool:
        return self.records.description.step is not None

    @cached_property
    def labels(self) -> np.ndarray:
        """`[versions, starts]`."""
        clips = [self.records.clips[version.clip] for version in self.versions]
        if self.by_moment:
            return moment_labels(self.records.description, clips)
        return np.array([[clip.label] for clip in clips], "int32")

    def starts(self, frames: int) -> tuple[int, Sequence[int]]:
        return self.labels.shape[1], range(self.labels.shape[1])

    def batches(
        self, excerpts: tf.data.Dataset, batch_size: int, frames: int = FRAMES
    ) -> tf.data.Dataset:
        read = self.read

        def load(some: Excerpt) -> Batch:
            return read(some.row, some.start) | {"weight": some.weight}

        batches = excerpts.batch(batch_size, drop_remainder=True)
        return _untuned(batches.map(load, num_parallel_calls=cv2.getNumberOfCPUs()))

    @cached_property
    def read(self) -> Callable[[tf.Tensor, tf.Tensor], Batch]:
        """From excerpts' rows and starts to their features and labels."""
        labels = tf.constant(self.labels)
        readers = [self._reader(cache) for cache in self.caches.values()]
        neighbours = self._neighbours() if self.by_moment else None

        def read(rows: tf.Tensor, starts: tf.Tensor) -> Batch:
            views = tuple(
                _windows(each, neighbours, rows, starts) if neighbours else each(rows)
                for each in readers
            )
            return {"views": views, "label": tf.gather_nd(labels, tf.stack([rows, starts], 1))}

        return read

    def _neighbours(self) -> Neighbours:
        """A piece's nth version adjoins the nth versions of the pieces beside it."""
        seen: Counter[str] = Counter()
        layers = defaultdict(list)
        for row, version in enumerate(self.versions):
            layers[seen[version.clip]].append(row)
            seen[version.clip] += 1
        runs = []
        for rows in layers.values():
            pieces = [self.records.clips[self.versions[row].clip] for row in rows]
            runs += [
                [rows[place] for place in run]
                for run in stretches(pieces, self.records.description.step or 0)
            ]
        return Neighbours.among(runs, len(self.versions))

    def _reader(self, cache: Cache) -> Callable[[tf.Tensor], dict[str, tf.Tensor]]:
        size = len(self.versions) * len(self.caches) * cache.values * VALUE_BYTES
        if size <= MEMORY_BUDGET_BYTES:
            table = cache.read_all(self.versions)
            return lambda rows: cache.split(tf.gather(table, rows))
        paths = tf.constant([str(cache.path(version)) for version in self.versions])
        return lambda rows: cache.split(
            tf.map_fn(cache.read, tf.gather(paths, rows), fn_output_signature=tf.float16)
        )


def _windows(
    read: Callable[[tf.Tensor], dict[str, tf.Tensor]],
    neighbours: Neighbours,
    rows: tf.Tensor,
    starts: tf.Tensor,
) -> dict[str, tf.Tensor]:
    """`[batch, 57, size]` by name. Each piece that they need is read once."""
    bounds = tf.gather(neighbours.bounds, rows)
    wanted = (
        PIECES_IN_REACH * PIECE_STEPS
        + tf.cast(starts, tf.int32)[:, None]
        + tf.range(-REACH, REACH + 1)
    )
    steps = tf.clip_by_value(wanted, bounds[:, :1], bounds[:, 1:])
    pieces = tf.gather(tf.gather(neighbours.rows, rows), steps // PIECE_STEPS, batch_dims=1)
    needed, places = tf.unique(tf.reshape(pieces, [-1]))
    index = tf.stack([tf.reshape(places, tf.shape(pieces)), steps % PIECE_STEPS], axis=-1)
    index = tf.ensure_shape(index, (rows.shape[0], 2 * REACH + 1, 2))
    return {name: tf.gather_nd(values, index) for name, values in read(needed).items()}


def _untuned(batches: tf.data.Dataset) -> tf.data.Dataset:
    """Fixed sizes, because autotuning grows its buffers to a share of the machine's memory."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return batches.with_options(options)


def image_spec(size: InputSettings) -> tf.TensorSpec:
    """What a backbone is given: any number of frames, or of stacks of flow."""
    if size.optical_flow:
        return tf.TensorSpec((None, size.height, size.width, optical_flow.STACK_CHANNELS))
    return tf.TensorSpec((None, size.height, size.width, 3), tf.uint8)
