import pytest
from scipy import stats

from drm_tf.evaluation import statistics
from tests.results import fold_result


def test_accuracy_is_the_mean_of_the_folds_not_of_the_clips():
    folds = [fold_result([0, 0, 0, 1], [0, 0, 0, 2]), fold_result([1, 2], [1, 1], fold="2")]
    score = statistics.accuracy(folds)
    assert (score.mean, score.majority, score.mean_class) == (0.625, 0.375, 0.5)
    assert score.spread == pytest.approx(0.25 / 2**0.5)
    assert statistics.accuracy_on([1, 2], folds) == pytest.approx(1 / 3)


def test_more_seeds_do_not_narrow_the_interval():
    result = fold_result([0] * 10, [0] * 8 + [1] * 2)
    for seeds in (1, 3):
        assert statistics.accuracy([result] * seeds).interval == pytest.approx((0.490, 0.943), 1e-3)


@pytest.mark.parametrize("seeds", [1, 3])
def test_the_paired_test_is_mcnemars_however_often_a_clip_is_tested(seeds):
    better = fold_result([0] * 20, [0] * 19 + [1])
    worse = fold_result([0] * 20, [1] * 7 + [0] * 13)
    difference, p_value = statistics.paired_comparison([(worse, better)] * seeds)
    assert difference == pytest.approx(-0.3)
    assert p_value == pytest.approx(stats.binomtest(1, 8).pvalue)
    assert statistics.paired_comparison([(better, better)]) == (0, 1)
