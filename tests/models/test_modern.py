import keras
import numpy as np
import pytest
import tensorflow as tf

from drm_tf.backbones import XClip
from drm_tf.features.extractor import Steps
from drm_tf.fitting.estimator import fit_head
from drm_tf.fitting.examples import Examples, Windows
from drm_tf.models import modern
from drm_tf.modern.descriptors import PATH_SIZE
from drm_tf.settings import FEATURES


def frames(count, batch=1):
    return np.random.default_rng(count).integers(0, 256, (batch, count, 40, 80, 3), "uint8")


@pytest.fixture(scope="module")
def model():
    keras.utils.set_random_seed(0)
    backbone = XClip(width=8, depth=2, heads=2, name="backbone")
    encoder, random, each = (
        modern.ModernEncoder(backbone.channels),
        np.random.default_rng(0),
        np.arange(9),
    )
    clips = [
        Steps({k: random.normal(size=(19, n)) for k, n in encoder.sizes.items()}) for _ in each
    ]
    windows = Windows(clips, np.array([(n, 9, 0, 18) for n in each]), 9)
    head = fit_head(
        Examples(windows, each % 3, np.ones(9), np.ones(3), each // 3), FEATURES, False
    ).head
    head.weights["kernel"][:] = random.normal(size=head.weights["kernel"].shape)
    return modern.ModernModel(backbone, encoder, modern.RidgeHead.holding(head))


def test_every_third_frame_is_looked_at_and_held(model):
    clip = frames(8)
    features = model.encode({"frames": clip})
    expected = model.backbone(clip[0, [1, 1, 1, 4, 4, 4, 7]])["summary"]
    np.testing.assert_allclose(features["global_appearance"][0], expected, atol=1e-5)
    assert {name: features[name].shape[2] for name in model.encoder.sizes} == model.encoder.sizes


def test_motion_features_give_direction_and_place():
    transforms, fields = np.tile(np.eye(2, 3, dtype="f"), (2, 1, 1)), np.zeros((2, 16, 32, 2), "f")
    transforms[1, :, 2], fields[1, :8, 16:, 1] = [-3, 0], -2
    solved = {"transform": transforms, "field": fields}
    features = modern.solve_steps(lambda pair: solved, frames(3))
    camera, motion = (features[name][0].numpy() for name in ("global_motion", "local_motion"))
    np.testing.assert_allclose(np.c_[camera, motion][0], 0, atol=1e-6)
    np.testing.assert_allclose(camera[1], np.log(4) * (np.eye(12)[6] - np.eye(12)[0]), atol=1e-6)
    places = motion[1, :-PATH_SIZE].reshape(4, 8, 8)
    np.testing.assert_allclose(places[3, :3, 5:], np.log(3) ** 0.5, rtol=1e-5)
    assert not places[:3].any() and not places[3, 5:].any() and not places[3, :, :3].any()


def test_a_graph_takes_any_length_and_a_step_ignores_distant_frames(model):
    spec = tf.TensorSpec((None, None, 40, 80, 3), tf.uint8)
    encode = tf.function(lambda clip: model.encode({"frames": clip}, explain=True), [spec])
    clip = frames(11, batch=2)
    whole, start, pair = (encode(each) for each in (clip, clip[1:, :7], clip[:, :2]))
    for name in (*model.encoder.sizes, "transforms"):
        np.testing.assert_allclose(start[name][0], whole[name][1, :6], atol=0.02)
    assert (pair["masks"].shape, pair["local_flow"].shape) == (
        (2, 2, 128, 256, 1),
        (2, 1, 128, 256, 2),
    )


def test_it_reloads_from_a_keras_file_and_compiles_under_xla(model, tmp_path):
    model.save(tmp_path / "modern.keras")
    compiled = tf.function(keras.saving.load_model(tmp_path / "modern.keras"), jit_compile=True)
    np.testing.assert_allclose(compiled(frames(20)), model(frames(20)), atol=0.02)
