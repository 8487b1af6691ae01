from dataclasses import replace

import cv2
import numpy as np
import pytest
import tensorflow as tf

from drm_tf.data import augmentation, excerpts
from drm_tf.data.augmentation import Distortion
from drm_tf.data.excerpts import Version
from drm_tf.data.optical_flow import PIXELS_PER_UNIT, flow_stacks
from drm_tf.data.pipeline import Feed
from drm_tf.data.sampling import Sampling
from drm_tf.settings import AugmentationSettings, InputSettings
from tests.tiny import first_batch

SIZE = InputSettings(128, 256, optical_flow=False)
SETTINGS = AugmentationSettings(min_scale=0.6, flip=True, hue=0.1, saturation=0.3)
CLIPS = ["a", "b", "c", "d", "e"]


def draws(count, settings=SETTINGS):
    uniform = np.random.default_rng(0).random((count, 7), np.float32)
    columns = augmentation.draw_distortions(settings, uniform)
    return [
        Distortion(*row) for row in zip(*(each.numpy().tolist() for each in columns), strict=True)
    ]


def test_masks_stay_aligned_with_frames():
    masks = np.zeros((3, 160, 320, 1), np.uint8)
    for n, mask in enumerate(masks):
        mask[50 + 9 * n : 110, 100 : 150 + 20 * n] = 255
    for distortion in draws(6):
        frames = augmentation.prepare_frames(masks.repeat(3, axis=-1), distortion, SIZE)
        found = augmentation.prepare_masks(masks, distortion, SIZE).numpy()
        assert 0.04 < found.mean() < 0.5
        np.testing.assert_allclose(frames.numpy()[..., :1] / 255, found, atol=0.005)


def test_a_distortion_crops_then_flips():
    stored = np.random.default_rng(0).integers(256, size=(2, 160, 320, 3), dtype=np.uint8)
    found = augmentation.prepare_frames(stored, Distortion(5, 9, 128, 256, flip=True), SIZE)
    np.testing.assert_array_equal(found, stored[:, 5:133, 9:265][:, :, ::-1])


def test_hue_and_saturation_change_as_asked():
    red = np.broadcast_to(np.uint8([180, 0, 0]), (1, 160, 320, 3))
    found = augmentation.prepare_frames(red, Distortion(hue=1 / 3, saturation=0.5), SIZE)
    np.testing.assert_array_equal(found, np.broadcast_to([30, 120, 30], found.shape))


def test_draws_scale_each_side_separately_and_flip_only_when_allowed():
    drawn = draws(100)
    assert all(d.top + d.height <= 160 and d.left + d.width <= 320 for d in drawn)
    assert np.ptp([d.width / d.height for d in drawn]) > 1
    assert 35 < sum(d.flip for d in drawn) < 65
    assert not any(d.flip for d in draws(100, replace(SETTINGS, flip=False)))


def test_camera_jitter_moves_each_frame_apart_and_within_its_bound():
    dot = np.zeros((20, 128, 256, 1), "float32")
    dot[:, 62:67, 126:131] = 1
    moved = augmentation.jitter_camera(dot, 0.025, [1, 2]).numpy()[..., 0]
    shifts = (moved.sum(1) @ np.arange(256)) / moved.sum((1, 2)) - 128
    assert np.abs(shifts).max() < 7 and shifts.std() > 0.3 * np.abs(shifts).max() > 0.1


@pytest.mark.parametrize("fresh", [None, (Sampling(), SETTINGS)])
def test_excerpts_depend_on_the_position_alone_and_cover_each_epoch(fresh):
    versions = excerpts.augmented_versions(CLIPS, 4, Sampling(), SETTINGS)

    def stream(seed, skip=0):
        return list(
            excerpts.shuffled(versions, 16, seed, skip, fresh).take(60 - skip).as_numpy_iterator()
        )

    drawn = stream(1)
    assert stream(1, skip=7) == drawn[7:] and stream(2) != drawn
    for epoch in range(0, 60, 5):
        assert sorted(versions[each.row].clip for each in drawn[epoch : epoch + 5]) == CLIPS
    assert {each.sampling for each in drawn} == {0, 1, 2, 3}
    assert {each.start for each in drawn} <= set(range(16))
    same = [each.distortion == versions[each.row].distortion for each in drawn]
    assert not any(same) if fresh else all(same)


def test_padding_adds_only_weightless_excerpts():
    stream = excerpts.padded(excerpts.in_order([Version(clip, 0) for clip in CLIPS]), 3, 4)
    found = [(each.row, each.weight) for each in stream.as_numpy_iterator()]
    assert found == [(0, 1), (1, 1), (2, 1), (0, 0), (3, 1), (4, 1), (3, 0), (4, 0)]


def test_excerpts_come_in_order_with_their_own_frames_and_labels(records):
    first, second = list(records.clips)[::33]
    feed = Feed(
        records, [Version(second, 2), Version(first, 0), Version(second, 0)], SIZE, [["frames"]]
    )
    whole, batch = first_batch(feed)["views"][0]["frames"], first_batch(feed, frames=4, start=3)
    assert batch["label"].numpy().tolist() == [records.clips[v.clip].label for v in feed.versions]
    np.testing.assert_array_equal(batch["views"][0]["frames"], whole[:, 3:7])
    stored = tf.train.SequenceExample.FromString(records.read(second))
    place = stored.context.feature["clip/samplings"].int64_list.value[2 * 20 + 5]
    jpeg = stored.feature_lists.feature_list["image/encoded"].feature[place].bytes_list.value[0]
    expected = cv2.resize(cv2.imdecode(np.frombuffer(jpeg, "u1"), cv2.IMREAD_COLOR_RGB), (256, 128))
    np.testing.assert_allclose(whole[0, 5], expected, atol=2)


def test_no_python_runs_for_an_excerpt(records):
    feed = Feed(
        records, [Version(next(iter(records.clips)), 0)], SIZE, [["frames", "reference_masks"]]
    )
    stream = excerpts.shuffled(feed.versions, 2, 0, fresh=(Sampling(), SETTINGS))
    graph = feed.batches(stream, 2, frames=2)._as_serialized_graph().numpy()
    assert b"TFRecordDataset" in graph and b"PyFunc" not in graph


def test_flow_stacks_hold_the_motion_between_sampled_frames():
    scene = cv2.resize(
        np.random.default_rng(0).integers(256, size=(16, 32, 3), dtype="u1"), (128, 64)
    )
    stacks = flow_stacks(np.stack([np.roll(scene, 2 * n, axis=1) for n in range(20)]))
    medians = np.median(stacks, axis=(1, 2)) * PIXELS_PER_UNIT
    np.testing.assert_allclose(medians, [[2, 0] * 10] * 4, atol=0.2)
