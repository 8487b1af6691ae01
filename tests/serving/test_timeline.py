from dataclasses import replace

import numpy as np
import pytest

from drm_tf.data.recordings import LabelledSpan
from drm_tf.data.sampling import Sampling
from drm_tf.data.video import LossWarning, moments, open_recording
from drm_tf.data.video.folders import FrameArray
from drm_tf.errors import UserError
from drm_tf.serving.grid import TimeGrid
from drm_tf.serving.outputs import timeline_files
from drm_tf.serving.outputs.plot import plot
from tests.serving.stand_in import OF_RECORDINGS, RATE, color_frames, two_classes, write_colors
from tests.stand_ins import write_video


def assert_finds_the_colors(timeline, tolerance):
    assert [span.label for span in timeline.spans] == ["red", "blue"]
    times = [(span.start, span.end) for span in timeline.spans]
    np.testing.assert_allclose(times, [(4, 8), (12, 15)], atol=tolerance)


def test_spans_lie_where_the_actions_are(recognizer, recording):
    timeline = recognizer.timeline(recording, threshold=0.5)
    assert (timeline.window, timeline.step, timeline.seconds) == pytest.approx((2, 0.1, 17.9))
    assert timeline.warning is None
    assert_finds_the_colors(timeline, tolerance=0.051)


@pytest.mark.parametrize("window", [1, 3.3])
def test_the_window_need_not_suit_the_frame_rate(recognizer, recording, window):
    timeline = recognizer.timeline(recording, window, threshold=0.5)
    assert timeline.step == window / 20
    assert_finds_the_colors(timeline, tolerance=0.25)


@pytest.mark.parametrize("steps", [3, 1000])
def test_chunks_leave_no_trace(either_recognizer, recording, monkeypatch, steps):
    usual = either_recognizer.timeline(recording).probabilities
    monkeypatch.setattr(moments, "CHUNK_STEPS", steps)
    np.testing.assert_allclose(either_recognizer.timeline(recording).probabilities, usual, 1e-5)


def test_an_array_gets_a_timeline_at_its_own_rate(either_recognizer):
    frames = color_frames(("idle", 4), ("red", 4), ("idle", 4), ("blue", 3), ("idle", 3))
    assert_finds_the_colors(either_recognizer.timeline(frames, None, 0.5, rate=RATE), 0.051)


def test_a_video_shorter_than_a_step_is_refused(recognizer):
    two_frames = FrameArray(color_frames(("red", 0.2)), rate=30)
    with pytest.raises(UserError, match="shorter than one step"):
        TimeGrid.fit(two_frames, 2, replace(recognizer.card, **OF_RECORDINGS))


def test_a_short_clip_is_one_window(recognizer, tmp_path):
    timeline = recognizer.timeline(write_colors(tmp_path / "short.mp4", ("red", 0.7)))
    assert len(timeline.probabilities) == 20
    assert timeline.spans == [LabelledSpan(0, 0.6, "red", 1)]


@pytest.mark.parametrize(("max_step", "step"), [(None, 0.4), (2, 0.2), (5, 0.4)])
def test_the_step_keeps_to_the_cap_of_training(recognizer, recording, max_step, step):
    card = replace(recognizer.card, sampling=Sampling(max_step=max_step))
    fitted = TimeGrid.fit(open_recording(recording), 8, card)
    assert (fitted.window, fitted.step) == pytest.approx((8, step))


@pytest.mark.parametrize(
    "setting", [{"window": 0}, {"window": float("nan")}, {"window": 0.01}, {"threshold": 60}]
)
def test_impossible_settings_are_refused(recognizer, recording, setting):
    with pytest.raises(UserError, match=next(iter(setting))):
        recognizer.timeline(recording, **setting)


def test_background_doubt_and_blips_stay_unlabelled():
    timeline = two_classes([0.9, 0.7, 0.45, 0.45, 0.65, 0.1, 0.1, 0.7, 0.7, 1])
    assert timeline.spans == [LabelledSpan(0, 1.5, "wave", 0.8), LabelledSpan(6.5, 9, "wave", 0.8)]


def test_without_a_background_class_every_class_is_labelled_with_a_warning():
    timeline = replace(two_classes([0.1, 0.1, 0.9, 0.9]), background=None)
    assert [span.label for span in timeline.spans] == ["idle", "wave"]
    assert "no background class" in timeline_files.summarize(timeline)["warning"]
    assert "no background class" in plot(timeline, "").get_supxlabel()


def test_a_hole_is_reported_and_left_unlabelled(recognizer, tmp_path):
    frames = color_frames(("red", 12))
    frames[:, 0] = np.random.default_rng(0).integers(256, size=frames[:, 0].shape)
    path = write_video(tmp_path / "holed.avi", frames)
    data = bytearray(path.read_bytes())
    data[len(data) * 2 // 5 : len(data) * 3 // 5] = bytes(len(data) * 3 // 5 - len(data) * 2 // 5)
    path.write_bytes(data)
    with pytest.warns(LossWarning, match="lost"):
        timeline = recognizer.timeline(path)
    [gap] = timeline_files.summarize(timeline)["gaps"]
    assert gap["lost_frames"] > 20
    times = [(span.start, span.end) for span in timeline.spans]
    np.testing.assert_allclose(times, [(0, gap["start"]), (gap["end"], 11.9)], atol=0.151)


def test_spans_keep_their_times_when_the_picture_starts_late(recognizer, tmp_path):
    frames = color_frames(("red", 4), ("idle", 4))
    path = write_video(tmp_path / "late.mp4", frames, times=range(30, 110), sound=11)
    [span] = recognizer.timeline(path, threshold=0.5).spans
    assert (span.start, span.end) == pytest.approx((3, 7), abs=0.16)
