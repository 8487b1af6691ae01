import resource
from contextlib import contextmanager

import av
import numpy as np
import pytest

from drm_tf.data.video import read_frames, write_video


@contextmanager
def room_for(size):
    """Makes writes fail beyond this many bytes of a file, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("suffix", [".mp4", ".webm"])
def test_a_video_that_does_not_fit_is_not_published(tmp_path, suffix):
    noise = np.random.default_rng(0).integers(256, size=(5, 96, 96, 3), dtype=np.uint8)
    with pytest.raises(OSError, match="Could not write"), room_for(4000):
        write_video(tmp_path / f"seen{suffix}", noise, 10)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(("suffix", "codec"), [(".mp4", "h264"), (".webm", "vp9")])
def test_a_video_is_written_as_browsers_play_it(tmp_path, suffix, codec):
    frames = np.broadcast_to(np.uint8([200, 60, 20]), (6, 32, 64, 3))
    write_video(tmp_path / f"seen{suffix}", frames, 1 / 0.24)
    with av.open(tmp_path / f"seen{suffix}") as container:
        decoder = container.streams.video[0].codec_context
        assert (decoder.name, decoder.pix_fmt) == (codec, "yuv420p")
    found = list(read_frames(tmp_path / f"seen{suffix}"))
    np.testing.assert_allclose([frame.seconds for frame in found], np.arange(6) * 0.24)
    np.testing.assert_allclose([frame.image for frame in found], frames, atol=5)
