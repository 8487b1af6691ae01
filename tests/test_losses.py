import numpy as np
import pytest
from scipy.special import expit, log_softmax

from drm_tf import losses
from drm_tf.layers.warping import pixel_grid

RANDOM = np.random.default_rng(0)
PREVIOUS, CURRENT = RANDOM.uniform(-1, 1, (2, 2, 8, 16, 3)).astype("float32")
GRID = np.stack([pixel_grid(8, 16)] * 2)


def shrunk(images, factor):
    batch, height, width, _ = images.shape
    return images.reshape(batch, height // factor, factor, width // factor, factor, -1).mean((2, 4))


def test_segmentation_follows_equation_1():
    reference = (CURRENT[..., :1] > 0).astype("float32")
    logits = {k: RANDOM.normal(size=(2, 8 // k, 16 // k, 1)).astype("float32") for k in (4, 2, 1)}
    expected = 0
    for factor, values in logits.items():
        mask, target = expit(values), shrunk(reference, factor)
        expected -= (target * np.log(mask) + (1 - target) * np.log(1 - mask)).mean((1, 2, 3))
    np.testing.assert_allclose(losses.segmentation_loss(logits.values(), reference), expected, 1e-5)


def test_segmentation_is_finite_when_sure_and_wrong():
    logits = np.full((1, 2, 2, 1), 500, "float32")
    assert losses.segmentation_loss([logits], 0 * logits).numpy() == pytest.approx([500])


@pytest.mark.parametrize("scales", [(1,), (1, 2, 4)])
@pytest.mark.parametrize("in_frame_only", [False, True])
def test_reconstruction_follows_equation_5(scales, in_frame_only):
    expected = 0
    for scale in scales:
        previous, current = shrunk(PREVIOUS, scale), shrunk(CURRENT, scale)
        columns = np.arange(16 // scale) + 4 // scale
        error = np.abs(current - previous[:, :, np.minimum(columns, 16 // scale - 1)])
        expected += error[:, :, (columns < 16 // scale) | (not in_frame_only)].mean((1, 2, 3))
    # Half of the shift is the camera's, and half is local.
    motion = np.float32([[[1, 0, 2], [0, 1, 0]]] * 2), 0 * GRID + np.float32([2, 0])
    found = losses.reconstruction_loss(PREVIOUS, CURRENT, *motion, scales, in_frame_only)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_smoothness_is_first_order_l1_in_half_frames():
    field = RANDOM.normal(size=(2, 8, 16, 2)).astype("float32")
    expected = sum(np.abs(np.diff(field / [8, 4], axis=axis)).mean((1, 2, 3)) for axis in (1, 2))
    np.testing.assert_allclose(losses.smoothness_loss(field), expected, rtol=1e-5)


def test_classification_follows_equation_16():
    logits, labels = RANDOM.normal(size=(3, 4)).astype("float32"), np.array([2, 0, 3])
    expected = -log_softmax(logits, axis=-1)[range(3), labels]
    np.testing.assert_allclose(losses.classification_loss(logits, labels), expected, rtol=1e-5)
