from dataclasses import replace
from itertools import groupby, pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drm_tf.data.recordings import LabelledSpan, Recording, labels_at
from drm_tf.evaluation import paths
from drm_tf.evaluation.decoding import Track
from drm_tf.evaluation.decoding_fit import HeldOutTrack, choose_decoding, matches, usual_segments
from drm_tf.evaluation.familiarity import Familiarity
from drm_tf.evaluation.timelines import score_timelines
from drm_tf.runs.results import Decoding

CLASSES = ("idle", "wave")
STEPS = ("idle", "take", "pour", "put")


def routine(random, count, steps=STEPS[1:3], noise=0.0):
    """The steps in their order, about two seconds each, and what a doubtful head says of them."""
    ends = np.cumsum(random.uniform(1.7, 2.3, count))
    spans = tuple(
        LabelledSpan(start, end, steps[n % len(steps)])
        for n, (start, end) in enumerate(pairwise([0, *ends]))
    )
    labels = labels_at(spans, np.arange(int(5 * ends[-1])) / 5, STEPS, "idle")
    doubt = noise * random.normal(size=(len(labels) // 3 + 1, 4)).repeat(3, axis=0)[: len(labels)]
    odds = np.exp(np.eye(4)[labels] + doubt)
    said = Track(STEPS, "idle", 0.0, 0.2, odds / odds.sum(axis=1, keepdims=True))
    return Recording("r", spans, 0, ends[-1]), said


def f1(truth, said, decoding):
    return score_timelines([(truth, said.decode(decoding))], STEPS, "idle").f1_at_50


def track(waving, step=1.0):
    return Track(CLASSES, "idle", 0.0, step, np.c_[1 - np.array(waving), waving])


@given(st.integers(0, 999), st.sampled_from([0.0, 0.2, 1.0]))
def test_the_path_is_the_best_of_all_paths(seed, cost):
    earnings = np.random.default_rng(seed).random((6, 3))

    def total(path):
        return earnings[range(6), path].sum() - cost * np.count_nonzero(np.diff(path))

    best = max(map(total, product(range(3), repeat=6)))
    found = paths.Costs.of([Decoding(0, cost)], 2).best_path(earnings[:, None], np.zeros(6))
    assert total(found[:, 0]) == pytest.approx(best, abs=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_the_path_by_segments_is_the_best_of_all_paths(seed, monkeypatch):
    monkeypatch.setattr(paths, "MAX_AGE", 3)
    random, moments = np.random.default_rng(seed), 5
    earnings, edges = 2 * random.random((moments, 3)), random.normal(size=moments) / 4
    segments = usual_segments([routine(random, 4)[0]], STEPS[1:3], step=3.0)
    costs = paths.Costs.of([Decoding(0, 0.1, 1, 0.5, 1.0, segments)], 2)

    def total(states):
        runs = [(state, len([*run])) for state, run in groupby(states)]
        earned = earnings[range(moments), costs.labels[[*states[1:]]]].sum()
        earned += edges[np.diff(states) != 0].sum()
        earned -= sum(costs.changes[0, b, a] for (a, _), (b, _) in pairwise(runs))
        for n, (state, length) in enumerate(runs):
            # The first may have begun earlier, and the last may go on.
            possible = costs.lengths[0, state, min(length, 3) - 1 :]
            earned -= possible.min() if n in (0, len(runs) - 1) else possible[0]
        return earned

    _before, *best = max(product(range(4), repeat=1 + moments), key=total)
    found = costs.best_path(earnings[:, None].astype("f"), edges)[:, 0]
    assert found.tolist() == costs.labels[best].tolist()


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
    found = held_out.decode(choose_decoding([HeldOutTrack(truth, held_out)]))
    assert score_timelines([(truth, found)], CLASSES, "idle").f1_at_50 == 1


def test_usual_lengths_and_order_find_what_plain_smoothing_misses():
    random = np.random.default_rng(0)
    training, held_out, test = (routine(random, 90, STEPS[1:], noise=1.0) for _ in range(3))
    segments = usual_segments([training[0]], STEPS, 0.2)
    assert np.exp(segments.lengths[1][0]) == pytest.approx(10, abs=0.5)
    assert segments.successors[1][2] > 0.9
    plain = choose_decoding([HeldOutTrack(*held_out)])
    by_segments = choose_decoding([HeldOutTrack(*held_out, segments)], segments)
    assert f1(*test, by_segments) > f1(*test, plain) + 0.15


def test_clear_evidence_overrules_the_usual_length_and_order():
    segments = usual_segments([routine(np.random.default_rng(0), 90, STEPS[1:])[0]], STEPS, 0.2)
    labels = np.repeat([2, 1, 0, 1], [10, 3 * paths.MAX_AGE, 500, 10])
    said = Track(STEPS, "idle", 0.0, 1.0, np.eye(4)[labels])
    spans = said.decode(Decoding(0, 1.0, usual_weight=1.0, segments=segments))
    assert [(span.label, span.start, span.end) for span in spans] == [
        ("pour", 0, 9.5),
        ("take", 9.5, 297.5),
        ("take", 797.5, 807),
    ]


def test_the_evidence_of_an_edge_places_a_change_that_the_classes_leave_open():
    said = track([0] * 4 + [0.5] * 6 + [1] * 4)
    for moment in (5, 8):
        edged = replace(said, edges=1.0 * (np.arange(14) == moment))
        [span] = edged.decode(Decoding(0, 1.0, edge_weight=0.5))
        assert span.start == moment - 0.5


def test_confidence_is_the_share_of_new_spans_that_match():
    random = np.random.default_rng(1)
    held_out, (truth, said) = (routine(random, 400, STEPS[1:], noise=0.5) for _ in range(2))
    decoding = choose_decoding([HeldOutTrack(*held_out)])
    spans, raw = said.decode(decoding), said.decode(replace(decoding, calibration=None))
    share = np.mean([matches(span, truth) for span in spans])
    assert np.mean([span.confidence for span in spans]) == pytest.approx(share, abs=0.05)
    assert np.mean([span.confidence for span in raw]) < share - 0.2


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
