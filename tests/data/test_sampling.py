import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from drm_tf.data.sampling import Sampling
from drm_tf.data.storage import to_stored_size

LENGTHS, COUNTS = st.integers(2, 200_000), st.integers(1, 8)


def test_samplings_are_shifts_of_one_even_grid():
    assert Sampling(1).indices(20).tolist() == [list(range(20))]
    assert Sampling(4).indices(80).tolist() == [list(range(shift, 80, 4)) for shift in range(4)]
    assert Sampling(4).evaluated == (2,)


def test_a_short_clip_repeats_its_nearest_frames():
    assert Sampling(1).indices(4).tolist() == [[0] * 5 + [1] * 5 + [2] * 5 + [3] * 5]


@given(LENGTHS, COUNTS)
def test_samplings_stay_in_order_and_span_the_clip_evenly(length, count):
    indices = Sampling(count).indices(length)
    assert indices.shape == (count, 20)
    assert indices.min() >= 0 and indices.max() < length
    assert np.diff(indices).min() >= 0
    assert np.abs(np.diff(indices) - length / 20).max() <= 1


@given(LENGTHS, COUNTS, st.integers(1, 9))
def test_a_capped_step_gives_windows_that_are_all_evaluated(length, count, max_step):
    sampling = Sampling(count, max_step)
    indices = sampling.indices(length)
    assert indices.min() >= 0 and indices.max() < length
    assert np.diff(indices).max() <= max_step
    assert sampling.evaluated == tuple(range(count))
    if count > 1 and length > 20 * max_step:
        assert (indices[0, 0], indices[-1, -1]) == (0, length - 1)


def test_an_axis_that_shrinks_is_averaged_even_when_the_other_grows():
    stripes = np.zeros((480, 100, 3), np.uint8)
    stripes[::3] = 240
    assert np.array_equal(to_stored_size(stripes), np.full((160, 320, 3), 80))
