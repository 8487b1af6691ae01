import keras
import numpy as np
import pytest
import tensorflow as tf

from drm_tf.backbones import XClip
from drm_tf.config import load_settings
from drm_tf.layers import AttentionHead
from drm_tf.models.building import build_model
from drm_tf.models.mixed_head import describe_steps
from drm_tf.models.solved_encoder import PATH_SIZE, SolvedEncoder
from tests.tiny import randomize


def frames(count, batch=1):
    return np.random.default_rng(count).integers(0, 256, (batch, count, 40, 80, 3), "uint8")


@pytest.fixture(scope="module")
def model():
    keras.utils.set_random_seed(0)
    backbone = XClip(width=8, depth=2, heads=2, name="backbone")
    model = build_model(load_settings("modern", bindings=["head.units = 4"]), 3, backbone=backbone)
    randomize(model.head)
    model.head.member_weight.assign(2.0)
    return model


def still(steps):
    """The cached tensors of a clip in which nothing moves."""
    looks, random = (steps + 2) // 3, np.random.default_rng(0)
    return {
        "stride32": random.normal(size=(1, looks, 7, 7, 8)).astype("float32"),
        "summary": random.normal(size=(1, looks, 8)).astype("float32"),
        "camera_change": np.zeros((1, steps, 2, 3), "float32"),
        "cell_flow": np.zeros((1, steps, 16, 32, 2), "float32"),
    }


def test_every_third_frame_is_looked_at_and_held(model):
    clip = frames(8)
    features = model.encode({"frames": clip})
    expected = model.backbone(clip[0, [1, 1, 1, 4, 4, 4, 7]])["summary"]
    np.testing.assert_allclose(features["global_appearance"][0], expected, atol=1e-5)
    assert {name: features[name].shape[2] for name in model.encoder.sizes} == model.encoder.sizes


def test_motion_features_give_direction_and_place(model):
    frozen = still(steps=2)
    frozen["camera_change"][0, 1, :, 2] = [-3, 0]
    frozen["cell_flow"][0, 1, :8, 16:, 1] = -2
    features = model.encoder(frozen)
    camera, motion = (features[name][0].numpy() for name in ("global_motion", "local_motion"))
    np.testing.assert_allclose(np.c_[camera, motion][0], 0, atol=1e-6)
    np.testing.assert_allclose(camera[1], np.log(4) * (np.eye(12)[6] - np.eye(12)[0]), atol=1e-6)
    places = motion[1, :-PATH_SIZE].reshape(4, 8, 8)
    np.testing.assert_allclose(places[3, :3, 5:], np.log(3) ** 0.5, rtol=1e-5)
    assert not places[:3].any() and not places[3, 5:].any() and not places[3, :, :3].any()


def test_local_appearance_follows_the_motion_even_under_an_empty_mask():
    attention = AttentionHead(16, skip_strides=())
    attention.build([(None, 7, 7, 8)])
    encoder = SolvedEncoder(attention, {"stride32": 8, "summary": 8})
    frozen = still(steps=3)
    frozen["stride32"][:] = (np.arange(7) < 3)[:, None]
    attention.set_weights([np.full(each.shape, -1.0) for each in attention.weights])
    np.testing.assert_allclose(encoder(frozen)["local_appearance"], 3 / 7, rtol=1e-5)
    frozen["cell_flow"][:, :, :, :10] = 4
    assert encoder(frozen)["local_appearance"].numpy().min() > 0.95


def test_the_order_block_tells_who_moved_first_at_any_time():
    def order(camera_step, person_step):
        sizes = {"global_motion": 1, "local_motion": PATH_SIZE + 1}
        sizes |= {"global_appearance": 1, "local_appearance": 1}
        features = {name: np.zeros((1, 19, size), "float32") for name, size in sizes.items()}
        features["global_motion"][0, camera_step] = features["local_motion"][0, person_step] = 1
        products = describe_steps(features)["order"].numpy().reshape(PATH_SIZE + 1, -1)
        return products[0, 1] - products[1, 0]

    assert min(order(2, 4), order(13, 15)) > 0.5
    assert max(order(4, 2), order(15, 13)) < -0.5


def test_only_training_drops_features(model):
    views = [model.encode(still(steps=19))]
    np.testing.assert_array_equal(model.classify(views), model.classify(views))
    assert np.abs(model.classify(views, training=True) - model.classify(views)).max() > 1e-3


def test_a_graph_takes_any_length_and_a_step_ignores_distant_frames(model):
    spec = tf.TensorSpec((None, None, 40, 80, 3), tf.uint8)
    encode = tf.function(lambda clip: model.encode({"frames": clip}, explain=True), [spec])
    clip = frames(11, batch=2)
    whole, start, pair = (encode(each) for each in (clip, clip[1:, :6], clip[:, :2]))
    for name in (*model.encoder.sizes, "transforms"):
        np.testing.assert_allclose(start[name][0], whole[name][1, :5], atol=0.02)
    assert (pair["masks"].shape, pair["local_flow"].shape) == (
        (2, 2, 128, 256, 1),
        (2, 1, 128, 256, 2),
    )


def test_it_reloads_from_a_keras_file_and_compiles_under_xla(model, tmp_path):
    model.save(tmp_path / "modern.keras")
    compiled = tf.function(keras.saving.load_model(tmp_path / "modern.keras"), jit_compile=True)
    np.testing.assert_allclose(compiled(frames(20)), model(frames(20)), atol=0.02)
