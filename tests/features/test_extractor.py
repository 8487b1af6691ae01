from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

from drm_tf.config import load_settings
from drm_tf.data.preparation import Preparation
from drm_tf.data.storage import decode_frame, encode_frame, to_stored_size
from drm_tf.data.video import VideoError
from drm_tf.data.video.folders import FrameArray
from drm_tf.errors import UserError
from drm_tf.features.extractor import Extractor
from drm_tf.features.graphs import converted
from drm_tf.features.recordings import analyze_recording, stored_recording
from drm_tf.features.store import Store
from drm_tf.runs.signatures import _by_halves
from tests.stand_ins import take, write_video
from tests.tiny import TINY_MODERN


@pytest.fixture(scope="module")
def extractor():
    return Extractor(converted(load_settings("modern", bindings=TINY_MODERN)), as_records=False)


def ignore(seconds):
    pass


@pytest.mark.parametrize("size", [(240, 320), (100, 700), (1080, 1920), (31, 47)])
def test_preparation_is_the_same_in_opencv_and_in_tensorflow(size):
    coarse = np.random.default_rng(0).uniform(0, 255, (12, 16, 3))
    image = tf.cast(tf.image.resize(coarse, size), tf.uint8).numpy()
    halved = _by_halves(image[None], load_settings("modern").input)[0].numpy()
    assert np.abs(Preparation(224, 224, False)(image).astype(int) - halved).max() <= 2
    stored = decode_frame(encode_frame(to_stored_size(image))).numpy()
    assert np.abs(Preparation(160, 320, True)(image).astype(int) - stored).mean() < 0.3


def test_a_recording_in_chunks_has_the_features_of_one_piece(extractor):
    frames = np.array(take(0, length=72))
    whole = extractor.extract(list(map(extractor.prepare, frames)))
    chunked = analyze_recording(FrameArray(frames, 10), 0.1, extractor, ignore)
    assert (len(whole), len(chunked.thumbnails)) == (71, 72)
    for name, values in whole.arrays.items():
        np.testing.assert_array_equal(chunked.steps.arrays[name], values)


def test_jobs_share_a_store_and_one_that_cannot_be_written_to_still_serves(
    extractor, tmp_path, monkeypatch
):
    video = write_video(tmp_path / "a.avi", take(0, length=12))

    def look(store):
        found = stored_recording(Store(tmp_path / store), video, 0.1, extractor, ignore)
        return found.steps.arrays["global_appearance"].tolist()

    with ThreadPoolExecutor(2) as jobs:
        first, second = jobs.map(look, ["store", "store"])
    assert first == second and len(list(tmp_path.glob("store/extractor-*/*"))) == 1
    monkeypatch.setattr(
        np, "savez", lambda *_, **__: (_ for _ in ()).throw(PermissionError(13, ""))
    )
    assert look("locked") == first and not list(tmp_path.glob("locked/*/*"))


def test_a_video_that_changes_while_it_is_read_is_not_stored(extractor, tmp_path):
    video = write_video(tmp_path / "a.avi", take(0, length=12))
    with pytest.raises(VideoError, match="changed while it was being read"):
        stored_recording(Store(tmp_path / "store"), video, 0.1, extractor, lambda _: video.touch())
    assert not list(tmp_path.glob("store/extractor-*/*"))


def test_a_bad_backbone_is_named_though_another_process_finds_it():
    with pytest.raises(UserError, match=r"backbone.architecture is 'nowhere:Net'.*Choose from"):
        converted(load_settings("modern", bindings=["backbone.architecture = 'nowhere:Net'"]))
