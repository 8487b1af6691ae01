from dataclasses import replace

import cv2
import numpy as np
import pytest

from drm_tf.data import augmentation
from drm_tf.data.augmentation import Distortion
from drm_tf.data.optical_flow import PIXELS_PER_UNIT, flow_stacks
from drm_tf.data.pipeline import Take, load_takes
from drm_tf.settings import Augmentation, Input

SIZE = Input(128, 256, optical_flow=False)
SETTINGS = Augmentation(min_scale=0.6, flip=True, hue=0.1, saturation=0.3)


def draws(count, settings=SETTINGS):
    return [augmentation.draw_distortion(settings, np.random.default_rng(n)) for n in range(count)]


@pytest.mark.parametrize("distortion", draws(6))
def test_masks_stay_aligned_with_frames(distortion):
    masks = np.zeros((3, 160, 320, 1), np.uint8)
    for n, mask in enumerate(masks):
        mask[50 + 9 * n : 110, 100 : 150 + 20 * n] = 255
    frames = augmentation.prepare_frames(masks.repeat(3, axis=-1), distortion, SIZE)
    found = augmentation.prepare_masks(masks, distortion, SIZE).numpy()
    assert 0.04 < found.mean() < 0.5
    np.testing.assert_allclose(frames.numpy()[..., :1] / 255, found, atol=0.005)


def test_a_distortion_crops_then_flips():
    stored = np.random.default_rng(0).integers(256, size=(2, 160, 320, 3), dtype=np.uint8)
    found = augmentation.prepare_frames(stored, Distortion(5, 9, 128, 256, flip=True), SIZE)
    np.testing.assert_array_equal(found, stored[:, 5:133, 9:265][:, :, ::-1])


def test_hue_and_saturation_change_as_asked():
    red = np.broadcast_to(np.uint8([200, 0, 0]), (1, 160, 320, 3))
    found = augmentation.prepare_frames(red, Distortion(hue=1 / 3, saturation=0.5), SIZE)
    np.testing.assert_allclose(found[0, 0, 0], [100, 200, 100], atol=1)


def test_draws_scale_each_side_separately_and_flip_only_when_allowed():
    drawn = draws(100)
    assert all(d.top + d.height <= 160 and d.left + d.width <= 320 for d in drawn)
    assert np.ptp([d.width / d.height for d in drawn]) > 1
    assert 35 < sum(d.flip for d in drawn) < 65
    assert not any(d.flip for d in draws(100, replace(SETTINGS, flip=False)))


def test_takes_come_in_order_with_their_own_frames_and_labels(records):
    first, second = list(records.clips)[::20]
    takes = [Take(first, 2), Take(second, 0), Take(first, 2, start=3), Take(first, 0)]

    def load(takes, frames):
        dataset = load_takes(records, lambda: iter(takes), len(takes), SIZE, ["frames"], frames)
        return next(dataset.as_numpy_iterator())

    whole, batch = load(takes[:1], 20)["frames"][0], load(takes, 4)
    assert batch["label"].tolist() == [records.clips[take.clip].label for take in takes]
    np.testing.assert_array_equal(batch["frames"][[0, 2]], [whole[:4], whole[3:7]])
    assert not np.array_equal(batch["frames"][3], whole[:4])


def test_flow_stacks_hold_the_motion_between_sampled_frames():
    scene = cv2.resize(
        np.random.default_rng(0).integers(256, size=(16, 32, 3), dtype="u1"), (128, 64)
    )
    stacks = flow_stacks(np.stack([np.roll(scene, 2 * n, axis=1) for n in range(20)]))
    medians = np.median(stacks, axis=(1, 2)) * PIXELS_PER_UNIT
    np.testing.assert_allclose(medians, [[2, 0] * 10] * 4, atol=0.2)
