import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit

from drm_tf.experiments.cost import needed_ops
from drm_tf.models.baselines import frame_tuples
from drm_tf.models.objective import TERMS, analyze
from drm_tf.settings import FEATURES
from tests.tiny import random_batch, random_frames, randomize, tiny_model, tiny_settings


@pytest.fixture(scope="module")
def model():
    return tiny_model()


def gradient_size(model, term, variable, *bindings):
    batch = random_batch(clips=1) | {"class_weight": 1.0}
    with tf.GradientTape() as tape:
        loss = TERMS[term](analyze(model, batch, explain=True), tiny_settings(*bindings))
    return np.abs(tape.gradient(loss, variable.value, unconnected_gradients="zero")).max()


def test_step_n_pools_frame_n_by_equations_2_and_3(model):
    found = model.encode({"frames": random_frames()}, explain=True)
    deep, mask = found["stride32"].numpy()[:, 1:], expit(found["mask_logits"][0].numpy()[:, 1:])
    local = (deep * mask).sum((2, 3)) / mask.sum((2, 3))
    np.testing.assert_allclose(found["local_appearance"], local, rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(found["global_appearance"], deep.mean((2, 3)), rtol=1e-4, atol=1e-5)


def test_a_step_depends_on_its_own_two_frames_alone(model):
    frames = random_frames()
    whole, pair = (model.encode({"frames": each}, True) for each in (frames, frames[1:, 6:8]))
    for name in (*FEATURES, "transforms", "local_flow"):
        np.testing.assert_allclose(pair[name][0, 0], whole[name][1, 6], rtol=1e-3, atol=1e-4)


def test_cached_tensors_stand_in_for_the_frames(model):
    found = model.encode({"frames": random_frames()})
    for names in (model.encoder.fixed, FEATURES):
        cached = model.encode({name: found[name] for name in names})
        np.testing.assert_array_equal(model.classify([cached]), model(random_frames()))


def test_a_result_runs_only_the_layers_that_it_needs(model):
    def convolutions(name, **known):
        encode = tf.function(lambda view: model.encode(view, explain=True)[name])
        outputs = encode.get_concrete_function({"frames": random_frames(), **known}).outputs
        return " ".join(op.name for op in needed_ops(outputs) if op.type.startswith("Conv"))

    masks = convolutions("masks", stride32=tf.zeros((2, 20, 1, 2, 64)))
    assert "layer1" in masks and "layer2" not in masks and "motion" not in masks
    features = convolutions("local_motion")
    assert "layer4" in features and "deconvolve" not in features


@pytest.mark.parametrize("term", ["classification", "segmentation"])
def test_the_class_loss_and_equation_1_both_reach_m0(model, term):
    kernel = model.encoder.attention.to_m0.kernel
    assert gradient_size(model, term, kernel, "segmentation.include_coarse = False") > 0


@pytest.mark.parametrize("detach", [False, True])
def test_the_reconstruction_loss_reaches_the_mask_unless_detached(model, detach):
    kernel, binding = model.encoder.attention.to_m3.kernel, f"reconstruction.detach_mask = {detach}"
    assert (gradient_size(model, "reconstruction", kernel, binding) == 0) == detach


def test_reference_masks_can_do_the_pooling():
    right_half = np.broadcast_to(np.arange(64)[:, None] >= 32, (2, 20, 32, 64, 1)).astype("f")
    view = {"frames": random_frames(), "reference_masks": right_half}
    found = tiny_model(variant="reference_masks").encode(view)
    np.testing.assert_allclose(found["local_appearance"], found["stride32"][:, 1:, 0, 1], rtol=1e-5)


def test_the_second_view_goes_through_the_same_encoder():
    model = tiny_model(variant="two_view")
    frames = [random_frames(seed=1), random_frames(seed=2)]
    views = [model.encode({"frames": each}) for each in frames]
    inputs = model.head_inputs(views)
    np.testing.assert_array_equal(inputs["second_local_motion"], views[1]["local_motion"])
    np.testing.assert_array_equal(model(frames), model.head(inputs))


@pytest.mark.parametrize(
    "place", ["dropout", "feature_dropout", "block_dropout", "relation_dropout"]
)
def test_each_dropout_acts_in_training_alone(model, place):
    off = ["head.dropout = 0.0", "head.feature_dropout = 0.0"]
    features = model.encode({"frames": random_frames()})
    plain, dropping = tiny_model(*off), tiny_model(*off, f"head.{place} = 0.5")
    dropping.set_weights(plain.get_weights())
    expected = plain.classify([features], training=True)
    np.testing.assert_array_equal(dropping.classify([features]), expected)
    assert np.abs(dropping.classify([features], training=True) - expected).max() > 1e-3


def test_a_baseline_has_no_attention_or_motion():
    assert {name.split("/")[0] for name in tiny_model(variant="lrcn").named_weights()} == {
        "backbone",
        "head",
    }


@pytest.mark.parametrize("variant", ["full", "trn", "two_view"])
def test_the_model_and_its_parts_survive_a_keras_file(variant, tmp_path):
    model = tiny_model(variant=variant)
    randomize(model.head)
    frames = tf.nest.flatten([random_frames(seed=view) for view in range(model.views)])
    model.save(tmp_path / "model.keras")
    np.testing.assert_array_equal(
        keras.saving.load_model(tmp_path / "model.keras")(frames), model(frames)
    )
    maps = model.encode({"frames": frames[0]})
    inputs = {"backbone": frames[0][0], "encoder": maps, "head": model.head_inputs([maps] * 2)}
    for name, value in inputs.items():
        part = getattr(model, name)
        part.save(tmp_path / "part.keras")
        reloaded = keras.saving.load_model(tmp_path / "part.keras")
        tf.nest.map_structure(np.testing.assert_array_equal, reloaded(value), part(value))


def test_trn_tuples_keep_time_order():
    np.testing.assert_array_equal(frame_tuples(2, None), [[[1, 11], [5, 15], [8, 18]]])
    noise = np.zeros((1, 3, 20), "float32")
    noise[0, :, [17, 2, 9]] = [[0.9], [0.8], [0.7]]
    np.testing.assert_array_equal(frame_tuples(3, noise), [[[2, 9, 17]] * 3])
