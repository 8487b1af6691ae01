import copy
import itertools
import pickle

import numpy as np
import pytest

from drm_tf.errors import UserError
from tests.serving.stand_in import RATE, color_frames

FRAMES = color_frames(("idle", 4), ("red", 4), ("idle", 4), ("blue", 3), ("idle", 3))
RED, BLUE = color_frames(("red", 0.1), ("blue", 0.1))


def told(stream, frames, times):
    """Each event, with the time of the frame that brought it."""
    timed = zip(frames, times, strict=True)
    return [(event, time) for frame, time in timed for event in stream.push(frame, time).events]


def ended(stream, frames, times):
    events = [*(event for event, _ in told(stream, frames, times)), *stream.close()]
    starts, ends = events[::2], events[1::2]
    assert [(e.start, None, e.label) for e in ends] == [(e.start, e.end, e.label) for e in starts]
    return ends


def assert_spans(events, expected, tolerance):
    assert [event.label for event in events] == [label for label, *_ in expected]
    times = [(event.start, event.end) for event in events]
    np.testing.assert_allclose(times, [span[1:] for span in expected], atol=tolerance)


def test_a_long_delay_gives_the_timelines_spans(either_recognizer):
    random = np.random.default_rng(0)
    turns = [(random.choice(["red", "idle", "blue"]), random.uniform(0.3, 3)) for _ in range(20)]
    frames = color_frames(*turns)
    spans = either_recognizer.timeline(frames, rate=RATE).spans
    events = ended(either_recognizer.stream(delay=8), frames, np.arange(len(frames)) / RATE)
    assert len(spans) >= 5
    assert_spans(events, [(span.label, span.start, span.end) for span in spans], 0)
    assert [e.confidence for e in events] == pytest.approx([s.confidence for s in spans], abs=2e-3)


@pytest.mark.parametrize("delay", [0.1, 0.16, 0.26, 0.3, 0.55, 1, 2.5])
def test_the_delay_is_bounded(either_recognizer, delay):
    frames = color_frames(("red", 2), ("idle", 2.1), ("blue", 2), ("idle", 4))
    events = told(either_recognizer.stream(delay), frames, 100 + np.arange(len(frames)) / RATE)
    late = [time - (event.end or event.start) for event, time in events]
    assert len(late) == 4 and min(late) >= 0 and max(late) <= delay + 1e-6


def test_a_near_tie_does_not_flicker(recognizer, monkeypatch):
    leads = itertools.chain([0.01], itertools.cycle([-0.03, 0.03]))

    def wavering(windows):
        lead = next(leads)
        return np.tile([0.5 + lead, 0, 0.5 - lead], (len(windows), 1))

    monkeypatch.setattr(recognizer.model, "classify_features", wavering)
    stream = recognizer.stream(delay=0.1, threshold=0.3)
    assert len(ended(stream, [RED] * 40, np.arange(40) / RATE)) == 1


def test_an_uneven_rate_keeps_the_times(either_recognizer):
    times = np.cumsum(np.random.default_rng(0).choice([0, 0.01, 0.03, 0.2, 0.5], 160))
    times = times[times < 18]
    events = ended(either_recognizer.stream(threshold=0.5), FRAMES[(times * 10).astype(int)], times)
    assert_spans(events, [("red", 4, 8), ("blue", 12, 15)], 0.8)


def test_a_pause_ends_the_event_where_the_frames_stopped(either_recognizer):
    times = np.r_[0:30, 36000:36030] / RATE
    events = ended(either_recognizer.stream(), [RED] * 60, times)
    assert_spans(events, [("red", 0, 2.9), ("red", 3600, 3602.9)], 0)


def test_each_frame_is_analysed_once_and_a_gap_costs_nothing(recognizer, monkeypatch):
    counts, extract = [], recognizer.model.extract_next

    def counted(frames, state):
        counts.append(len(frames))
        return extract(frames, state)

    monkeypatch.setattr(recognizer.model, "extract_next", counted)
    times = np.r_[0:90, 135:225] / 30
    assert_spans(ended(recognizer.stream(), [RED] * 180, times), [("red", 0, 7.4)], 0)
    assert sum(counts) == 60


def test_frames_that_it_does_not_want_can_be_left_out(recognizer):
    stream, wanted = recognizer.stream(), []
    for number in range(12):
        if stream.wants(number / 30):
            wanted.append(number)
            update = stream.push(BLUE, number / 30)
    assert wanted == [0, 3, 6, 9]
    assert update.probabilities == pytest.approx({"red": 0, "idle": 0, "blue": 1}, abs=1e-3)


def test_memory_is_flat(either_recognizer):
    def size():
        labeller = copy.copy(stream._labeller)
        del labeller._model
        return len(pickle.dumps({**vars(stream), "_model": None, "_labeller": labeller}))

    stream, sizes = either_recognizer.stream(delay=4), []
    for start in range(0, 54, 18):
        told(stream, FRAMES, start + np.arange(len(FRAMES)) / RATE)
        sizes.append(size())
    assert sizes[-1] == pytest.approx(sizes[0], abs=16)


def test_a_clock_may_start_again_only_after_closing(recognizer):
    stream = recognizer.stream()
    told(stream, [RED] * 20, 5 + np.arange(20) / RATE)
    assert stream.wants(0)
    with pytest.raises(UserError, match="must not fall"):
        stream.push(RED, 0)
    assert_spans(stream.close(), [("red", 5, 6.9)], 0)
    assert_spans(ended(stream, [BLUE] * 20, np.arange(20) / RATE), [("blue", 0, 1.9)], 0)


@pytest.mark.parametrize(("frame", "seconds"), [(RED / 255, 0), (RED[0], 0), (RED, float("nan"))])
def test_a_wrong_frame_or_time_is_refused(recognizer, frame, seconds):
    with pytest.raises(UserError):
        recognizer.stream().push(frame, seconds)


@pytest.mark.parametrize(
    "setting", [{"delay": 0}, {"delay": 61}, {"delay": float("nan")}, {"window": 1e-6}, {"rate": 0}]
)
def test_impossible_settings_are_refused(recognizer, setting):
    with pytest.raises(UserError, match=next(iter(setting))):
        recognizer.stream(**setting)


def test_the_default_delay_suits_a_long_window(recognizer):
    assert (recognizer.stream().delay, recognizer.stream(window=40).delay) == (1, 2)
