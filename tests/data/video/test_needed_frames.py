"""Leaving frames undecoded changes neither the moments' pictures nor the loss that is told."""

import zlib

import pytest

from drm_tf.data.video import VideoError, frames_every, open_recording, reading
from drm_tf.data.video.moments import needed_frames_every
from tests.stand_ins import take, write_video


def outcome(read, path, step, threads=0):
    try:
        video = open_recording(path, threads)
        frames = [(each.seconds, zlib.crc32(each.image.tobytes())) for each in read(video, step)]
        return frames, video.gaps
    except VideoError as error:
        return error.cause


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("step", [0.02, 1 / 7.5])
def test_only_frames_that_nothing_needs_are_left_out(step, threads, tmp_path, monkeypatch):
    def counting(*given):
        pictures.extend(found := decode(*given))
        return found

    settings = {"codec": "libx264", "bf": 3, "b_strategy": 0}
    path = write_video(tmp_path / "a.mp4", take(0, 90), 30, **settings)
    expected, decode, pictures = outcome(frames_every, path, step), reading._decode, []
    monkeypatch.setattr(reading, "_decode", counting)
    assert outcome(needed_frames_every, path, step, threads) == expected
    assert len(pictures) == 90 if step < 1 / 30 else len(pictures) < 75


@pytest.mark.parametrize("name", ["small_hole.mp4", "late_picture.mp4", "slowing.mp4", "hole.avi"])
def test_odd_and_damaged_files_give_the_same(name, real_data):
    path = real_data / "faults" / name
    assert outcome(needed_frames_every, path, 0.2) == outcome(frames_every, path, 0.2)
