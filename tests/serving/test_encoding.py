import resource
from contextlib import contextmanager

import numpy as np
import pytest

from drm_tf.serving.encoding import write_video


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
