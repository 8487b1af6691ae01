import csv
import io
from dataclasses import replace

import numpy as np
import pytest

from drm_tf.data.sampling import Sampling
from drm_tf.data.video import LossWarning
from drm_tf.errors import UserError
from drm_tf.serving import grid, timeline_files
from drm_tf.serving.grid import TimeGrid
from drm_tf.serving.sliding import running_probabilities
from drm_tf.serving.timeline import LabelledSpan, Timeline
from tests.serving.stand_in import color_frames, write_colors
from tests.stand_ins import write_video


def two_classes(probabilities, label="wave"):
    """A timeline with one moment a second, from the probabilities of the class that isn't idle."""
    rows = np.array([(1 - value, value) for value in probabilities])
    return Timeline(("idle", label), "idle", window=8, step=1, probabilities=rows, threshold=0.6)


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


def test_chunks_share_one_frame_and_leave_no_trace(recognizer, recording, monkeypatch):
    moments = recognizer.grid(recording)
    assert [len(chunk) for chunk in moments.chunks("")] == [32] * 5 + [25]
    chunked = running_probabilities(recognizer.model, moments)
    monkeypatch.setattr(grid, "CHUNK_FRAMES", 1000)
    np.testing.assert_allclose(chunked, running_probabilities(recognizer.model, moments), atol=1e-6)


def test_a_short_clip_is_one_window(recognizer, tmp_path):
    timeline = recognizer.timeline(write_colors(tmp_path / "short.mp4", ("red", 0.7)))
    assert len(timeline.probabilities) == 20
    assert timeline.spans == [LabelledSpan(0, 0.6, "red", 1)]


@pytest.mark.parametrize(("max_step", "step"), [(None, 0.4), (2, 0.2), (5, 0.4)])
def test_the_step_keeps_to_the_cap_of_training(recording, max_step, step):
    fitted = TimeGrid.fit(recording, 8, Sampling(max_step=max_step))
    assert (fitted.window, fitted.step) == pytest.approx((8, step))


@pytest.mark.parametrize(
    "setting", [{"window": 0}, {"window": float("nan")}, {"window": 0.01}, {"threshold": 60}]
)
def test_impossible_settings_are_refused(recognizer, recording, setting):
    with pytest.raises(UserError, match=next(iter(setting))):
        recognizer.timeline(recording, **setting)


def test_background_doubt_and_blips_stay_unlabelled():
    timeline = two_classes([0.9, 0.7, 0.55, 0.55, 0.9, 0.1, 0.1, 0.7, 0.7, 1])
    assert timeline.spans == [LabelledSpan(0, 1.5, "wave", 0.8), LabelledSpan(6.5, 9, "wave", 0.8)]


def test_without_a_background_class_every_class_is_labelled_with_a_warning():
    timeline = replace(two_classes([0.1, 0.1, 0.9, 0.9]), background=None)
    assert [span.label for span in timeline.spans] == ["idle", "wave"]
    assert "no background class" in timeline_files.summarize(timeline)["warning"]
    assert "no background class" in timeline_files.plot(timeline, "").get_supxlabel()


def test_class_names_stay_text_in_every_file(tmp_path):
    label = "=1, <b>\n\n--> $\\привет$"
    timeline = two_classes([0, 0.9, 0.9, 0], label)
    stem = timeline_files.write_timeline(timeline, tmp_path / "$\\a$.mp4", tmp_path)
    table = stem.with_suffix(".csv").read_bytes().decode("utf-8-sig")
    assert list(csv.reader(io.StringIO(table)))[1] == ["0.5", "2.5", f"'{label}", "0.9"]
    assert stem.with_suffix(".vtt").read_text(encoding="utf-8") == (
        "WEBVTT\n\n00:00:00.500 --> 00:00:02.500\n=1, &lt;b&gt; --&gt; $\\привет$ (90%)\n"
    )
    assert stem.with_suffix(".png").read_bytes().startswith(b"\x89PNG")


def test_the_clock_carries_when_it_rounds():
    assert timeline_files.clock(3599.9996) == "01:00:00.000"
    assert timeline_files.clock(3723.45) == "01:02:03.450"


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
