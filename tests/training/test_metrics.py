import math

import numpy as np
import pytest

from drm_tf.config import load_settings
from drm_tf.experiments.cost import multiply_adds
from drm_tf.models.building import build_model
from drm_tf.settings import InputSettings
from drm_tf.training import metrics
from tests.tiny import tiny_model, tiny_settings


@pytest.mark.parametrize(("person", "beats"), [(0.25, True), (0.5, False)])
def test_mask_iou_pools_all_frames_and_must_beat_a_full_mask(person, beats):
    areas = {
        "overlap": np.array([[1], [5]]) / 8,
        "union": np.array([[8], [7]]) / 8,
        "reference": np.full(2, person),
    }
    score = metrics.mask_iou(areas, majority=0)
    assert (score.value, score.baseline, score.beats_baseline) == (0.4, person, beats)


def test_focus_is_the_share_of_pooling_weight_on_the_person():
    person = np.zeros((1, 2, 32, 64, 1), "float32")
    person[:, :, :, :32] = 1
    weights = np.array([0.3, 0.1], "float32").reshape(1, 1, 1, 2, 1)
    found = {"reference_masks": person, "pooling_masks": weights}
    np.testing.assert_allclose(metrics.measure_focus(found)["focus"], [0.75], rtol=1e-6)


def test_accuracy_averages_a_clips_windows_and_breaks_ties_by_loss():
    windows = np.array([[[0.6, 0.4], [0.1, 0.9]], [[0.3, 0.7], [0.3, 0.7]]])
    score = metrics.accuracy({"probabilities": windows, "label": np.array([[1, 1], [0, 0]])}, 0)
    assert (score.value, score.baseline, score.beats_baseline) == (0.5, 0.5, False)
    assert score.merit == pytest.approx((0.5, np.log([0.65, 0.3]).mean()))


def test_camera_error_is_in_pixels_of_the_input():
    size = InputSettings(64, 128, optical_flow=False)
    poses = np.array([[[1, 0, 0], [0, 1, 0]], [[1, 0, 7.5], [0, 1, -10]]])
    true = metrics.true_transforms(poses, size)
    np.testing.assert_allclose(true, [[[1, 0, 3], [0, 1, -4]]], atol=1e-9)
    assert metrics.camera_error(np.eye(2, 3), true, size) == pytest.approx(5)


def test_resnet_50_costs_what_is_published():
    # torchvision gives 4.089e9 at 224x224, of which the classifier is 2.048e6.
    cost = multiply_adds(build_model(load_settings(), classes=8), load_settings().input)
    assert cost["backbone"] == pytest.approx(20 * 4.087e9 * 128 * 256 / 224**2, rel=1e-3)


def test_every_recurrent_step_is_counted():
    cost = {
        row: multiply_adds(tiny_model(variant=row), tiny_settings().input)
        for row in ("concat", "symmetrical", "full")
    }
    one_kernel = 19 * 8 * 32
    assert cost["symmetrical"]["head"] - cost["concat"]["head"] == 2 * one_kernel
    projections, classifier = 19 * 2 * (64 + 12) * 4, 8 * 3
    assert cost["full"]["head"] == projections + 8 * one_kernel + classifier
    assert cost["full"]["correlation"] == 19 * math.prod([4 * 8, 4 * 8, 16])
