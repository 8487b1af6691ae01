import numpy as np
import tensorflow as tf
from scipy import ndimage

from drm_tf.layers import Warp
from drm_tf.layers.warping import rescale_transform
from drm_tf.losses import reconstruction_loss

RANDOM = np.random.default_rng(0)
IDENTITY = np.eye(2, 3, dtype="float32")[None]
STILL = np.zeros((1, 32, 48, 2), "float32")
SCENE = 10 * ndimage.gaussian_filter(RANDOM.normal(size=(1, 48, 64, 3)), (0, 3, 3, 0)).astype("f4")


def test_the_warp_follows_equations_4_and_6():
    previous = RANDOM.normal(size=(2, 7, 9, 3)).astype("float32")
    transform = (IDENTITY + RANDOM.normal(0, 0.2, (2, 2, 3))).astype("float32")
    flow = RANDOM.normal(0, 2, (2, 7, 9, 2)).astype("float32")
    expected = np.empty_like(previous)
    for n, y, x, channel in np.ndindex(previous.shape):
        source = transform[n] @ [x + flow[n, y, x, 0], y + flow[n, y, x, 1], 1]
        expected[n, y, x, channel] = ndimage.map_coordinates(
            previous[n, :, :, channel], source[::-1, None], order=1, mode="nearest"
        )[0]
    np.testing.assert_allclose(Warp()([previous, transform, flow]), expected, atol=1e-4)


def test_the_gradient_at_the_identity_is_the_images_slope():
    ramp = (2.0 * np.arange(48) + 3.0 * np.arange(32)[:, None]).astype("float32")[None, ..., None]
    flow = tf.Variable(STILL)
    with tf.GradientTape() as tape:
        warped = Warp()([ramp, IDENTITY, flow])
    np.testing.assert_allclose(tape.gradient(warped, flow), STILL + np.array([2, 3]), atol=1e-4)


def test_descending_the_reconstruction_loss_recovers_a_known_shift():
    previous, current = SCENE[:, 8:40, 8:56], SCENE[:, 6:38, 11:59]

    @tf.function
    def slope(shift):
        transform = tf.concat([IDENTITY[..., :2], shift[None, :, None]], axis=-1)
        loss = reconstruction_loss(previous, current, transform, STILL, (1, 2), True)
        return tf.gradients(loss, shift)[0]

    shift = tf.zeros(2)
    for step in range(80):
        shift -= 0.5 * 0.93**step * tf.sign(slope(shift))
    np.testing.assert_allclose(shift, [3, -2], atol=0.05)


def test_a_rescaled_transform_sends_the_same_points_to_the_same_places():
    transform = np.float32([[[1.1, 0.2, 3], [-0.1, 0.9, -2]]])
    point = np.array([5.0, 7.0])
    small = rescale_transform(transform, 0.25).numpy()[0] @ [*((point + 0.5) / 4 - 0.5), 1]
    np.testing.assert_allclose((small + 0.5) * 4 - 0.5, transform[0] @ [*point, 1], atol=1e-5)
