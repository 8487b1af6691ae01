import numpy as np

from drm_tf.data.windows import WINDOW_STEPS, Neighbours, pooling_matrix


def test_bins_are_sharp_at_the_moment_and_wide_far_from_it():
    pooled = pooling_matrix(WINDOW_STEPS) @ np.arange(-28, 29)
    np.testing.assert_allclose(pooled[9:], [0, 1, 2, 3, 4.5, 6.5, 9, 12.5, 17.5, 24.5], atol=1e-5)
    np.testing.assert_allclose(pooled, -pooled[::-1], atol=1e-5)


def test_a_short_window_repeats_its_ends():
    steps = np.random.default_rng(0).normal(size=19)
    expected = pooling_matrix(WINDOW_STEPS) @ np.pad(steps, 19, "edge")
    np.testing.assert_allclose(pooling_matrix(19) @ steps, expected, atol=1e-6)


def test_neighbours_stop_at_the_ends_of_a_run():
    found = Neighbours.among([[3, 0, 2], [1]], count=4)
    assert found.rows.tolist() == [[3, 3, 0, 2, 2], [1] * 5, [3, 0, 2, 2, 2], [3, 3, 3, 0, 2]]
    assert found.bounds.tolist() == [[18, 71], [36, 53], [0, 53], [36, 89]]
