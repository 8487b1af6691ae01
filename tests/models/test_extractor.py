import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit

from drm_tf.models.baselines import frame_tuples
from drm_tf.models.extractor import PARTS
from drm_tf.models.objective import TERMS
from tests.tiny import random_batch, tiny_model


@pytest.fixture(scope="module")
def model():
    return tiny_model()


def gradient_size(model, term, variable):
    with tf.GradientTape() as tape:
        loss = TERMS[term](model, model.analyze(random_batch(model, clips=1)))
    return np.abs(tape.gradient(loss, variable.value, unconnected_gradients="zero")).max()


def test_step_n_pools_frame_n_by_equations_2_and_3(model):
    found = model.analyze(random_batch(model))
    deep, mask = found.deep_map.numpy()[:, 1:], expit(found.mask_logits[0].numpy()[:, 1:])
    local = (deep * mask).sum((2, 3)) / mask.sum((2, 3))
    np.testing.assert_allclose(found.local_appearance, local, rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(found.global_appearance, deep.mean((2, 3)), rtol=1e-4, atol=1e-5)


def test_a_step_depends_on_its_own_two_frames_alone(model):
    frames = random_batch(model)["frames"]
    whole, pair = (model.analyze({"frames": each}) for each in (frames, frames[1:, 6:8]))
    for name in (*PARTS, "transforms", "local_flow"):
        np.testing.assert_allclose(pair[name][0, 0], whole[name][1, 6], rtol=1e-3, atol=1e-4)


def test_cached_maps_stand_in_for_the_frames(model):
    found = model.analyze({"frames": random_batch(model)["frames"]})
    cached = model.analyze({"deep_map": found.deep_map, "correlation": found.correlation})
    np.testing.assert_array_equal(model.logits(cached), model.logits(found))


@pytest.mark.parametrize("term", ["classification", "segmentation"])
def test_the_class_loss_and_equation_1_both_reach_m0(term):
    model = tiny_model("segmentation.include_coarse = False")
    assert gradient_size(model, term, model.extractor.attention.to_m0.kernel) > 0


@pytest.mark.parametrize("detach", [False, True])
def test_the_reconstruction_loss_reaches_the_mask_unless_detached(detach):
    model = tiny_model(f"reconstruction.detach_mask = {detach}")
    size = gradient_size(model, "reconstruction", model.extractor.attention.to_m3.kernel)
    assert (size == 0) == detach


def test_reference_masks_can_do_the_pooling():
    model = tiny_model(variant="reference_masks")
    batch = random_batch(model)
    batch["reference_masks"][:] = np.arange(64)[:, None] >= 32
    found = model.analyze(batch)
    np.testing.assert_allclose(found.local_appearance, found.deep_map[:, 1:, 0, 1], rtol=1e-5)


def test_the_second_view_goes_through_the_same_extractor():
    model = tiny_model(variant="two_view")
    batch = random_batch(model)
    alone = model.analyze({"frames": batch["second_frames"]})
    np.testing.assert_array_equal(model.analyze(batch)["second_local_motion"], alone.local_motion)


def test_dropout_follows_the_noise_alone(model):
    batch = random_batch(model)
    first, again = (model.logits(model.analyze(batch)) for _ in range(2))
    np.testing.assert_array_equal(first, again)
    dropped = model.logits(model.analyze(batch | {"noise": 0 * batch["noise"]}))
    np.testing.assert_array_equal(dropped, [model.head.classifier.bias.numpy()] * 2)


def test_trn_tuples_keep_time_order():
    np.testing.assert_array_equal(frame_tuples(2, None), [[[1, 11], [5, 15], [8, 18]]])
    noise = np.zeros((1, 3, 20), "float32")
    noise[0, :, [17, 2, 9]] = [[0.9], [0.8], [0.7]]
    np.testing.assert_array_equal(frame_tuples(3, noise.reshape(1, 60)), [[[2, 9, 17]] * 3])
