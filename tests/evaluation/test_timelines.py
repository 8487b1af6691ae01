import time

import numpy as np
import pytest
from pytest import approx
from sklearn.metrics import cohen_kappa_score

from drm_tf.data.recordings import LabelledSpan, Recording, labels_at
from drm_tf.evaluation.timelines import score_timelines

CLASSES = ("hug", "idle", "wave")


def spans(*rows):
    return tuple(LabelledSpan(*row) for row in rows)


def score(true, predicted, start=0, end=60):
    pair = Recording("a", spans(*true), start, end), spans(*predicted)
    return score_timelines([pair], CLASSES, "idle")


def test_a_span_holds_its_start_and_not_its_end():
    labelled = spans((2, 3, "hug"), (0.9, 4, "wave"))
    times = [[4, 3 * 0.3, 0], [2, 3, 2.5]]
    assert labels_at(labelled, times, CLASSES, "idle").tolist() == [[1, 2, 1], [0, 2, 0]]


def test_a_worked_example():
    true = [(0, 10, "hug"), (20, 30, "wave"), (40, 50, "wave")]
    predicted = [(1, 10, "hug"), (27, 30, "wave"), (48, 50, "wave"), (55, 58, "hug")]
    found = score(true, predicted)
    assert found.frame_accuracy == approx(41 / 60)
    assert found.background_accuracy == approx(0.5)
    assert (found.f1_at_10, found.f1_at_25, found.f1_at_50) == approx((6 / 7, 4 / 7, 2 / 7))
    assert (found.onset_error, found.false_spans_per_minute) == approx((7, 1))
    hug, wave = found.by_class["hug"], found.by_class["wave"]
    assert (hug.frame_accuracy, hug.f1_at_50, hug.onset_error) == approx((0.9, 2 / 3, 1))
    assert (wave.frame_accuracy, wave.f1_at_25, wave.false_spans_per_minute) == (0.25, 0.5, 0)
    assert (hug.precision, hug.recall, wave.precision, wave.recall) == approx((0.75, 0.9, 1, 0.25))
    assert wave.labelled_as == {"hug": 0, "idle": 15, "wave": 5}
    times = np.arange(60) + 0.5
    frames = [labels_at(spans(*each), times, CLASSES, "idle") for each in (true, predicted)]
    assert found.kappa == approx(cohen_kappa_score(*frames))
    assert hug.kappa == approx(cohen_kappa_score(*(each == 0 for each in frames)))
    assert "Frame accuracy: 68.3% (labelling nothing: 50.0%)" in str(found)


def test_a_span_is_matched_once():
    halves, whole = [(0, 5, "hug"), (5, 10, "hug")], [(0, 10, "hug")]
    assert score(whole, halves).f1_at_50 == score(halves, whole).f1_at_50 == approx(2 / 3)


def test_only_the_labelled_part_counts():
    found = score([(10, 12, "hug")], [(0, 12, "hug"), (12, 20, "idle"), (20, 30, "wave")], 10, 20)
    assert (found.frame_accuracy, found.kappa, found.f1_at_50) == approx((1, 1, 1))
    assert (found.seconds, found.false_spans_per_minute) == (10, 0)
    assert found.by_class["wave"].f1_at_50 is None


def test_labelling_nothing():
    found = score([(0, 15, "hug")], [])
    assert (found.frame_accuracy, found.kappa, found.f1_at_10) == approx((0.75, 0, 0))
    assert found.onset_error is None


def test_recordings_are_pooled_and_never_matched_with_each_other():
    hug = spans((0, 10, "hug"))
    pairs = [(Recording("a", hug, 0, 10), ()), (Recording("b", (), 0, 50), hug)]
    found = score_timelines(pairs, ["hug"], "idle")
    assert (found.frame_accuracy, found.f1_at_10) == approx((40 / 60, 0))


def test_stretches_of_one_recording_count_as_one():
    parts = [Recording("a", (), 0, 10), Recording("a", (), 20, 30), Recording("b", (), 0, 10)]
    assert score_timelines([(part, ()) for part in parts], CLASSES, "idle").recordings == 2


def test_nothing_to_score():
    with pytest.raises(ValueError, match="no labelled time"):
        score_timelines([], CLASSES, "idle")


def test_ten_hours_are_quick():
    true = [(4 * n, 4 * n + 2, "hug") for n in range(9000)]
    began = time.process_time()
    found = score(true, [(start + 0.5, end, label) for start, end, label in true], end=36_000)
    assert time.process_time() - began < 3
    assert (found.frame_accuracy, found.f1_at_50, found.onset_error) == approx((0.875, 1, 0.5))
