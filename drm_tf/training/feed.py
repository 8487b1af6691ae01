"""What a stage is fed: decoded clips, and cached outputs of the modules that it leaves frozen."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import tensorflow as tf

from drm_tf import files
from drm_tf.data.pipeline import Batch, Take, load_takes
from drm_tf.data.records import Records
from drm_tf.data.sampling import FRAMES
from drm_tf.models.extractor import PARTS
from drm_tf.models.model import Model
from drm_tf.runs import weights
from drm_tf.training.cache import Cache

# Raise this when a change to the code changes what a cache would hold.
CACHE_VERSION = 1


@dataclass(frozen=True)
class Feed:
    """A source of batches.

    Attributes:
        entries: What is decoded from the records.
        class_weights: For each class, the weight of its clips in the classification loss.
    """

    records: Records
    model: Model
    entries: tuple[str, ...]
    caches: Sequence[Cache] = ()
    class_weights: Sequence[float] = ()

    def load(
        self, takes: Callable[[], Iterator[Take]], batch_size: int, frames: int = FRAMES
    ) -> tf.data.Dataset:
        """With class weights, the batches are for training, and bring the noise for dropout."""

        def extras(take: Take) -> dict[str, np.ndarray]:
            arrays: dict[str, np.ndarray] = {}
            for cache in self.caches:
                arrays |= cache.read(take, frames)
            if self.class_weights:
                weight = self.class_weights[self.records.clips[take.clip].label]
                random = np.random.default_rng(take.seed)
                arrays["class_weight"] = np.array(weight, np.float32)
                arrays["noise"] = random.random(self.model.head.noise_size, np.float32)
            return arrays

        size = self.model.settings.input
        return load_takes(self.records, takes, batch_size, size, self.entries, frames, extras)


def plain_feed(records: Records, model: Model) -> Feed:
    """Everything that the model and its losses can read, straight from the records."""
    if model.settings.input.optical_flow:
        return Feed(records, model, ("flow_stacks",))
    frames = tuple(f"{prefix}frames" for prefix in model.view_prefixes)
    return Feed(records, model, frames if model.is_baseline else (*frames, "reference_masks"))


def cached_feed(
    records: Records,
    model: Model,
    folder: Path,
    takes: Sequence[Take],
    trained: Collection[str],
    reads_pictures: bool,
) -> Feed:
    """The cheapest feed for these takes while only the `trained` modules change.

    The backbone's reduced maps serve every stage, fold and seed. When only the head trains, the
    pooled vectors are cached too, and then nothing needs decoding.
    """
    plain = plain_feed(records, model)
    if not model.settings.training.cached_clips or "backbone" in trained:
        return plain
    maps = [_maps_cache(records, model, folder, prefix) for prefix in model.view_prefixes]
    masks = ("reference_masks",) if model.extractor.pool_with_reference else ()
    from_maps = replace(plain, caches=maps, entries=plain.entries if reads_pictures else masks)
    if reads_pictures or set(trained) - {"head"}:
        for each in maps:
            _fill(each, plain, takes)
        return from_maps
    vectors = [_vectors_cache(model, *each) for each in zip(maps, model.view_prefixes, strict=True)]
    for view_maps, view_vectors in zip(maps, vectors, strict=True):
        _fill(view_maps, plain, view_vectors.missing(takes))
        _fill(view_vectors, replace(from_maps, caches=[view_maps]), takes)
    return replace(plain, caches=vectors, entries=())


def _maps_cache(records: Records, model: Model, folder: Path, prefix: str) -> Cache:
    settings = model.settings
    own = ("deep_map",) if settings.input.optical_flow else ("deep_map", "correlation")
    names = tuple(prefix + name for name in own)
    key = files.fingerprint(
        CACHE_VERSION,
        [shard.sha256 for shard in records.description.shards],
        weights.digest(model.variables(["backbone"])),
        settings.input,
        settings.motion.correlation_stride,
        settings.motion.max_displacement,
        settings.training.precision,
        names,
    )
    return Cache(folder / f"maps-{key}", names)


def _vectors_cache(model: Model, maps: Cache, prefix: str) -> Cache:
    if model.is_baseline:
        names = tuple(model.head.sizes)
        return Cache(maps.folder.with_name(f"vectors-{files.fingerprint(maps.folder.name)}"), names)
    # All four parts, so that heads which read different ones share the files.
    names = tuple(prefix + name for name in PARTS)
    key = files.fingerprint(
        maps.folder.name,
        weights.digest(model.variables(["attention", "motion"])),
        model.settings.motion,
        model.extractor.pool_with_reference,
    )
    return Cache(maps.folder.with_name(f"vectors-{key}"), names)


def _fill(cache: Cache, source: Feed, takes: Sequence[Take]) -> None:
    @tf.function(autograph=False)
    def outputs(batch: Batch) -> Batch:
        found = source.model.analyze(batch)
        return {name: tf.cast(found[name][0], tf.float16) for name in cache.names}

    if views := cache.missing(takes):
        # One clip at a time, so that a result never depends on what else was missing.
        batches = source.load(lambda: iter(views), 1)
        cache.fill(views, (tf.nest.map_structure(np.asarray, outputs(each)) for each in batches))
