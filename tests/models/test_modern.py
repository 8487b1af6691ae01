import keras
import numpy as np
import pytest
import tensorflow as tf

from drm_tf.backbones.xclip import XClip
from drm_tf.layers import AttentionHead
from drm_tf.models.mixed_head import ClipDescriptor, MixedHead
from drm_tf.models.modern_encoder import PATH_SIZE, FrozenEncoder, ModernEncoder


def frames(count, batch=1):
    return np.random.default_rng(count).integers(0, 256, (batch, count, 40, 80, 3), "uint8")


@pytest.fixture(scope="module")
def parts():
    keras.utils.set_random_seed(0)
    backbone = XClip(width=8, depth=2, heads=2)
    encoder = ModernEncoder(AttentionHead(16, skip_strides=()), backbone.channels)
    head = MixedHead(encoder.sizes, classes=3, steps=4, members=2, units=4)
    random = np.random.default_rng(0)
    head.set_weights([random.normal(0, 0.3, each.shape) for each in head.weights])
    head.member_weight.assign(2.0)
    return FrozenEncoder(backbone), encoder, head


def still(steps):
    """`FrozenEncoder`'s results for a clip in which nothing moves."""
    looks, random = (steps + 2) // 3, np.random.default_rng(0)
    return {
        "stride32": random.normal(size=(1, looks, 7, 7, 8)).astype("float32"),
        "summary": random.normal(size=(1, looks, 8)).astype("float32"),
        "transform": np.tile(np.eye(2, 3, dtype="float32"), (1, steps, 1, 1)),
        "field": np.zeros((1, steps, 16, 32, 2), "float32"),
    }


def test_every_third_frame_is_looked_at_and_held(parts):
    frozen, encoder, _ = parts
    clip = frames(8)
    features = encoder(frozen(clip))
    expected = frozen.backbone(clip[0, [1, 1, 1, 4, 4, 4, 7]])["summary"]
    np.testing.assert_allclose(features["global_appearance"][0], expected, atol=1e-5)
    assert {name: each.shape[2] for name, each in features.items()} == encoder.sizes


def test_motion_features_give_direction_and_place(parts):
    frozen = still(steps=2)
    frozen["transform"][0, 1, :, 2] = [-3, 0]
    frozen["field"][0, 1, :8, 16:, 1] = -2
    features = parts[1](frozen)
    camera, motion = (features[name][0].numpy() for name in ("global_motion", "local_motion"))
    np.testing.assert_allclose(np.c_[camera, motion][0], 0, atol=1e-6)
    np.testing.assert_allclose(camera[1], np.log(4) * (np.eye(12)[6] - np.eye(12)[0]), atol=1e-6)
    places = motion[1, :-PATH_SIZE].reshape(4, 8, 8)
    np.testing.assert_allclose(places[3, :3, 5:], np.log(3) ** 0.5, rtol=1e-5)
    assert not places[:3].any() and not places[3, 5:].any() and not places[3, :, :3].any()


def test_local_appearance_follows_the_motion_even_under_an_empty_mask():
    attention = AttentionHead(16, skip_strides=())
    encoder = ModernEncoder(attention, {"stride32": 8, "summary": 8})
    frozen = still(steps=3)
    frozen["stride32"][:] = (np.arange(7) < 3)[:, None]
    attention.set_weights([np.full(each.shape, -1.0) for each in attention.weights])
    np.testing.assert_allclose(encoder(frozen)["local_appearance"], 3 / 7, rtol=1e-5)
    frozen["field"][:, :, :, :10] = 4
    assert encoder(frozen)["local_appearance"].numpy().min() > 0.95


def test_the_order_block_tells_who_moved_first_at_any_time():
    def order(camera_step, person_step):
        sizes = {"global_motion": 1, "local_motion": PATH_SIZE + 1}
        sizes |= {"global_appearance": 1, "local_appearance": 1}
        features = {name: np.zeros((1, 19, size), "float32") for name, size in sizes.items()}
        features["global_motion"][0, camera_step] = features["local_motion"][0, person_step] = 1
        products = ClipDescriptor()(features)["order"].numpy().reshape(PATH_SIZE + 1, -1)
        return products[0, 1] - products[1, 0]

    assert min(order(2, 4), order(13, 15)) > 0.5
    assert max(order(4, 2), order(15, 13)) < -0.5


def test_the_head_refuses_another_number_of_steps(parts):
    _, encoder, head = parts
    with pytest.raises(ValueError, match="made for 4 steps, got 8"):
        head(encoder(still(steps=8)))


def test_only_training_drops_features(parts):
    _, encoder, head = parts
    features = encoder(still(steps=4))
    np.testing.assert_array_equal(head(features), head(features))
    assert np.abs(head(features, training=True) - head(features)).max() > 1e-3


def test_a_saved_model_takes_any_length_and_a_step_ignores_distant_frames(parts, tmp_path):
    frozen, encoder, _ = parts
    module = tf.Module()
    module.weights = [each.value for each in (*frozen.weights, *encoder.weights)]
    module.encode = tf.function(
        lambda clip: encoder(frozen(clip)),
        input_signature=[tf.TensorSpec((None, None, 40, 80, 3), tf.uint8)],
    )
    tf.saved_model.save(module, str(tmp_path))
    loaded, clip = tf.saved_model.load(str(tmp_path)), frames(11, batch=2)
    whole, start, pair = (loaded.encode(each) for each in (clip, clip[1:, :6], clip[:, :2]))
    for name in encoder.sizes:
        np.testing.assert_allclose(start[name][0], whole[name][1, :5], atol=0.02)
        assert pair[name].shape[:2] == (2, 1)


def test_the_parts_reload_from_keras_files_and_compile_under_xla(parts, tmp_path):
    for number, part in enumerate(parts):
        part.save(tmp_path / f"{number}.keras")
    frozen, encoder, head = (keras.saving.load_model(tmp_path / f"{n}.keras") for n in range(3))
    cached = frozen(frames(5))
    signature = {name: tf.TensorSpec((None, None, *x.shape[2:])) for name, x in cached.items()}
    compiled = tf.function(lambda x: head(encoder(x)), [signature], jit_compile=True)
    expected = parts[2](parts[1](parts[0](frames(5))))
    np.testing.assert_allclose(compiled(cached), expected, atol=1e-3)
