import numpy as np
import pytest
from scipy import stats

from drm_tf.evaluation.random_answers import Sample, pool_weights


def test_with_equal_weights_the_interval_is_wilsons():
    labels, guesses = np.array(list("aaaaaabbcc")), np.array(list("aaaaabbcca"))
    sample = Sample(labels, guesses, np.full(10, 3.0))
    found, expected = sample.accuracy(), stats.binomtest(7, 10).proportion_ci(method="wilson")
    assert (found.value, found.low, found.high) == pytest.approx((0.7, *expected))
    assert sample.commonest_share() == pytest.approx(0.6)
    assert {name: each.value for name, each in sample.recalls("abc").items()} == {"a": 5 / 6}


def test_a_video_that_came_late_counts_for_its_whole_length():
    early = {"short": [(0, 10)]}
    late = early | {"long": [(0, 90)]}
    moments = [("short", 5.0)] * 11 + [("long", 50.0)] * 9
    weights = pool_weights(moments, [early] * 10 + [late] * 10)
    assert (weights[:11].sum(), weights[11:].sum()) == pytest.approx((10, 90))
    right = np.arange(20) < 11
    found = Sample(right, np.ones(20, bool), weights).accuracy()
    assert found.value == pytest.approx(0.1) and found.high > 0.35


def test_a_share_is_corrected_for_a_model_that_overcalls_its_class():
    random, rows = np.random.default_rng(0), []
    for _ in range(100):
        is_it = random.random(100) < 0.2
        is_guessed = random.random(100) < np.where(is_it, 0.9, 0.15)
        sample = Sample(is_it.astype(str), is_guessed.astype(str), np.ones(100))
        found, plain = sample.corrected_share("True", 0.3), sample.share_by_answers("True")
        widths = found.high - found.low, plain.high - plain.low
        rows.append((found.value, found.low < 0.2 < found.high, *widths))
    value, covered, width, plain_width = np.mean(rows, axis=0)
    assert value == pytest.approx(0.2, abs=0.01) and covered >= 0.9 and width < 0.85 * plain_width
