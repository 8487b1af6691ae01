from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drm_tf.data.recordings import LabelledSpan, Recording, labels_at
from drm_tf.evaluation.decoding import Track, best_path, choose_decoding
from drm_tf.evaluation.familiarity import Familiarity
from drm_tf.evaluation.timelines import score_timelines
from drm_tf.runs.results import Decoding

CLASSES = ("idle", "wave")


def track(waving, step=1.0):
    return Track(CLASSES, "idle", 0.0, step, np.c_[1 - np.array(waving), waving])


@given(st.integers(0, 999), st.sampled_from([0.0, 0.2, 1.0]))
def test_the_path_is_the_best_of_all_paths(seed, cost):
    earnings = np.random.default_rng(seed).random((6, 3))

    def total(path):
        return earnings[range(6), path].sum() - cost * np.count_nonzero(np.diff(path))

    best = max(map(total, product(range(3), repeat=6)))
    assert total(best_path(earnings, cost)) == pytest.approx(best, abs=1e-5)


def test_a_blip_is_dropped_a_dip_is_bridged_and_a_sure_short_action_is_kept():
    waving = [0, 0, 0.7, 0, 0, 0.9, 0.9, 0.3, 0.9, 0.9, 0, 0, 0, 1, 1, 0, 0]
    assert track(waving).decode(Decoding(threshold=0, change_cost=0.5)) == [
        LabelledSpan(4.5, 9.5, "wave", 0.78),
        LabelledSpan(12.5, 14.5, "wave", 1.0),
    ]


def test_a_barred_moment_splits_a_span():
    spans = track([1] * 9).decode(Decoding(0, 0.5), barred=np.arange(9) == 4)
    assert [(span.start, span.end) for span in spans] == [(0, 3.5), (4.5, 8)]


def test_the_chosen_decoding_finds_a_rare_class_that_is_never_the_likeliest():
    spans = tuple(LabelledSpan(start, start + 3, "wave") for start in range(20, 600, 60))
    truth, times = Recording("r", spans, 0, 600), np.arange(3000) / 5
    noise = np.random.default_rng(0).uniform(0, 0.12, len(times))
    held_out = track(0.35 * labels_at(spans, times, CLASSES, "idle") + noise, step=0.2)
    found = held_out.decode(choose_decoding([(truth, held_out)]))
    assert score_timelines([(truth, found)], CLASSES, "idle").f1_at_50 == 1


def test_familiar_footage_looks_and_changes_like_the_training_clips(tmp_path):
    random = np.random.default_rng(0)
    scene, other = random.normal(size=(2, 64))

    def clips(look, count, change=0.2):
        return (
            look
            + 0.3 * random.normal(size=(count, 1, 64))
            + change * random.normal(size=(count, 19, 64))
        )

    Familiarity.fit(clips(scene, 60), list("abc") * 20).save(tmp_path)
    judge = Familiarity.load(tmp_path)
    assert judge.of(clips(scene, 200)).mean() > 0.95
    assert not judge.of(clips(other, 50)).any()
    assert not judge.of(clips(scene, 50, change=0.02)).any()
