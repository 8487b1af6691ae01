"""The record format: one `SequenceExample` a clip, with its writer beside its parser."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tensorflow as tf

from drm_tf.data.records import CAMERA_POSES, IMAGES, MASKS, SAMPLINGS, SECOND_IMAGES
from drm_tf.data.sampling import FRAMES, STORED_HEIGHT, STORED_WIDTH
from drm_tf.data.storage import decode_frame

# A TFRecord frames each example with a length and its checksum, and then the data's checksum.
HEADER_BYTES, FOOTER_BYTES = 12, 4
READ_BYTES = 2**18


@dataclass(frozen=True)
class ClipRecord:
    """One clip's stored frames, each once and in time order.

    Attributes:
        images: RGB JPEGs of 160x320.
        masks: One-channel PNGs of 160x320, 255 on the interactor and 0 elsewhere.
        samplings: `[count, 20]` positions in `images`.
        second_images: The other person's view of the same moments.
        camera_poses: `[len(images), 2, 3]` affine maps from stored pixels to a fixed scene.
    """

    id: str
    label: int
    label_name: str
    images: Sequence[bytes]
    masks: Sequence[bytes]
    samplings: np.ndarray
    second_images: Sequence[bytes] = ()
    camera_poses: np.ndarray | None = None


def serialize(clip: ClipRecord) -> bytes:
    example = tf.train.SequenceExample()
    context = example.context.feature
    context["clip/media_id"].bytes_list.value.append(clip.id.encode())
    context["clip/label/index"].int64_list.value.append(clip.label)
    context["clip/label/text"].bytes_list.value.append(clip.label_name.encode())
    context[SAMPLINGS].int64_list.value.extend(clip.samplings.ravel().tolist())
    if clip.camera_poses is not None:
        context[CAMERA_POSES].float_list.value.extend(clip.camera_poses.ravel().tolist())
    pictures = {IMAGES: clip.images, MASKS: clip.masks, SECOND_IMAGES: clip.second_images}
    for key, encoded in pictures.items():
        for picture in encoded:
            example.feature_lists.feature_list[key].feature.add().bytes_list.value.append(picture)
    return example.SerializeToString(deterministic=True)


def parse(
    serialized: tf.Tensor, sampling: tf.Tensor, window: tf.Tensor, entries: Iterable[str]
) -> dict[str, tf.Tensor]:
    """Decodes only the frames at positions `window` (0 to 19) of one sampling.

    Args:
        entries: Any of uint8 `frames` and `second_frames` `[time, 160, 320, 3]`, uint8
            `reference_masks` `[time, 160, 320, 1]`, and `camera_poses` `[time, 2, 3]`.
    """
    context, pictures = tf.io.parse_single_sequence_example(
        serialized,
        {SAMPLINGS: tf.io.RaggedFeature(tf.int64), CAMERA_POSES: tf.io.RaggedFeature(tf.float32)},
        {
            key: tf.io.FixedLenSequenceFeature([], tf.string, allow_missing=True)
            for key in (IMAGES, MASKS, SECOND_IMAGES)
        },
    )
    positions = tf.gather(tf.reshape(context[SAMPLINGS], [-1, FRAMES])[sampling], window)

    def decode(key: str, channels: int) -> tf.Tensor:
        encoded = tf.unstack(tf.gather(pictures[key], positions))
        decoded = [
            tf.io.decode_png(picture, 1) if channels == 1 else decode_frame(picture)
            for picture in encoded
        ]
        return tf.ensure_shape(tf.stack(decoded), [None, STORED_HEIGHT, STORED_WIDTH, channels])

    readers = {
        "frames": lambda: decode(IMAGES, 3),
        "second_frames": lambda: decode(SECOND_IMAGES, 3),
        "reference_masks": lambda: decode(MASKS, 1),
        "camera_poses": lambda: tf.gather(tf.reshape(context[CAMERA_POSES], [-1, 2, 3]), positions),
    }
    return {name: readers[name]() for name in entries}


def read_record(shard: tf.Tensor, offset: tf.Tensor) -> tf.Tensor:
    """The example whose header starts at this byte of a shard, by TensorFlow's own reader."""
    variant = tf.raw_ops.TFRecordDatasetV2(
        filenames=[shard], compression_type="", buffer_size=READ_BYTES, byte_offsets=[offset]
    )
    examples = tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.string))
    return examples.take(1).get_single_element()


def write_shard(path: Path, examples: Iterable[bytes]) -> list[tuple[int, int]]:
    """Writes a TFRecord file, and returns the offset and size of each example in it."""
    places, position = [], 0
    try:
        with tf.io.TFRecordWriter(str(path)) as writer:
            for example in examples:
                writer.write(example)
                places.append((position + HEADER_BYTES, len(example)))
                position += HEADER_BYTES + len(example) + FOOTER_BYTES
    except tf.errors.OpError as error:
        raise OSError(f"Could not write a shard: {error.message}") from error
    return places
