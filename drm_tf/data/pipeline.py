"""The `tf.data` pipeline. It is told which takes to load, and draws nothing itself."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from drm_tf.data import optical_flow
from drm_tf.data.augmentation import Distortion, prepare_frames, prepare_masks
from drm_tf.data.records import Records, parse
from drm_tf.data.sampling import FRAMES
from drm_tf.settings import Input

Batch = dict[str, tf.Tensor]

PREFETCHED_BATCHES = 2
PARALLEL_CLIPS = 16


@dataclass(frozen=True)
class Take:
    """One way to look at one clip.

    Attributes:
        start: The first of the consecutive sampled frames that are loaded.
        weight: 0 for a take that only fills up a batch.
        seed: Fixes its dropout.
    """

    clip: str
    sampling: int
    distortion: Distortion = Distortion()  # noqa: RUF009 (a tuple)
    start: int = 0
    weight: float = 1.0
    seed: int = 0


def load_takes(
    records: Records,
    takes: Callable[[], Iterator[Take]],
    batch_size: int,
    size: Input,
    entries: Collection[str],
    frames: int = FRAMES,
    extras: Callable[[Take], dict[str, np.ndarray]] = lambda take: {},
) -> tf.data.Dataset:
    """Batches of takes, in the order given.

    Args:
        entries: What to decode, of `frames`, `second_frames`, `reference_masks`, `flow_stacks`
            and `camera_poses`. `label` and `weight` always come.
        frames: The number of frames in a take.
        extras: Further arrays for a take, such as cached features.
    """

    def describe(take: Take) -> tuple[dict[str, Any], dict[str, Any]]:
        ready = {
            "label": np.int32(records.clips[take.clip].label),
            "weight": np.float32(take.weight),
            **extras(take),
        }
        if not entries:
            return ready, {}
        place = {"sampling": take.sampling, "start": take.start}
        return ready, {"record": records.read(take.clip), "distortion": take.distortion, **place}

    def decode(ready: Batch, stored: dict[str, Any]) -> Batch:
        # The cache stores half precision.
        ready = {
            name: tf.cast(value, tf.float32) if value.dtype == tf.float16 else value
            for name, value in ready.items()
        }
        if not entries:
            return ready
        sources = ["frames" if name == "flow_stacks" else name for name in entries]
        window = stored["start"] + tf.range(frames)
        clip = parse(stored["record"], stored["sampling"], window, sources)
        return ready | {name: _prepare(name, clip, stored["distortion"], size) for name in entries}

    signature = tf.nest.map_structure(
        lambda value: tf.TensorSpec.from_tensor(tf.convert_to_tensor(value)),
        describe(next(takes())),
    )
    dataset = tf.data.Dataset.from_generator(
        lambda: map(describe, takes()), output_signature=signature
    )
    # Fixed sizes, because autotuning grows its buffers to a share of the machine's memory.
    dataset = dataset.map(decode, num_parallel_calls=min(batch_size + 1, PARALLEL_CLIPS))
    options = tf.data.Options()
    options.autotune.enabled = False
    batches = dataset.batch(batch_size, drop_remainder=True)
    return batches.prefetch(PREFETCHED_BATCHES).with_options(options)


def _prepare(name: str, clip: Batch, distortion: Distortion, size: Input) -> tf.Tensor:
    if name == "camera_poses":
        return clip[name]
    if name == "reference_masks":
        return prepare_masks(clip[name], distortion, size)
    if name == "flow_stacks":
        frames = prepare_frames(clip["frames"], distortion, size)
        stacks = tf.numpy_function(optical_flow.flow_stacks, [frames], tf.float32, stateful=False)
        count, channels = len(optical_flow.STACK_STARTS), 2 * optical_flow.FIELDS_PER_STACK
        return tf.ensure_shape(stacks, (count, size.height, size.width, channels))
    return prepare_frames(clip[name], distortion, size)
