from dataclasses import replace

import numpy as np
import pytest
from scipy import special
from sklearn.linear_model import Ridge

from drm_tf.config import load_settings
from drm_tf.models.mixed_head import MixedHead
from drm_tf.models.solved_encoder import PATH_SIZE
from drm_tf.training import head_fit, ridge
from drm_tf.training.head_fit import TrainingClips, fit_head, plan_head

STEPS, CLASSES = 5, 6
SIZES = {
    "global_appearance": 16,
    "global_motion": 2,
    "local_appearance": 16,
    "local_motion": PATH_SIZE + 4,
}


@pytest.fixture(scope="module")
def head():
    head = MixedHead(load_settings("modern", bindings=["head.units = 4"]).head, SIZES, CLASSES)
    head.build()
    return head


def draw(labels, signal=1.0, seed=0, groups=5):
    """Noise, with the class in one channel of the global appearance."""
    random, labels = np.random.default_rng(seed), np.array(labels)
    features = {
        name: random.normal(size=(len(labels), STEPS, size)).astype("float32")
        for name, size in SIZES.items()
    }
    features["global_appearance"][np.arange(len(labels)), :, labels] += signal
    return TrainingClips(features, labels, np.arange(len(labels)) % groups)


def reading(clips):
    """The same clips, with their arrays behind functions."""

    def reader(arrays):
        return arrays and (lambda rows: {name: each[rows] for name, each in arrays.items()})

    return replace(clips, features=reader(clips.features), mirrored=reader(clips.mirrored))


def fit(head, clips, member_logits=None):
    if member_logits is None:
        member_logits = np.zeros((len(clips.labels), CLASSES))
    plan = plan_head(head, reading(clips))
    return plan, fit_head(head, reading(clips), plan, member_logits)


def accuracy(head, clips):
    return np.mean(np.argmax(head(clips.features), axis=1) == clips.labels)


def balanced(per_class, classes=CLASSES):
    return np.repeat(range(classes), per_class)


def test_both_solvers_give_scikit_learns_held_out_scores():
    random = np.random.default_rng(0)
    rows, targets = random.normal(size=(30, 4)), random.normal(size=(30, 2))
    weights, parts = random.uniform(0.5, 2, 30), np.arange(30) % 3
    design = np.c_[rows, np.ones(30)]

    def reference(kept):
        model = Ridge(ridge.PENALTY, fit_intercept=False)
        return model.fit(design[kept], targets[kept], weights[kept]).coef_.T

    expected = [design[n] @ reference(parts != parts[n]) for n in range(30)]
    system = ridge.RidgeSystem(4, 2, 3)
    for part in range(3):
        system.add(*(each[parts == part] for each in (rows, targets, weights)), part)
    np.testing.assert_allclose(system.solve(), reference(parts >= 0))
    np.testing.assert_allclose(system.solve(without=1), reference(parts != 1))
    by_kernel = ridge.held_out_scores(rows @ rows.T, targets, weights, parts)
    np.testing.assert_allclose(by_kernel, expected)


def test_parts_keep_groups_whole_unless_a_class_could_not_be_tested():
    labels = np.r_[np.tile([0, 1], 12), 2, 2, 2]
    groups = [*np.repeat(list("abcdef"), 4), "a", "a", "a"]
    parts = ridge.split_parts(labels, groups, 3)
    assert np.ptp(parts[:24].reshape(6, 4), axis=1).max() == 0
    assert np.bincount(parts[:24]).tolist() == [8, 8, 8]
    assert sorted(parts[24:]) == [0, 1, 2]


def test_two_groups_are_dealt_by_clip():
    parts = ridge.split_parts(balanced(6, classes=2), np.arange(12) % 2, 3)
    assert np.sort(parts.reshape(2, 6)).tolist() == [[0, 0, 1, 1, 2, 2]] * 2


def test_the_informative_block_wins_and_probabilities_are_calibrated(head):
    plan, _ = fit(head, draw(balanced(30)))
    others = [weight for name, weight in plan.block_weights.items() if name != "global_look"]
    assert plan.block_weights["global_look"] > max(*others, 20 * np.median(others))
    test = draw(balanced(200), seed=1)
    confidence = special.softmax(head(test.features), axis=1).max(axis=1).mean()
    assert 0.55 < accuracy(head, test) == pytest.approx(confidence, abs=0.06)


def test_a_cue_that_only_names_the_group_earns_no_confidence(head):
    clips = draw(balanced(20, classes=2), signal=0)
    groups = np.arange(40) // 4
    for name in ("global_appearance", "local_appearance"):
        clips.features[name][np.arange(40), :, groups] += 10
    by_clip, by_group = (fit(head, replace(clips, groups=each))[1] for each in (range(40), groups))
    assert special.softmax(by_clip.held_out_logits, axis=1).max(axis=1).mean() > 0.9
    assert special.softmax(by_group.held_out_logits, axis=1).max(axis=1).mean() < 0.6


def test_members_count_by_their_held_out_evidence(head):
    clips = draw(balanced(20), signal=0.5)
    noise = np.random.default_rng(1).normal(size=(120, CLASSES))
    assert fit(head, clips, noise)[1].member_scale < 0.15
    found = fit(head, clips, noise + 2 * np.eye(CLASSES)[clips.labels])[1]
    assert found.member_scale == pytest.approx(2, abs=0.5)
    assert float(head.member_weight) == pytest.approx(found.member_scale)


def test_three_clips_a_class_suffice_and_an_absent_class_is_never_given(head):
    fit(head, draw([0, 0, 0, 2, 2, 2, 5, 5, 5], signal=5, groups=1))
    test = draw(np.repeat([0, 2, 5], 20), signal=5, seed=1)
    assert accuracy(head, test) > 0.9
    assert special.softmax(head(test.features), axis=1)[:, [1, 3, 4]].max() == 0


def test_single_clips_and_constant_features_give_finite_doubt(head):
    clips = draw([0, 1], signal=5)
    clips.features["global_motion"][:] = 0
    fit(head, replace(clips, mirrored=clips.features))
    assert accuracy(head, clips) == 1
    assert special.softmax(head(clips.features), axis=1).max() < 0.6


def test_class_weights_raise_a_rare_class(head):
    clips, rare = draw([0] * 100 + [1] * 10, signal=0.6), draw([1] * 200, signal=0.6, seed=1)
    fit(head, clips)
    before = accuracy(head, rare)
    fit(head, replace(clips, class_weights=np.array([1, 10, 0, 0, 0, 0])))
    assert accuracy(head, rare) > before + 0.3


def test_mirrors_are_used_when_they_help_unless_they_swap_two_classes(head):
    labels = balanced(8)
    clips, mirrored = draw(labels), draw(labels, seed=1).features
    assert plan_head(head, reading(replace(clips, mirrored=mirrored))).mirror
    # Classes 0 and 1 become `links` and `rechts`.
    mirrored["global_appearance"][..., :2] = mirrored["global_appearance"][..., 1::-1].copy()
    assert not plan_head(head, reading(replace(clips, mirrored=mirrored))).mirror


def test_a_gain_on_many_clips_does_not_pay_for_mixing_a_rare_pair(head):
    labels = np.r_[0, 0, 0, 1, 1, 1, balanced(10, classes=4) + 2]
    clips, mirrored = draw(labels), draw(labels, seed=1).features
    side = np.select([labels == 0, labels == 1], [3.0, -3.0])[:, None]
    clips.features["global_motion"][..., 0] += side
    mirrored["global_motion"][..., 0] -= side
    assert not plan_head(head, reading(replace(clips, mirrored=mirrored))).mirror


def test_many_clips_are_fitted_through_a_sample_without_loss(head, monkeypatch):
    clips, test = draw(balanced(60), signal=1.5), draw(balanced(100), signal=1.5, seed=1)
    fit(head, clips)
    exact = accuracy(head, test)
    for name, value in {"SEARCH_CLIPS": 60, "BASIS_ROWS": 150, "CHUNK_CLIPS": 50}.items():
        monkeypatch.setattr(head_fit, name, value)
    fit(head, clips)
    assert accuracy(head, test) > exact - 0.04 > 0.8
