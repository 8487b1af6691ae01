"""The expected values are `transformers` 5.27's, with `num_frames=1`."""

import zlib

import keras
import numpy as np
import pytest
import tensorflow as tf

from drm_tf.backbones.xclip import XClip

Y, X, CHANNEL = np.ogrid[:224, :224, :3]
WAVES = [np.sin(X / (9 + n) + CHANNEL) * np.cos(Y / (17 - 5 * n) + X * Y / 4000) for n in range(2)]
IMAGES = (127.5 + 127.5 * np.stack(WAVES)).astype("float32")


class SeededCheckpoint:
    """The tensors of a tower of width 8, each drawn from its name."""

    def __call__(self, name):
        shapes = {
            "class_embedding": (8,),
            "patch_embedding.weight": (8, 3, 32, 32),
            "position_embedding.weight": (50, 8),
            "fc1.weight": (32, 8),
            "fc1.bias": (32,),
            "fc2.weight": (8, 32),
            "proj.weight": (8, 8),
            "message_fc.weight": (8, 8),
        }
        shape = next((shape for end, shape in shapes.items() if name.endswith(end)), (8,))
        return np.random.default_rng(zlib.crc32(name.encode())).normal(0, 0.5, shape)


def tiny_tower(dtype="float32"):
    tower = XClip(width=8, depth=2, heads=2, dtype=dtype)
    tower.load_tensors(SeededCheckpoint())
    return tower


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float32", 2e-4), ("mixed_bfloat16", 0.03), ("bfloat16", 0.03)]
)
def test_a_seeded_tower_matches_transformers(dtype, tolerance):
    found = tiny_tower(dtype)(IMAGES)
    summary = [[-0.8313, -0.0719, -0.0003, -0.1058], [-0.8723, -0.0879, 0.0290, -0.1391]]
    cell = [-1.8868, -0.3188, 0.5414, -0.5879]
    np.testing.assert_allclose(found["summary"][:, :4], summary, atol=tolerance)
    np.testing.assert_allclose(found["stride32"][1, 2, 5, :4], cell, atol=tolerance)
    assert {each.dtype for each in found.values()} == {tf.float32}


def test_the_published_tower_matches_transformers():
    tower = XClip()
    tower.load_pretrained("pretrained")
    found = tower(IMAGES)
    summary = [[1.3965, -0.5956, -0.4662, -0.0375], [1.2528, -0.7474, -0.4662, 0.0177]]
    cell = [0.0331, -0.3652, 0.8082, 0.3584]
    np.testing.assert_allclose(found["summary"][:, :4], summary, atol=2e-4)
    np.testing.assert_allclose(found["stride32"][1, 2, 5, :4], cell, atol=2e-4)


def test_any_size_is_stretched_and_each_image_stands_alone():
    tower = tiny_tower()
    images = IMAGES.astype("uint8")
    signature = [tf.TensorSpec((None, None, None, 3), tf.uint8)]
    compiled = tf.function(tower, input_signature=signature, jit_compile=True)
    found = compiled(images[1:].repeat(2, axis=2))
    for name, expected in tower(images).items():
        np.testing.assert_allclose(found[name], expected[1:], atol=1e-4)
        assert expected.shape[-1] == tower.channels[name]


def test_it_keeps_its_weights_and_precision_in_a_keras_file(tmp_path):
    tower = tiny_tower("bfloat16")
    tower.save(tmp_path / "tower.keras")
    found = keras.saving.load_model(tmp_path / "tower.keras")(IMAGES)
    for name, expected in tower(IMAGES).items():
        np.testing.assert_array_equal(found[name], expected)


@pytest.mark.parametrize("size", [{"heads": 5}, {"depth": 1}])
def test_an_impossible_size_is_named(size):
    with pytest.raises(ValueError, match=next(iter(size))):
        XClip(**size)
