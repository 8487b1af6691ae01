import numpy as np
import pytest

from drm_tf.layers import Correlation, MotionLayer
from drm_tf.layers.correlation import matching_costs, normalize_features
from drm_tf.layers.motion import fit_affine
from drm_tf.layers.warping import pixel_grid, source_points
from tests.tiny import randomize

RANDOM = np.random.default_rng(0)
CAMERA = np.array([[0.1, -0.3, 0.5], [0.3, 0.1, -0.2]], "float32")


def votes_for(camera):
    x, y = np.meshgrid((np.arange(16) - 7.5) / 8, (np.arange(8) - 3.5) / 8)
    return (np.stack([x, y, np.ones_like(x)], axis=-1) @ camera.T)[None].astype("float32")


def test_costs_are_even_in_a_still_scene_and_lowest_at_a_shift():
    scene = normalize_features(RANDOM.normal(size=(1, 6, 9, 16)).astype("float32"))
    still = matching_costs(Correlation(2)([scene, scene])).numpy()
    np.testing.assert_allclose(still, still[..., ::-1], atol=1e-5)
    moved = matching_costs(Correlation(2)([scene[:, 1:, :-1], scene[:, :-1, 1:]])).numpy()
    assert (moved[:, 1:-1, 1:-1].argmax(-1) == (1 + 2) * 5 + (-1 + 2)).all()


def test_the_fit_finds_the_camera_from_one_side_of_the_frame():
    votes, weights = votes_for(CAMERA), np.ones((1, 8, 16, 1), "float32")
    votes[:, :, :6], weights[:, :, :6] = 3.0, 1e-6
    np.testing.assert_allclose(fit_affine(votes, weights)[0], CAMERA, atol=0.01)


def test_the_fit_outvotes_a_person_whom_the_mask_missed():
    votes = votes_for(CAMERA)
    votes[:, 2:, 6:10] += 1
    found = fit_affine(votes, np.ones((1, 8, 16, 1), "float32"))
    np.testing.assert_allclose(found[0], CAMERA, atol=0.03)


@pytest.mark.parametrize("mask", [0.0, 1.0])
def test_d_takes_back_what_t_adds_to_the_decoded_motion(mask):
    inputs = [RANDOM.random((1, 4, 8, 9), "float32"), np.full((1, 1, 2, 1), mask, "float32")]
    layer = MotionLayer(8, stride=8, fit_camera=True)
    found = layer(inputs)
    np.testing.assert_array_equal(found["transform"], np.eye(2, 3)[None])
    np.testing.assert_array_equal(found["field"], np.zeros((1, 32, 64, 2)))
    layer.to_transform.bias.assign([0.5, -0.25, 0])
    layer.to_field.bias.assign([1, 0])
    found = layer(inputs)
    np.testing.assert_allclose(found["transform"][0], [[1, 0, 4], [0, 1, -2]], atol=1e-4)
    moved = source_points(found["transform"], found["field"]) - pixel_grid(32, 64)
    np.testing.assert_allclose(moved, np.broadcast_to([8, 0], moved.shape), atol=1e-3)


def test_the_person_has_little_say_in_t():
    layer = MotionLayer(8, stride=8, fit_camera=True)
    correlation, mask = RANDOM.random((1, 8, 16, 9), "float32"), np.zeros((1, 8, 16, 1), "float32")
    layer([correlation, mask])
    randomize(layer, scale=0.2)
    other = correlation.copy()
    other[:, :, 5:11] = RANDOM.random((1, 8, 6, 9))

    def change():
        first, second = (layer([each, mask])["transform"] for each in (correlation, other))
        return np.abs(first - second).max()

    unmasked = change()
    mask[:, :, 4:12] = 1
    assert change() < unmasked / 10
