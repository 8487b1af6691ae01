import csv
import os
import subprocess
import sys
import tracemalloc

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from drm_tf.data.sampling import Sampling
from drm_tf.data.video import Span, read_frames, reading
from drm_tf.data.video.frames import MAX_SIDE
from drm_tf.errors import UserError
from tests.stand_ins import (
    clip_frames,
    frame_number,
    sampled,
    stored_clip,
    write_frames,
    write_video,
)


@pytest.fixture
def recording(tmp_path):
    """Ten seconds, of 100 frames."""
    return write_video(tmp_path / "clip.avi", clip_frames(0, 100))


@pytest.fixture
def readings(monkeypatch):
    paths = []
    frames = reading.VideoFile.frames
    monkeypatch.setattr(reading.VideoFile, "frames", lambda v: paths.append(v.path) or frames(v))
    return paths


def numbers(sample):
    return [frame_number(picture.image) for picture in sample.pictures]


def test_frames_come_in_rgb_with_their_times(recording):
    seconds, images = zip(*((f.seconds, f.image) for f in read_frames(recording)), strict=True)
    np.testing.assert_array_equal(images, clip_frames(0, 100))
    np.testing.assert_allclose(seconds, np.arange(100) / 10)


def test_a_frame_keeps_its_picture_after_later_ones_are_read(recording):
    assert [frame_number(f.image) for f in list(read_frames(recording))] == list(range(100))


def test_reading_needs_no_tensorflow(recording):
    script = "import sys; from drm_tf.data.video import read_frames as r; list(r(sys.argv[1]))"
    check = "; assert 'tensorflow' not in sys.modules"
    subprocess.run([sys.executable, "-c", script + check, recording], check=True)


def test_a_folder_is_read_in_natural_order_without_its_strays(tmp_path):
    write_frames(tmp_path, clip_frames(0, 12), "{}.png")
    for stray in (".DS_Store", "._1.png", "Thumbs.db"):
        (tmp_path / stray).write_bytes(b"stray")
    np.testing.assert_array_equal([f.image for f in read_frames(tmp_path)], clip_frames(0, 12))


def test_grey_portrait_frames_become_rgb(tmp_path):
    for number in range(2):
        cv2.imwrite(str(tmp_path / f"{number}.png"), np.full((40, 20), 90, np.uint8))
    assert np.array_equal(stored_clip(tmp_path, Sampling()), np.full((1, 20, 160, 320, 3), 90))


@pytest.mark.parametrize(
    ("sampling", "expected"),
    [(Sampling(), [range(3, 100, 5)]), (Sampling(2, 2), [range(0, 39, 2), range(61, 100, 2)])],
)
def test_a_clip_gives_the_evaluated_samplings(recording, sampling, expected):
    found = [list(map(frame_number, frames)) for frames in stored_clip(recording, sampling)]
    assert found == [list(window) for window in expected]


def test_many_cuts_take_one_reading(recording, readings):
    late, early, listed = Span(7.1, 9.1), Span(0.3, 2.3), Span(1.5, 3.5)
    found = [numbers(sample) for sample in sampled(recording, late, early, listed)]
    assert found == [list(range(first, first + 20)) for first in (71, 3, 15)]
    assert len(readings) == 1


@pytest.mark.parametrize("times", [np.empty(0), np.arange(200) / 10, np.arange(100) / 25])
def test_a_wrong_container_costs_a_second_reading_and_changes_nothing(
    recording, readings, monkeypatch, times
):
    monkeypatch.setattr(Span, "edges_in", lambda span, recording: np.append(times, 20))
    whole, cut = sampled(recording, Span(), Span(2, 4))
    assert (whole.length, whole.seconds, numbers(whole)) == (100, 10, list(range(2, 100, 5)))
    assert numbers(cut) == list(range(20, 40))
    assert len(readings) == 2


def test_a_span_in_frames_stops_at_its_end_or_the_recordings(recording, readings):
    inner, outer = sampled(recording, Span(5, 25, in_frames=True), Span(80, 102, in_frames=True))
    assert (numbers(inner), numbers(outer)) == (list(range(5, 25)), list(range(80, 100)))
    assert len(readings) == 1


def test_bad_times_fail_only_their_own_cut(recording):
    spans = Span(8, 10.3), Span(8, 12), Span(11, 12), Span(1.01, 1.02)
    rounded_up, overrunning, beyond, empty = sampled(recording, *spans)
    assert numbers(rounded_up) == list(range(80, 100))
    assert overrunning.cause == beyond.cause == "Its times lie outside the recording, of 10.0 s."
    assert "fewer than two frames" in empty.cause


def test_the_digest_follows_the_pictures_alone(recording, tmp_path):
    folder = write_frames(tmp_path / "frames", clip_frames(0, 100)[20:60])
    cut, other = sampled(recording, Span(2, 6), Span(2.1, 6.1))
    assert cut.digest == sampled(folder, Span(), count=3)[0].digest != other.digest


def test_a_long_recording_takes_no_more_memory(tmp_path):
    peaks = []
    for length in (100, 3000):
        path = write_video(tmp_path / f"{length}.mp4", clip_frames(0, length))
        tracemalloc.start()
        stored_clip(path, Sampling())
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.05 * peaks[0]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.unlink(), "no such file"),
        (lambda path: path.write_bytes(b""), "is empty"),
        (lambda path: path.write_text("not a video"), "can't be read"),
        (lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]), "stated 10"),
        (lambda path: write_video(path, clip_frames(0, 1)), "two or more"),
        (lambda path: write_video(path, np.zeros((2, 8, MAX_SIDE + 8, 3), "u1")), "limit"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(recording, spoil, cause):
    spoil(recording)
    with pytest.raises(UserError, match=f"clip.avi: .*{cause}"):
        stored_clip(recording, Sampling())


def test_a_name_in_another_encoding_is_refused(recording):
    renamed = recording.rename(recording.with_name(os.fsdecode(b"caf\xe9.avi")))
    with pytest.raises(UserError, match="not UTF-8"):
        stored_clip(renamed, Sampling())


def test_a_picture_that_was_cut_short_is_named(tmp_path):
    picture = write_frames(tmp_path, clip_frames(0, 3), "{}.jpg") / "2.jpg"
    picture.write_bytes(picture.read_bytes()[:-100])
    with pytest.raises(UserError, match=r"2\.jpg can't be decoded"):
        stored_clip(tmp_path, Sampling())


@pytest.mark.filterwarnings("ignore:.*weird_aspect.*lost")
def test_real_videos_give_their_true_frame_counts_in_rising_time(real_data):
    with (real_data / "videos.csv").open() as table:
        for row in csv.DictReader(table):
            seconds = [frame.seconds for frame in read_frames(real_data / "videos" / row["file"])]
            assert len(seconds) == int(row["frames"]), row["file"]
            assert seconds[0] == 0 and np.diff(seconds).min() > 0, row["file"]


def test_a_real_variable_rate_video_takes_one_reading(real_data, readings):
    sampled(real_data / "videos/torchcodec__var_fps_video.mp4", Span(), Span(3.2, 8.9))
    assert len(readings) == 1


@pytest.mark.parametrize("clockwise", [0, 90, 180])
def test_real_rotated_videos_are_turned_upright(real_data, clockwise):
    path = real_data / f"videos/decord__video_{clockwise}.mov"
    as_stored = cv2.VideoCapture(str(path))
    as_stored.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0)
    upright = np.rot90(as_stored.read()[1][..., ::-1], -clockwise // 90)
    np.testing.assert_array_equal(next(frame.image for frame in read_frames(path)), upright)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarters", range(4))
def test_every_display_matrix_is_followed(tmp_path, quarters, mirrored):
    frames = clip_frames(0, 2)
    stored = next(read_frames(write_video(tmp_path / "plain.mp4", frames))).image
    turned = write_video(tmp_path / "turned.mp4", frames, rotation=(90 * quarters, mirrored))
    expected = np.rot90(stored, quarters)[:, :: -1 if mirrored else 1]
    np.testing.assert_array_equal(next(read_frames(turned)).image, expected)


@pytest.mark.parametrize("transfer", ["arib-std-b67", "smpte2084"])
def test_hdr_keeps_its_mid_tones_and_its_highlights_apart(tmp_path, transfer):
    # In both, an 18% grey card is at 38% of the signal.
    levels = np.rint(255 * np.array([0, 0.38, 0.6, 0.7, 0.8, 0.9])).astype(np.uint8)
    frames = np.tile(levels.repeat(16)[None, None, :, None], (2, 16, 1, 3))
    path = tmp_path / "hdr.mp4"
    tags = {"x264-params": f"transfer={transfer}:colorprim=bt2020", "qp": 0}
    write_video(path, frames, codec="libx264", pixels="yuv420p10le", **tags)
    shown = next(read_frames(path)).image[8, 8::16, 1].astype(int)
    assert shown[0] == 0 and 95 < shown[1] < 115
    assert np.diff(shown).min() > 3 and shown[-1] < 255


@pytest.mark.parametrize("side", [MAX_SIDE + 1, 20_000])
def test_an_oversize_picture_is_refused_before_it_is_decoded(tmp_path, monkeypatch, side):
    for number in range(2):
        Image.new("1", (side, side // 2)).save(tmp_path / f"{number}.png")
    monkeypatch.delattr(cv2, "imdecode")
    with pytest.raises(UserError, match=r"0\.png is .*limit is 10,000"):
        stored_clip(tmp_path, Sampling())


def painted(path, size, matrix):
    """A lossless video of one YUV colour, which is (200, 40, 60) by BT.709."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 10, {"qp": "0", "colorspace": matrix})
        stream.width, stream.height, stream.pix_fmt = *size, "yuv444p"
        planes = np.broadcast_to(np.uint8([81, 121, 197])[:, None, None], (3, *size[::-1]))
        for _ in range(2):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes.copy(), "yuv444p")))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("size", "matrix", "colour"),
    [
        ((1280, 720), "unknown", (200, 40, 60)),
        ((1280, 544), "unknown", (200, 40, 60)),
        ((720, 1280), "unknown", (200, 40, 60)),
        ((720, 576), "unknown", (185, 22, 61)),
        ((1280, 720), "smpte170m", (185, 22, 61)),
        ((64, 32), "bt709", (200, 40, 60)),
    ],
)
def test_colours_follow_the_tag_or_else_the_size(tmp_path, size, matrix, colour):
    image = next(read_frames(painted(tmp_path / "a.mp4", size, matrix))).image
    np.testing.assert_allclose(image[9, 9], colour, atol=2)


@pytest.mark.parametrize(("matrix", "name"), [("ycgco", "YCgCo"), ("bt2020c", "BT.2020 with")])
def test_a_colour_matrix_that_cannot_be_converted_is_named(tmp_path, matrix, name):
    path = painted(tmp_path / "a.mp4", (64, 32), matrix)
    assert f"matrix is {name}" in sampled(path, Span())[0].cause
    with pytest.raises(UserError, match=rf"a\.mp4: .*{name}.*Re-encode"):
        stored_clip(path, Sampling())


def test_real_colour_tags(real_data):
    image = next(read_frames(real_data / "faults/untagged_hd.mp4")).image
    np.testing.assert_allclose(image[9, 9], (200, 40, 60), atol=3)
    assert "YCgCo" in sampled(real_data / "faults/ycgco.mp4", Span())[0].cause
