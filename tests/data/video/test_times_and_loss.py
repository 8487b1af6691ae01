"""Files as cameras, browsers, editors and failed copies leave them."""

import av
import cv2
import numpy as np
import pytest

from drm_tf.data.sampling import Sampling
from drm_tf.data.video import LossWarning, Span, VideoError, open_recording, read_frames
from tests.stand_ins import sampled, write_video

RATE, LENGTH, BITS = 25, 150, 12
FORMATS = {
    "h264.mp4": {"codec": "libx264", "layout": {"movflags": "faststart"}},
    "h264.mkv": {"codec": "libx264"},
    "h264.avi": {"codec": "libx264"},
    "h264.flv": {"codec": "libx264"},
    "h264.ts": {"codec": "libx264"},
    "vp8.webm": {"codec": "libvpx", "b": 300_000},
    "mpeg4.avi": {"codec": "mpeg4", "bf": 2},
    "mpeg2.mpg": {"codec": "mpeg2video"},
    "wmv2.wmv": {"codec": "wmv2"},
}
STATE_NO_LENGTH = ("h264.ts", "mpeg2.mpg")


def striped(length=LENGTH):
    """Twelve bars give each frame's number in binary, above a scene that slides past."""
    coarse = np.random.default_rng(0).integers(0, 256, (8, 60, 3), dtype=np.uint8)
    scene = cv2.resize(coarse, (96 + length, 64), interpolation=cv2.INTER_CUBIC)
    frames = np.stack([scene[:, number : number + 96] for number in range(length)])
    bits = np.arange(length)[:, None] >> np.arange(BITS) & 1
    frames[:, :32] = 255 * bits.repeat(8, axis=1)[:, None, :, None]
    return frames


def stripes_number(image):
    bars = np.array_split(image[4:12], BITS, axis=1)
    return sum(int(bar.mean() > 127) << bit for bit, bar in enumerate(bars))


def grey_number(image):
    return round(image.mean() * 219 / 255)


def write(folder, name, length=LENGTH, **settings):
    return write_video(folder / name, striped(length), RATE, g=25, **FORMATS[name], **settings)


def cut(path, start, end, read_number=stripes_number):
    """The numbers of a span's first and last frames, and its length."""
    [sample] = sampled(path, Span(start, end), count=8)
    first, *_, last = (read_number(picture.image) for picture in sample.pictures)
    return first, last, sample.length


def spoil(path, share, size, filler=bytes):
    data = bytearray(path.read_bytes())
    with av.open(path) as container:
        places = [packet.pos for packet in container.demux(video=0) if packet.pos]
    start = places[0] + int(share * (places[-1] - places[0])) if places else int(share * len(data))
    data[start : start + size] = filler(size)
    path.write_bytes(data)


def copy_packets(source, target, first=0, shift=0.0, restamp=lambda number, packet: None):
    """A lossless copy from packet `first`, with its times `shift` seconds earlier."""
    with av.open(source) as old, av.open(target, "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for number, packet in enumerate(old.demux(video=0)):
            if packet.size and number >= first:
                ticks = round(shift / packet.time_base)
                packet.pts, packet.dts, packet.stream = (
                    packet.pts - ticks,
                    packet.dts - ticks,
                    stream,
                )
                restamp(number, packet)
                new.mux(packet)
    return target


@pytest.mark.parametrize("name", FORMATS)
def test_a_whole_file_gives_every_frame_on_time(tmp_path, name):
    recording = open_recording(write(tmp_path, name))
    found = [(f.number, stripes_number(f.image), f.seconds * RATE) for f in recording.frames()]
    np.testing.assert_allclose(found, np.arange(LENGTH)[:, None].repeat(3, 1), atol=1e-6)
    assert not recording.gaps


@pytest.mark.parametrize("name", ["h264.mp4", "h264.mkv", "h264.ts", "vp8.webm", "wmv2.wmv"])
def test_a_variable_rate_is_no_loss_and_is_sampled_evenly_in_time(tmp_path, name):
    times = [*range(100), *range(100, 250, 5)]
    [sample] = sampled(write(tmp_path, name, len(times), times=times), Span())
    moments = [times[stripes_number(picture.image)] / RATE for picture in sample.pictures]
    late = (np.arange(20) + 0.5) / 2 - moments
    assert not sample.gaps and sample.seconds == pytest.approx(10)
    assert late.min() >= 0 and late[:8].max() < 1 / RATE and late.max() < 5 / RATE


def test_rounded_times_and_one_dropped_frame_leave_the_samples_as_they_are():
    for edges in (np.round(np.arange(91) / 30, 2), np.delete(np.arange(92), 1) / 30):
        np.testing.assert_array_equal(Sampling().indices_at(edges), Sampling().indices(90))


@pytest.mark.parametrize("name", ["h264.mp4", "h264.mkv"])
def test_times_count_from_the_sound_if_it_starts_first(tmp_path, name):
    path = write(tmp_path, name, 50, times=range(25, 75), sound=6)
    assert cut(path, 1.99, 2.59) == (25, 39, 15)
    assert "which starts at 1.0 s" in sampled(path, Span(0, 0.9))[0].cause
    assert cut(path, 0, 1.99) == (0, 24, 25)
    assert sampled(path, Span())[0].length == 50


def test_a_repeated_stamp_moves_no_other_frame(tmp_path):
    def repeat(number, packet):
        if number == 10:
            packet.pts = packet.dts = packet.pts - 40

    path = copy_packets(write(tmp_path, "vp8.webm"), tmp_path / "browser.webm", restamp=repeat)
    assert cut(path, 3, 4) == (75, 99, 25)


def test_a_wild_stamp_moves_no_other_frame(tmp_path):
    def leap(number, packet):
        packet.pts += 20_000 * (number == 10)

    path = copy_packets(write(tmp_path, "vp8.webm"), tmp_path / "browser.webm", restamp=leap)
    assert cut(path, 3, 4) == (75, 99, 25)


@pytest.mark.parametrize("rate", [15, 30, 60])
def test_a_bare_stream_runs_at_the_rate_that_it_says(tmp_path, rate):
    path = write_video(tmp_path / "bare.h264", striped(), rate, codec="libx264")
    assert cut(path, 1, 2) == (rate, 2 * rate - 1, rate)
    spoil(path, 0.5, 1000)
    assert "bare stream" in sampled(path, Span())[0].cause


def test_a_lossless_cut_starts_after_its_hidden_lead_in(tmp_path):
    path = copy_packets(write(tmp_path, "h264.mp4", bf=0), tmp_path / "cut.mp4", 100, shift=4.8)
    assert cut(path, 0, np.inf) == (120, 149, 30)


def test_joined_camcorder_files_carry_on_in_time(tmp_path):
    path = write(tmp_path, "h264.ts")
    path.write_bytes(2 * path.read_bytes())
    assert cut(path, 8, 9) == (50, 74, 25)


@pytest.mark.parametrize("kept", [0.75, 0.85])
@pytest.mark.parametrize("name", [name for name in FORMATS if name not in STATE_NO_LENGTH])
def test_a_file_that_is_shorter_than_it_states_is_refused(tmp_path, name, kept):
    path = write(tmp_path, name)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(VideoError, match="of a stated"):
        next(read_frames(path))


@pytest.mark.parametrize("name", [*STATE_NO_LENGTH, "loop.gif"])
def test_a_file_that_states_no_length_is_seen_to_break_off(tmp_path, name):
    path = write_video(tmp_path / name, striped(), RATE, **FORMATS.get(name, {"codec": "gif"}))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4 + 99])
    with pytest.warns(LossWarning, match="breaks off"):
        list(read_frames(path))


@pytest.mark.parametrize("filler", [bytes, lambda size: np.random.default_rng(0).bytes(size)])
@pytest.mark.parametrize("name", FORMATS)
def test_a_hole_costs_its_own_clip_and_leaves_later_times_right(tmp_path, name, filler):
    path = write(tmp_path, name)
    spoil(path, 0.25, path.stat().st_size // 6, filler)
    assert "damaged, and lost" in sampled(path, Span())[0].cause
    assert cut(path, 0, 0.4) == (0, 9, 10)
    assert cut(path, 5, 6) == (125, 149, 25)


@pytest.mark.parametrize("offset", [-12, 100])
@pytest.mark.parametrize("name", [name for name in FORMATS if name not in STATE_NO_LENGTH])
def test_a_hole_at_the_start_is_not_taken_for_a_late_picture(tmp_path, name, offset):
    path = write(tmp_path, name)
    with av.open(path) as container:
        start = next(container.demux(video=0)).pos + offset
    data = path.read_bytes()
    path.write_bytes(data[:start] + bytes(2000) + data[start + 2000 :])
    [sample] = sampled(path, Span())
    assert isinstance(sample, VideoError) or sample.gaps


@pytest.mark.parametrize(
    ("name", "start", "end", "read_number", "expected"),
    [
        ("repeated_stamp.webm", 3, 4, grey_number, (60, 89, 30)),
        ("bare30.h264", 3, 4, grey_number, (90, 119, 30)),
        ("late_picture.mp4", 2, 3, grey_number, (15, 44, 30)),
        ("late_picture.mp4", 4.5, 5.5, grey_number, (90, 119, 30)),
        ("hole.avi", 6, 8, stripes_number, (150, 199, 50)),
    ],
)
def test_real_faults_give_the_right_cuts(real_data, name, start, end, read_number, expected):
    found = cut(real_data / "faults" / name, start, end, read_number)
    assert found == pytest.approx(expected, abs=1) and found[2] == expected[2]


def test_real_faults_are_accepted_reported_or_refused(real_data):
    def whole(name, span=Span()):  # noqa: B008
        return sampled(real_data / "faults" / name, span)[0]

    assert (whole("lossless_cut.mp4").length, whole("long_sound.mkv").length) == (45, 60)
    assert (whole("small_hole.mp4").length, len(whole("small_hole.mp4").gaps)) == (248, 1)
    assert "of a stated 10.00 s" in whole("cut_short.mp4").cause
    assert "damaged" in whole("large_hole.mkv", Span(2, 6)).cause
    assert sum(picture.number < 100 for picture in whole("slowing.mp4").pictures) == 8
    mirrored = whole("mirrored.mp4").pictures[0].image
    assert mirrored[2, -3].min() > 200 > mirrored[-3, -3].max()
    corners = whole("hlg_highlights.mp4").pictures[0].image[[2, 2, -3, -3], [2, -3, 2, -3], 1]
    assert np.diff(corners.astype(int)).min() > 3
