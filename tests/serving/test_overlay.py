import numpy as np
import pytest
from PIL import Image

from drm_tf.data.video import read_frames
from drm_tf.errors import UserError
from drm_tf.serving import overlay, panels
from tests.serving.stand_in import write_colors


@pytest.fixture
def video(tmp_path):
    return write_colors(tmp_path / "clip.mp4", ("red", 4), ("blue", 4))


def test_each_panel_shows_what_the_model_saw(recognizer):
    black = np.zeros((2, 160, 320, 3), np.uint8)
    [seen] = recognizer.model.explain(black)
    picture = panels.compose(black[0], seen, "", ["", ""], np.array([0.25, 0.75]), 0)
    mask, camera = np.hsplit(picture[20:180], 2)
    local, bars = np.hsplit(picture[200:], 2)
    assert (mask[80, 80].tolist(), mask[80, 240].tolist()) == ([0, 140, 140], [0, 0, 0])
    # The model's 1.5 pixels down are 15 in the panel.
    assert np.flatnonzero(camera[:50, 20, 0] > 127).tolist() == list(range(20, 36))
    assert (local[80, 80].tolist(), local[80, 240].tolist()) == ([255, 0, 0], [255, 255, 255])
    lengths = (bars[[0, panels.BAR_HEIGHT]] == panels.BAR).all(axis=-1).sum(axis=1)
    assert lengths / 308 == pytest.approx([0.25, 0.75], abs=0.01)


@pytest.mark.parametrize("suffix", [".mp4", ".webm", ".GIF"])
def test_an_overlay_follows_the_video_in_real_time(recognizer, video, suffix):
    target = video.with_name(f"seen{suffix}")
    overlay.write_overlay(recognizer, video, target, window=4.8)
    # In the mask's panel, and at the far end of the first bar, which is red's.
    seen = [(frame.seconds, frame.image[[100, 207], [240, 600]]) for frame in read_frames(target)]
    seconds, pixels = map(np.array, zip(*seen, strict=True))
    np.testing.assert_allclose(seconds, np.arange(32) * 0.24, atol=0.01)
    assert pixels[:, 0].argmax(axis=1).tolist() == [0] * 16 + [2] * 16
    np.testing.assert_allclose(pixels[[0, -1], 1], [panels.BAR, panels.PAPER], atol=20)


def test_an_existing_file_is_left_alone(recognizer, video):
    before = video.read_bytes()
    with pytest.raises(UserError, match="left alone"):
        overlay.write_overlay(recognizer, video, video)
    assert video.read_bytes() == before


def test_an_unknown_format_is_refused(recognizer, video):
    with pytest.raises(UserError, match=r"\.mp4, \.webm or \.gif"):
        overlay.write_overlay(recognizer, video, video.with_suffix(".avi"))


def test_a_gif_has_a_limit(recognizer, video, monkeypatch):
    target = video.with_suffix(".gif")
    monkeypatch.setattr(overlay, "MAX_GIF_FRAMES", 19)
    with pytest.raises(UserError, match="at most 19 frames"):
        overlay.write_overlay(recognizer, video, target, window=7.8)
    overlay.write_overlay(recognizer, video, target, window=8)
    with Image.open(target) as gif:
        assert gif.n_frames == 19
