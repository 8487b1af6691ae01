from dataclasses import replace

import numpy as np
import pytest
from scipy import special
from sklearn.linear_model import Ridge

from drm_tf.data.windows import WIDE_REACH
from drm_tf.features.extractor import Steps
from drm_tf.fitting import estimator, ridge
from drm_tf.fitting.examples import Examples, Windows, linked, split_parts
from drm_tf.models.modern import RidgeHead
from drm_tf.modern.descriptors import PATH_SIZE
from drm_tf.runs.heads import load_head, save_head
from drm_tf.settings import FEATURES

CLASSES = 6
SHAPES = dict(zip(FEATURES, [(2, 16), (5, 2), (2, 16), (5, PATH_SIZE + 4)], strict=True))


def draw(labels, signal=1.5, seed=0, groups=5):
    """Clips of noise, with the class in one channel of the global appearance."""
    random, labels = np.random.default_rng(seed), np.array(labels)
    clips = [Steps({name: random.normal(size=SHAPES[name]) for name in SHAPES}) for _ in labels]
    for clip, label in zip(clips, labels, strict=True):
        clip.arrays["global_appearance"][:, label] += signal
    each = np.arange(len(labels))
    windows = Windows(clips, np.array([(n, 2, 0, 4) for n in each]), reach=2)
    parts = split_parts(labels, each % groups, each)
    return Examples(windows, labels, np.ones(len(labels)), np.ones(CLASSES), parts)


def fit(examples):
    return estimator.fit_head(examples, FEATURES, labels_moments=False)


def accuracy(found, examples):
    return np.mean(examples.windows.label(found.head)[0].argmax(axis=1) == examples.labels)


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

    solutions = ridge.solve_by_part(rows, targets, weights, parts, 3)
    np.testing.assert_allclose(solutions[-1], reference(parts >= 0), atol=1e-5)
    np.testing.assert_allclose(solutions[1], reference(parts != 1), atol=1e-5)
    expected = [design[n] @ reference(parts != parts[n]) for n in range(30)]
    np.testing.assert_allclose(
        ridge.held_out_scores(rows @ rows.T, targets, weights, parts), expected
    )


def test_newtons_steps_find_the_loss_of_the_best_scale_from_useless_to_perfect_scores():
    random, labels = np.random.default_rng(0), balanced(20)
    noise, weights = random.normal(0, 0.1, (120, CLASSES)), random.uniform(0.5, 2, 120)
    scores = np.stack([noise + signal * np.eye(CLASSES)[labels] for signal in (-1, 0, 0.1, 0.4, 9)])
    for own, found in zip(scores, ridge.least_losses(scores, labels, weights), strict=True):
        [scale] = ridge.fit_scales([own], labels, weights)
        loss = -weights @ special.log_softmax(scale * own, axis=1)[np.arange(120), labels]
        prior = ridge.SCALE_PRIOR + ridge.SPREAD_PRIOR * own.var(axis=1).mean()
        assert found == pytest.approx(loss + prior * scale**2 / 2, abs=0.01)


def test_parts_keep_groups_whole_unless_a_class_could_not_be_tested():
    labels, groups = np.r_[np.tile([0, 1], 10), 2, 2, 2], np.r_[np.repeat(range(5), 4), 0, 0, 0]
    parts = split_parts(labels, groups, np.arange(23))
    assert np.ptp(parts[:20].reshape(5, 4), axis=1).max() == 0
    assert np.bincount(parts[:20]).tolist() == [4] * 5
    assert len(set(parts[20:])) == 3


@pytest.mark.parametrize("groups", [np.zeros(20, int), np.arange(20) // 10, np.arange(20) // 4])
def test_examples_that_share_frames_are_never_parted(groups):
    labels, bundles = np.r_[2, 2, 2, 0, np.tile([0, 1], 8)], np.arange(20) // 2
    parts = split_parts(labels, groups, bundles)
    assert (parts[::2] == parts[1::2]).all()
    assert parts[0] != parts[2]


def test_a_copy_links_two_subjects():
    groups = linked(["a", "b", "c", "d"], ["ann", "ann", "bob", "cy"], [("b", "c"), ("d", "gone")])
    assert groups[0] == groups[1] == groups[2] != groups[3]


def test_the_informative_block_wins_and_probabilities_are_calibrated():
    found = fit(draw(balanced(30)))
    others = [weight for name, weight in found.block_weights.items() if name != "global_look"]
    assert found.block_weights["global_look"] > max(*others, 20 * np.median(others))
    test = draw(balanced(200), seed=1)
    confidence = test.windows.label(found.head)[0].max(axis=1).mean()
    assert 0.55 < accuracy(found, test) == pytest.approx(confidence, abs=0.06)


def test_held_out_logits_are_those_of_the_head_that_lacked_the_part():
    examples = draw(balanced(10))
    found, held = fit(examples), examples.parts == 3
    expected = special.softmax(found.held_out_logits[held], axis=1)
    np.testing.assert_allclose(
        examples.windows[held].label(found.without[3])[0], expected, atol=1e-3
    )


def test_a_cue_that_only_names_the_group_earns_no_confidence():
    examples, each = draw(balanced(20, classes=2), signal=0), np.arange(40)
    for clip, group in zip(examples.windows.sources, each // 4, strict=True):
        for name in ("global_appearance", "local_appearance"):
            clip.arrays[name][:, group] += 10
    by_clip, by_group = (
        fit(replace(examples, parts=split_parts(examples.labels, groups, each))).held_out_logits
        for groups in (each, each // 4)
    )
    assert special.softmax(by_clip, axis=1).max(axis=1).mean() > 0.9
    assert special.softmax(by_group, axis=1).max(axis=1).mean() < 0.6


def test_three_clips_a_class_suffice_and_an_absent_class_is_never_given():
    found = fit(draw([0, 0, 0, 2, 2, 2, 5, 5, 5], signal=8, groups=1))
    test = draw(np.repeat([0, 2, 5], 20), signal=8, seed=1)
    assert accuracy(found, test) > 0.9
    assert test.windows.label(found.head)[0][:, [1, 3, 4]].max() == 0


def test_single_clips_and_constant_features_give_finite_doubt():
    examples = draw([0, 1], signal=5)
    for clip in examples.windows.sources:
        clip.arrays["global_motion"][:] = 0
    found = fit(examples)
    assert accuracy(found, examples) == 1
    assert examples.windows.label(found.head)[0].max() < 0.6


def test_class_weights_raise_a_rare_class():
    examples, rare = draw([0] * 100 + [1] * 10, signal=1), draw([1] * 200, signal=1, seed=1)
    class_weights = np.array([0.55, 5.5, 1, 1, 1, 1])
    weighted = replace(
        examples, weights=class_weights[examples.labels], class_weights=class_weights
    )
    assert accuracy(fit(weighted), rare) > accuracy(fit(examples), rare) + 0.15


def test_many_clips_are_fitted_through_a_sample_without_loss(monkeypatch):
    examples, test = draw(balanced(60), signal=2.4), draw(balanced(100), signal=2.4, seed=1)
    exact = accuracy(fit(examples), test)
    monkeypatch.setattr(estimator, "SAMPLE_SIZE", 60)
    monkeypatch.setattr(estimator, "BASIS_SIZE", 150)
    assert accuracy(fit(examples), test) > exact - 0.04 > 0.8


def test_the_sliding_head_knows_an_act_that_is_off_centre():
    def clips(seed, shift):
        """The class is whether a cue comes before another or after it."""
        random, labels = np.random.default_rng(seed), balanced(20, classes=2)
        motion = random.normal(0, 0.1, (40, 19, 2))
        motion[:, 8, 0] += 1
        motion[np.arange(40), 6 + 4 * labels, 1] += 1
        sources = [Steps({"global_motion": each}) for each in motion]
        windows = Windows(sources, np.array([(n, 9 + shift, 0, 18) for n in range(40)]), 9)
        return Examples(windows, labels, np.ones(40), np.ones(2), np.arange(40) % 5)

    found, test = estimator.fit_head(clips(0, 0), ["global_motion"], False), clips(1, 4)
    weights = {**found.head.weights, **estimator.fit_sliding(clips(0, 0), found)}
    head = replace(found.head, weights=weights)
    plain, sliding = (test.windows.label(each)[0] for each in (head, head.sliding))
    right = np.arange(40), test.labels
    assert sliding[right].mean() > 0.95 > 0.9 > plain[right].mean()


def draw_moments(seed):
    """The class is whether a cue at the moment agrees with one that came long before."""
    random, count = np.random.default_rng(seed), 200
    now, before = random.choice([-1, 1], (2, count))
    looks = random.normal(0, 0.2, (count, 51, 4))
    looks[:, 16:35, 0] += now[:, None]
    looks[:, :15, 1] += before[:, None]
    sources = [Steps({"global_appearance": each}) for each in looks]
    places = np.array([(n, WIDE_REACH, 0, 2 * WIDE_REACH) for n in range(count)])
    windows, labels = Windows(sources, places, WIDE_REACH), (now == before).astype(int)
    parts = np.arange(count) % 5
    return Examples(windows, labels, np.ones(count), np.ones(2), parts, np.zeros(count))


def test_moments_combine_a_cue_with_distant_context_stored_and_in_keras_too(monkeypatch, tmp_path):
    monkeypatch.setattr(estimator, "BASIS_SIZE", 120)
    found = estimator.fit_head(draw_moments(0), FEATURES[:1], True, np.eye(2, 4, dtype="float32"))
    test = draw_moments(1)
    assert accuracy(found, test) > 0.95
    found.head.weights["trust"][:] = 1
    save_head(tmp_path / "head", found.head)
    [windows] = test.windows[:8].chunks(found.head)
    for head in (load_head(tmp_path / "head"), RidgeHead.holding(found.head).fitted):
        np.testing.assert_allclose(head.logits(windows), found.head.logits(windows), atol=1e-3)
