"""A folder of records, read without TensorFlow. `tfrecord` has the format's writer and parser."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from drm_tf.data.description import ClipEntry, check_shards, read_description
from drm_tf.data.preparation import jpeg_thumbnails
from drm_tf.data.sampling import FRAMES
from drm_tf.data.sketches import sketch

IMAGES = "image/encoded"
MASKS = "mask/encoded"
SECOND_IMAGES = "second_view/image/encoded"
SAMPLINGS = "clip/samplings"
CAMERA_POSES = "clip/camera_poses"
# As much of `tf.train.SequenceExample` as frames need: each message's fields, as a name, a number
# and a type. All but keys are taken as repeated, which reads a single one too.
SCHEMA = {
    "Example": [("context", 1, "Features"), ("feature_lists", 2, "Lists")],
    "Features": [("entries", 1, "NamedFeature")],
    "NamedFeature": [("key", 1, "string"), ("value", 2, "Feature")],
    "Lists": [("entries", 1, "NamedList")],
    "NamedList": [("key", 1, "string"), ("value", 2, "List")],
    "List": [("features", 1, "Feature")],
    "Feature": [("bytes_list", 1, "Bytes"), ("int64_list", 3, "Integers")],
    "Bytes": [("value", 1, "bytes")],
    "Integers": [("value", 1, "int64")],
}


class Records:
    """A checked folder of records, which reads any clip without scanning the others."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.description = read_description(folder)
        check_shards(folder, self.description)
        self.clips: dict[str, ClipEntry] = {clip.id: clip for clip in self.description.clips}

    def read(self, clip_id: str) -> bytes:
        clip = self.clips[clip_id]
        with (self.folder / self.description.shards[clip.shard].name).open("rb") as shard:
            shard.seek(clip.offset)
            return shard.read(clip.size)

    def frames(self, clip_id: str) -> tuple[list[bytes], np.ndarray]:
        """A clip's JPEGs, and its `[count, 20]` samplings as positions among them."""
        example = _example_class().FromString(self.read(clip_id))
        found = {
            entry.key: entry.value[0]
            for named in (*example.context, *example.feature_lists)
            for entry in named.entries
        }
        jpegs = [feature.bytes_list[0].value[0] for feature in found[IMAGES].features]
        return jpegs, np.reshape(found[SAMPLINGS].int64_list[0].value, (-1, FRAMES))

    def sketch(self, clip_id: str) -> bytes:
        clip, (jpegs, samplings) = self.clips[clip_id], self.frames(clip_id)
        sampling = self.description.sampling
        return sketch(jpeg_thumbnails(jpegs), samplings, sampling, clip.frames, clip.seconds)


@cache
def _example_class() -> Any:
    file, pool = (
        descriptor_pb2.FileDescriptorProto(name="example"),
        descriptor_pool.DescriptorPool(),
    )
    for name, fields in SCHEMA.items():
        message = file.message_type.add(name=name)
        for field, number, kind in fields:
            typed = f'type_name: "{kind}"' if kind in SCHEMA else f"type: TYPE_{kind.upper()}"
            label = "LABEL_OPTIONAL" if field == "key" else "LABEL_REPEATED"
            text_format.Parse(typed, message.field.add(name=field, number=number, label=label))
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))
