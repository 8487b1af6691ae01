import cv2
import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from drm_tf.data.tfrecord import ClipRecord, parse, serialize, write_shard

ENTRIES = ("frames", "second_frames", "reference_masks", "camera_poses")
SAMPLINGS = st.lists(st.lists(st.integers(0, 4), min_size=20, max_size=20), min_size=1, max_size=3)


def encoded(suffix, *colour):
    return cv2.imencode(suffix, np.full((160, 320, len(colour)), colour[::-1], np.uint8))[
        1
    ].tobytes()


def record(samplings, name="wave"):
    return ClipRecord(
        id=name,
        label=3,
        label_name=name,
        images=[encoded(".jpg", 50 * index, 100, 20) for index in range(5)],
        masks=[encoded(".png", 255 * (index % 2)) for index in range(5)],
        samplings=np.array(samplings),
        second_images=[encoded(".jpg", 20, 100, 50 * index) for index in range(5)],
        camera_poses=np.arange(30.0).reshape(5, 2, 3),
    )


@given(SAMPLINGS, st.integers(0, 2), st.lists(st.integers(0, 19), min_size=2, max_size=2))
def test_parsing_gives_the_chosen_frames_with_their_masks_and_poses(samplings, choice, window):
    choice %= len(samplings)
    written = record(samplings)
    clip = parse(*map(tf.constant, (serialize(written), choice, window)), ENTRIES)
    positions = np.array(samplings[choice])[window]
    colours = np.array([[50 * position, 100, 20] for position in positions])
    np.testing.assert_allclose(clip["frames"][:, 9, 9], colours, atol=2)
    np.testing.assert_allclose(clip["second_frames"][:, 9, 9], colours[:, ::-1], atol=2)
    np.testing.assert_array_equal(clip["reference_masks"][:, 9, 9, 0], 255 * (positions % 2))
    np.testing.assert_array_equal(clip["camera_poses"], written.camera_poses[positions])


@given(st.text())
def test_other_tools_find_the_label_and_frames_under_the_usual_keys(name):
    example = tf.train.SequenceExample.FromString(serialize(record([[0] * 20], name)))
    assert example.context.feature["clip/label/index"].int64_list.value == [3]
    assert example.context.feature["clip/label/text"].bytes_list.value == [name.encode()]
    assert len(example.feature_lists.feature_list["image/encoded"].feature) == 5


def test_a_shard_reads_as_a_tfrecord_and_by_offset(tmp_path):
    path, examples = tmp_path / "shard", [b"first", b"", b"third" * 100]
    places = write_shard(path, examples)
    assert list(tf.data.TFRecordDataset(str(path)).as_numpy_iterator()) == examples
    assert [path.read_bytes()[offset : offset + size] for offset, size in places] == examples
