"""Which frames each step sees: a pure function of a seed and a position, in TensorFlow ops.

A version is one fixed augmentation of a clip. An excerpt is consecutive frames of a version.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from drm_tf import files
from drm_tf.data.augmentation import Distortion, draw_distortions
from drm_tf.data.sampling import FRAMES, Sampling
from drm_tf.settings import AugmentationSettings

VALIDATION_WINDOWS = 4
ENDLESS = 2**31 - 1


class Version(NamedTuple):
    clip: str
    sampling: int
    distortion: Distortion = Distortion()


class Excerpt(NamedTuple):
    """One element of the input pipeline, before anything is read.

    Attributes:
        row: Its place in a list of versions.
        start: Its first frame among the 20 of its sampling, or its moment in a piece.
        seed: Fixes its camera jitter.
        weight: 0 for one that only fills up a batch.
    """

    row: Any
    sampling: Any
    distortion: Distortion
    start: Any
    seed: Any
    weight: Any


def seed_for(*facts: object) -> int:
    return int(files.fingerprint(*facts), 16) % ENDLESS


def plain_versions(clips: Sequence[str], sampling: Sampling) -> list[Version]:
    """What evaluation sees, clip by clip."""
    return [Version(clip, each) for clip in clips for each in sampling.evaluated]


def augmented_versions(
    clips: Sequence[str], count: int, sampling: Sampling, settings: AugmentationSettings
) -> list[Version]:
    """`count` for each clip in turn. They ignore the seed and the fold, which share one cache."""
    shape = (count, len(Distortion._fields))
    uniform = [np.random.default_rng(seed_for(clip)).random(shape, np.float32) for clip in clips]
    drawn = draw_distortions(settings, np.concatenate(uniform))
    distortions = map(
        Distortion._make, zip(*(each.numpy().tolist() for each in drawn), strict=True)
    )
    versions = []
    for clip in clips:
        for number in range(count):
            distortion = next(distortions)._replace(flip=bool(number % 2 and settings.flip))
            shifted = (sampling.count // 2 + number) % sampling.count
            # Evaluation needs the first one anyway.
            versions.append(Version(clip, shifted, distortion if number else Distortion()))
    return versions


def window_starts(frames: int) -> list[int]:
    """Where validation looks in each clip, when a stage takes this many frames."""
    windows = min(VALIDATION_WINDOWS, FRAMES // frames)
    return [round((n + 0.5) * (FRAMES - frames) / windows) for n in range(windows)]


def in_order(versions: Sequence[Version], starts: Sequence[int] = (0,)) -> tf.data.Dataset:
    """Each version from each start, once."""
    rows = tf.repeat(tf.range(len(versions)), len(starts))
    first_frames = tf.tile(starts, [len(versions)])
    excerpts = _excerpts(_columns(versions), rows, first_frames, tf.range(len(rows)))
    return tf.data.Dataset.from_tensor_slices(excerpts)


def shuffled(
    versions: Sequence[Version],
    starts: int,
    seed: int,
    skip: int = 0,
    fresh: tuple[Sampling, AugmentationSettings] | None = None,
    rows: np.ndarray | None = None,
) -> tf.data.Dataset:
    """Epochs without end, from excerpt number `skip` on. Each takes one version of every clip.

    Args:
        versions: The same number for each clip, clip by clip.
        starts: How many first frames there are to choose from.
        fresh: If given, each excerpt gets a new sampling and distortion in place of its version's.
        rows: If given, an epoch takes exactly these versions.
    """
    columns, per_clip = _columns(versions), 1
    if rows is None:
        per_clip = len(versions) // len({version.clip for version in versions})
        rows = np.arange(0, len(versions), per_clip)
    clips, first_rows = len(rows), tf.constant(rows, tf.int32)

    def epoch(number: tf.Tensor) -> tf.data.Dataset:
        seeds = iter(tf.unstack(tf.random.split(tf.stack([seed, number]), 6, alg="philox")))

        def below(limit: int) -> tf.Tensor:
            return tf.random.stateless_uniform([clips], next(seeds), 0, limit, tf.int32)

        drawn = tf.gather(first_rows, tf.argsort(below(ENDLESS), stable=True)) + below(per_clip)
        excerpts = _excerpts(columns, drawn, below(starts), below(ENDLESS))
        if fresh:
            sampling, settings = fresh
            uniform = tf.random.stateless_uniform((clips, len(Distortion._fields)), next(seeds))
            distortions = draw_distortions(settings, uniform)
            excerpts = excerpts._replace(sampling=below(sampling.count), distortion=distortions)
        return tf.data.Dataset.from_tensor_slices(excerpts)

    first_epoch, position = divmod(skip, clips)
    epochs = tf.data.Dataset.range(first_epoch, ENDLESS, output_type=tf.int32)
    return epochs.flat_map(epoch).skip(position)


def padded(excerpts: tf.data.Dataset, group: int, size: int) -> tf.data.Dataset:
    """Fills every `group` excerpts up to `size` with weightless ones, so batches keep one shape."""

    def fill(some: Excerpt) -> Excerpt:
        count, slots = tf.size(some.row), tf.range(size)
        filled = tf.nest.map_structure(lambda column: tf.gather(column, slots % count), some)
        return filled._replace(weight=tf.cast(slots < count, tf.float32))

    return excerpts if group == size else excerpts.batch(group).map(fill).unbatch()


def _columns(versions: Sequence[Version]) -> tuple[tf.Tensor, Distortion]:
    _, samplings, distortions = zip(*versions, strict=True)
    return tf.constant(samplings), Distortion(*map(tf.constant, zip(*distortions, strict=True)))


def _excerpts(
    columns: tuple[tf.Tensor, Distortion], rows: tf.Tensor, starts: tf.Tensor, seeds: tf.Tensor
) -> Excerpt:
    sampling, distortion = tf.nest.map_structure(lambda each: tf.gather(each, rows), columns)
    return Excerpt(rows, sampling, distortion, starts, seeds, tf.ones_like(rows, tf.float32))
