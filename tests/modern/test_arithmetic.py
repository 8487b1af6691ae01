import numpy as np
import pytest
from keras import ops

from drm_tf.modern import looks
from drm_tf.modern.descriptors import PATH_SIZE, describe_clips, describe_moments, describe_widely

SIZES = {"global_appearance": 3, "global_motion": 1, "local_motion": PATH_SIZE + 1}


def test_the_order_block_tells_who_moved_first_at_any_time():
    def order(camera_step, person_step):
        features = {name: np.zeros((1, 19, size), "float32") for name, size in SIZES.items()}
        features["global_motion"][0, camera_step] = features["local_motion"][0, person_step] = 1
        products = describe_clips(np, features)["order"].reshape(PATH_SIZE + 1, -1)
        return products[0, 1] - products[1, 0]

    assert min(order(2, 4), order(13, 15)) > 0.5
    assert max(order(4, 2), order(15, 13)) < -0.5


@pytest.mark.parametrize("describe", [describe_clips, describe_moments, describe_widely])
def test_numpy_and_keras_give_the_same_blocks(describe):
    random = np.random.default_rng(0)
    features = {name: random.random((2, 23, size), "float32") for name, size in SIZES.items()}
    ours, theirs = describe(np, features), describe(ops, features)
    for name, block in ours.items():
        assert block.dtype == np.float32
        np.testing.assert_allclose(block, theirs[name], atol=1e-4)


def test_a_look_is_pooled_by_the_movement_of_its_own_steps():
    cells = np.broadcast_to(np.float32([1, 0])[:, None], (1, 2, 1, 2, 1))
    movement = np.zeros((1, 4, 1, 2), "float32")
    movement[0, 2, 0, 0] = 3 * 8 * looks.MOVEMENT_FLOOR
    pooled = looks.pool(np, cells, looks.pooling_weights(np, movement))
    np.testing.assert_allclose(pooled.ravel(), [0.9, 0.5], rtol=1e-6)
