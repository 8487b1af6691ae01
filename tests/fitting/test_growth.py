import numpy as np
import pytest
from pytest import approx
from sklearn.linear_model import Ridge

from drm_tf.fitting import estimator, growth
from drm_tf.fitting.ridge import PENALTY
from drm_tf.runs.results import Growth
from drm_tf.settings import FEATURES
from tests.fitting.test_estimator import balanced, draw


def measured(examples):
    each = np.arange(len(examples.labels))
    effort = growth.Effort("clips", len(each), each, each)
    return estimator.fit_head(examples, FEATURES, labels_moments=False, effort=effort)


@pytest.mark.parametrize("size", [4, 60])
def test_a_share_is_solved_as_scikit_learn_would(size):
    random = np.random.default_rng(0)
    rows, targets = random.normal(size=(30, size)), random.normal(size=(30, 2))
    weights, parts = random.uniform(0.5, 2, 30), np.arange(30) % 5
    kept = parts != 3
    ridge = Ridge(PENALTY, fit_intercept=False)
    ridge.fit(np.c_[rows, np.ones(30)][kept], targets[kept], weights[kept])
    found = growth._without_each_part(rows, targets, weights, parts)
    np.testing.assert_allclose(found[3], ridge.coef_.T, atol=1e-4)


def test_a_faint_signal_is_still_rising_and_a_plain_one_has_levelled_off():
    examples = draw(balanced(20), signal=2)
    faint = measured(examples)
    assert faint.growth.amounts == approx((12, 24, 48, 96), rel=0.1)
    assert faint.growth.accuracies[-1] == approx(
        np.mean(faint.held_out_logits.argmax(axis=1) == examples.labels), abs=1e-4
    )
    assert sorted(faint.growth.accuracies) == list(faint.growth.accuracies)
    assert faint.growth.is_rising is True
    assert measured(draw(balanced(20), signal=30)).growth.is_rising is False


def test_labels_that_mean_nothing_score_as_chance_does_at_every_size():
    found = measured(draw(balanced(40), signal=0)).growth
    assert found.accuracies == approx([1 / 6] * 4, abs=0.07) and not found.is_rising


def test_a_gain_within_its_margin_is_not_called_either_way():
    unsure = Growth("minutes", (2, 4), (0.6, 0.65), margin=0.06)
    assert unsure.is_rising is None
    assert str(unsure).startswith(
        "From 2.0 to 4.0 minutes, held-out accuracy went from 60.0% to 65"
    )
    assert Growth("clips", (2, 4), (0.9, 0.99), margin=0.01).is_rising is False
    assert measured(draw(balanced(1))).growth is None
