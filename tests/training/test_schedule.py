from dataclasses import replace

import pytest

from drm_tf.runs.results import Score, StageResult, Validation
from drm_tf.settings import ScheduleSettings
from drm_tf.training import checkpoint
from drm_tf.training.keys import stage_keys
from drm_tf.training.stages import verdict
from tests.tiny import tiny_settings

PLATEAU = ScheduleSettings(
    plateau_patience=2, plateau_factor=0.5, stop_patience=4, cosine_decay=False
)


def history(*values):
    return [Validation(n, Score(v, 0.5, v > 0.5, (v,)), 0.0, {}) for n, v in enumerate(values)]


def test_the_rate_falls_at_each_plateau_and_stays_down():
    scores = history(1, 2, 2, 1, 3, 1, 1, 1, 1)
    factors = [checkpoint.rate_factor(scores[:n], 0.5, PLATEAU) for n in range(1, 10)]
    assert factors == [1, 1, 1, 0.5, 0.5, 0.5, 0.25, 0.25, 0.125]
    assert [checkpoint.should_stop(scores[:n], PLATEAU) for n in (8, 9)] == [False, True]


def test_an_untrained_head_is_never_the_best():
    lucky, *trained = history(0.6, 0.4, 0.3)
    points = (replace(lucky, is_untrained=True), *trained)
    assert checkpoint.staleness(points) == [0, 0, 1]
    assert StageResult("interaction", "", "accuracy", points, 0).best.step == 1


def test_cosine_decay_halves_the_rate_halfway():
    assert checkpoint.rate_factor([], 0.5, ScheduleSettings(2, 0.5, 4, True)) == pytest.approx(0.5)


def test_validation_comes_before_the_first_step_and_after_the_last():
    assert checkpoint.validation_steps(10, 3) == [0, 3, 7, 10]
    assert checkpoint.validation_steps(1, 20) == [0, 1]


@pytest.mark.parametrize(("best", "loud"), [(0.5, True), (0.6, False)])
def test_a_stage_no_better_than_doing_nothing_says_so(best, loud):
    result = StageResult("interaction", "", "accuracy", tuple(history(0.1, best, 0.2)), 0)
    assert ("NO BETTER than the majority class" in verdict("fold-1", result)) == loud


@pytest.mark.parametrize(
    ("binding", "shared"),
    [
        ("finetune_stage.epochs = 9", 3),
        ("segmentation.weight = 3", 3),
        ("classification.weight = 3", 3),
        ("reconstruction.weight = 3", 1),
        ("segmentation.weight = 0", 0),
        ("head.coupled = False", 2),
        ("classification.balance_classes = True", 2),
        ("motion.pool_with_position = False", 1),
        ("smoothness.weight = 0.5", 1),
        ("segmentation.include_coarse = False", 0),
        ("augmentation.hue = 0.0", 0),
    ],
)
def test_stages_are_shared_up_to_the_first_that_reads_a_changed_setting(binding, shared):
    old, new = stage_keys(tiny_settings(), "origin"), stage_keys(tiny_settings(binding), "origin")
    assert [old[name] == new[name] for name in old] == [True] * shared + [False] * (4 - shared)
