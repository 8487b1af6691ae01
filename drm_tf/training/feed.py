"""What a stage is fed: decoded clips, and cached outputs of the modules that it leaves frozen."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from drm_tf import files
from drm_tf.data import excerpts, optical_flow
from drm_tf.data.cache import Cache
from drm_tf.data.excerpts import Version
from drm_tf.data.pipeline import Batch, FeatureFeed, Feed
from drm_tf.data.windows import rarity
from drm_tf.runs import weights
from drm_tf.runs.own_code import own_code
from drm_tf.settings import BASELINE_HEADS, Settings, Stage
from drm_tf.training.forecast import Work
from drm_tf.training.job import CLIP, REHEARSED_VERSIONS, Job, Training

# Raise this when a change to the code changes what a cache would hold.
CACHE_VERSION = 2
MIN_CACHED_VERSIONS, MAX_CACHED_VERSIONS = 2, 8


def stage_feeds(job: Job, stage: Stage) -> tuple[Feed | FeatureFeed, Feed | FeatureFeed]:
    """The stage's feeds of training clips and of validation clips."""
    count, clips = version_count(job, stage), job.clips
    sampling, augmentation = job.workspace.records.description.sampling, job.settings.augmentation
    pool = excerpts.augmented_versions(clips.train, count or 1, sampling, augmentation)
    held_out = evaluated_versions(job, clips.validation)
    if stage.trains_head_alone and count:
        return feature_feed(job, pool), feature_feed(job, held_out)
    if "backbone" in stage.trains:
        return plain_feed(job, pool, stage.segments), plain_feed(job, held_out, stage.segments)
    training, validation = (
        maps_feed(job, versions, stage.segments, stage.warps) for versions in (pool, held_out)
    )
    jitter = stage.metric == "reconstruction_error" and job.settings.reconstruction.camera_jitter
    if not jitter:
        return training, validation
    # The deepest map is too coarse for a jitter to matter, but the correlation has to be new.
    changes: dict[str, Any] = {"jitter": jitter, "left_out": ("correlation",)}
    return replace(training, **changes), replace(validation, **changes)


def training_excerpts(
    job: Job, name: str, stage: Stage, feed: Feed | FeatureFeed, step: int
) -> tf.data.Dataset:
    """What the stage trains on from this step on."""
    seed = excerpts.seed_for(job.seed, job.fold, name)
    fresh = (job.workspace.records.description.sampling, job.settings.augmentation)
    skip, cached = step * stage.batch_size, version_count(job, stage)
    rows = None
    if isinstance(feed, FeatureFeed) and feed.by_moment:
        rows = balanced_rows(feed.labels, np.arange(len(feed.versions)))
    starts = feed.starts(stage.frames)[0]
    return excerpts.shuffled(feed.versions, starts, seed, skip, None if cached else fresh, rows)


def version_count(job: Training, stage: Stage) -> int:
    """Among how many versions of each clip the stage draws. With 0, it augments each afresh."""
    training = job.settings.training
    if training.pooled_versions and stage.trains_head_alone:
        count = training.pooled_versions
    elif training.cached_clips:
        share = training.cached_clips // len(job.workspace.records.clips)
        count = min(max(share, MIN_CACHED_VERSIONS), MAX_CACHED_VERSIONS)
        count -= count % 2  # So that half are flipped.
    else:
        count = 0
    return min(count, REHEARSED_VERSIONS) if job.is_rehearsal else count


def evaluated_versions(job: Job, clips: Sequence[str]) -> list[Version]:
    return excerpts.plain_versions(clips, job.workspace.records.description.sampling)


def plain_feed(job: Job, versions: Sequence[Version], masks: bool = False) -> Feed:
    """Straight from the records."""
    wearer = {"frames", *job.model.encoder.inputs, *(["reference_masks"] if masks else [])}
    decoded = [sorted(wearer), *[["frames"]] * (job.model.views - 1)]
    return Feed(job.workspace.records, versions, job.settings.input, decoded)


def maps_feed(
    job: Job, versions: Sequence[Version], masks: bool = False, motion: bool = False
) -> Feed:
    """With the encoder's fixed tensors from the cache, if the settings keep one.

    Args:
        masks: Whether masks are to be compared with the reference.
        motion: Whether frames are to be rebuilt.
    """
    plain, encoder = plain_feed(job, versions, masks), job.model.encoder
    if not job.settings.training.cached_clips:
        return plain
    decoded = [[name for name in names if name != "frames"] for names in plain.decoded]
    if motion or encoder.needs_backbone(encoder.fixed, masks):
        decoded[0].append("frames")
    caches = {view: _maps_cache(job, view, versions) for view in range(job.model.views)}
    return replace(plain, decoded=decoded, caches=caches)


def feature_feed(job: Job, versions: Sequence[Version]) -> FeatureFeed:
    """The features that the encoder now gives, from the cache."""
    caches = {view: _features_cache(job, view, versions) for view in range(job.model.views)}
    return FeatureFeed(job.workspace.records, versions, caches)


def classifying_feed(job: Job, clips: Sequence[str]) -> Feed | FeatureFeed:
    """The cheapest way to label these clips once."""
    training, versions = job.settings.training, evaluated_versions(job, clips)
    cached = training.cached_clips or training.pooled_versions
    return feature_feed(job, versions) if cached else plain_feed(job, versions)


def cache_work(name: str, settings: Settings) -> Work:
    """Filling the cache of "maps" or of "features"."""
    has_maps, is_baseline = settings.training.cached_clips > 0, settings.head.kind in BASELINE_HEADS
    model = (settings.backbone.architecture, settings.input, has_maps, is_baseline)
    return Work(f"caching {name}", CLIP, model)


def _maps_key(job: Job, view: int) -> str:
    settings, backbone = job.settings, job.backbone
    return files.fingerprint(
        CACHE_VERSION,
        [shard.sha256 for shard in job.workspace.records.description.shards],
        (backbone.digest, backbone.precision, settings.backbone.architecture),
        (settings.input, view, job.model.encoder.fixed),
        (settings.motion.correlation_stride, settings.motion.max_displacement),
        *(code for module, code in own_code(settings).items() if module == "backbone"),
    )


def _maps_cache(job: Job, view: int, versions: Sequence[Version]) -> Cache:
    name, fixed = f"maps-{_maps_key(job, view)}", job.model.encoder.fixed
    cache = job.workspace.caches.get(job.workspace.cache / name)
    if cache is None:
        shapes = _outputs(job, plain_feed(job, versions), view, fixed)[1].structured_outputs
        cache = _open(job, name, {each: tuple(shapes[each].shape) for each in fixed})
        stored = sum(1 for _ in cache.folder.glob("*.float16"))
        job.workspace.forecast.spare(cache_work("maps", job.settings), stored)
    if missing := cache.missing(versions):
        _fill(job, cache, plain_feed(job, missing), view)
    return cache


def _features_cache(job: Job, view: int, versions: Sequence[Version]) -> Cache:
    """All of the encoder's features, so that heads which read different ones share the files."""
    encoder, size = job.model.encoder, job.settings.input
    key = files.fingerprint(
        _maps_key(job, view),
        (weights.digest(encoder.weights), encoder.sizes, encoder.inputs),
        (job.settings.training.precision, bool(job.settings.training.cached_clips)),
    )
    steps = len(optical_flow.STACK_STARTS) if size.optical_flow else job.model.head.steps
    shapes = {name: (steps, width) for name, width in encoder.sizes.items()}
    cache = _open(job, f"features-{key}", shapes)
    if missing := cache.missing(versions):
        _fill(job, cache, maps_feed(job, missing), view)
    return cache


def _open(job: Job, name: str, shapes: Mapping[str, tuple[int, ...]]) -> Cache:
    folder = job.workspace.cache / name
    return job.workspace.caches.setdefault(folder, Cache(folder, shapes))


def _outputs(
    job: Job, source: Feed, view: int, names: Collection[str]
) -> tuple[tf.data.Dataset, Any]:
    """The source's batches, and a function from one to its clip's named tensors."""
    model = (
        job.model.with_backbone(job.backbone.compiled)
        if "frames" in source.decoded[view]
        else job.model
    )

    @tf.function(autograph=False)
    def outputs(batch: Batch) -> Batch:
        found = model.encode(batch["views"][view])
        return {name: tf.cast(found[name][0], tf.float16) for name in names}

    # One clip at a time, so that a result never depends on what else was missing.
    batches = source.batches(excerpts.in_order(source.versions), 1).prefetch(1)
    return batches, outputs.get_concrete_function(batches.element_spec)


def _fill(job: Job, cache: Cache, source: Feed, view: int) -> None:
    batches, outputs = _outputs(job, source, view, cache.shapes)
    forecast, work = job.workspace.forecast, cache_work(cache.name, job.settings)

    def each_clip() -> Iterator[Batch]:
        clips = iter(batches)
        yield outputs(next(clips))  # The first is mostly the graph's optimisation.
        forecast.spare(work, 1)
        for _ in source.versions[1:]:
            with forecast.timing(work):
                yield outputs(next(clips))

    cache.fill(source.versions, each_clip())


def balanced_rows(labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The rows of `[pieces, 18]` labels, with those that hold a rare class repeated."""
    weights = rarity(labels[rows], labels.max() + 1)[labels[rows]]
    return np.repeat(rows, weights.max(axis=1).round().astype(int))
