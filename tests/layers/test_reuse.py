import keras
import numpy as np

from drm_tf.layers import AttentionHead, Correlation, InteractiveLSTM, MotionLayer, Warp
from tests.tiny import randomize

RANDOM = np.random.default_rng(0)


def test_motion_starts_as_none_and_turns_about_the_centre():
    inputs = [RANDOM.random((1, 4, 8, 9), "float32"), np.ones((1, 1, 2, 1), "float32")]
    layer = MotionLayer(8, stride=8)
    found = layer(inputs)
    np.testing.assert_array_equal(found["transform"], np.eye(2, 3)[None])
    np.testing.assert_array_equal(found["field"], np.zeros((1, 32, 64, 2)))
    layer.to_transform.bias.assign([0, -1, 0.5, 1, 0, 0])
    transform = layer(inputs)["transform"].numpy()[0]
    np.testing.assert_allclose(transform @ [31.5, 15.5, 1], [31.5 + 4, 15.5], atol=1e-4)
    np.testing.assert_allclose(transform[:, :2], [[1, -0.25], [0.25, 1]])


def test_each_mask_refines_the_one_before():
    head = AttentionHead(16, skip_strides=())
    deep = RANDOM.normal(size=(1, 1, 2, 5)).astype("float32")
    before = head([deep])
    head.to_m1.bias.assign([2.0])
    for old, new, rise in zip(before, head([deep]), (0, 2, 2, 2), strict=True):
        np.testing.assert_allclose(new - old, rise, atol=1e-5)
    assert [mask.shape[1:3] for mask in before] == [(1, 2), (8, 16), (16, 32), (32, 64)]


def test_every_layer_saves_and_reloads_in_someone_elses_model(tmp_path):
    shapes = [(1, 2, 6), (8, 16, 4), (8, 16, 4), (32, 64, 3), (5, 4), (5, 4)]
    inputs = deep, current, previous, image, ego, exo = [keras.Input(shape) for shape in shapes]
    masks = [keras.ops.sigmoid(each) for each in AttentionHead(16, [4])([deep, current])]
    motion = MotionLayer(8, 4, False)([Correlation(2)([current, previous]), masks[0]])
    rebuilt = Warp()([image, motion["transform"], masks[3] * motion["field"]])
    outputs = [rebuilt, motion["local_motion"], InteractiveLSTM(3, coupled=False)([ego, exo])]
    model = keras.Model(inputs, outputs)
    randomize(model, scale=0.2)
    model.save(tmp_path / "theirs.keras")
    values = [RANDOM.normal(size=(2, *shape)).astype("float32") for shape in shapes]
    reloaded = keras.saving.load_model(tmp_path / "theirs.keras")
    for found, expected in zip(reloaded(values), model(values), strict=True):
        assert np.abs(expected).max() > 0
        np.testing.assert_array_equal(found, expected)
