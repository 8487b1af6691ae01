import numpy as np

from drm_tf.layers.maps import masked_mean, position_means

RANDOM = np.random.default_rng(0)
FEATURES = RANDOM.normal(size=(2, 4, 8, 3)).astype("float32")
MASK = RANDOM.random((2, 4, 8, 1), "float32")


def test_the_masked_mean_follows_equation_2():
    expected = (FEATURES * MASK).sum((1, 2)) / MASK.sum((1, 2))
    np.testing.assert_allclose(masked_mean(FEATURES, MASK), expected, atol=1e-6)


def test_an_empty_mask_gives_zeros():
    np.testing.assert_array_equal(masked_mean(FEATURES, 0 * MASK), np.zeros((2, 3)))


def test_position_means_see_the_roll_that_a_plain_mean_cancels():
    x, y = np.meshgrid(np.linspace(-1, 1, 3), np.linspace(-1, 1, 3))
    roll = np.stack([-y, x], axis=-1)[None].astype("float32")
    pooled = position_means(roll, np.ones((1, 3, 3, 1), "float32"))
    np.testing.assert_allclose(pooled, [[0, 0, 0, 2 / 3, -2 / 3, 0]], atol=1e-6)
