import cv2
import keras
import numpy as np
import pytest
import tensorflow as tf

from drm_tf.layers.flow import MotionSolver
from drm_tf.layers.warping import Warp

HEIGHT, WIDTH, MARGIN = 128, 256, 32
PIXELS = np.stack([*np.meshgrid(range(WIDTH), range(HEIGHT)), np.ones((HEIGHT, WIDTH))], axis=-1)
FIGURE_STEP = np.array([6, -3])


def texture(random, contrast):
    """Detail at every scale, as in a photograph."""
    size = (WIDTH + 2 * MARGIN, HEIGHT + 2 * MARGIN)
    octaves = [random.normal(size=(size[1] // n, size[0] // n, 3)) for n in (4, 8, 16, 32)]
    total = sum(cv2.resize(each, size, interpolation=cv2.INTER_CUBIC) for each in octaves)
    return np.clip(128 + contrast * total, 0, 255).astype("float32")


def film(figure=False, count=4):
    """Pairs of frames under a known shift, roll and zoom, and their true T."""
    random, pairs, transforms = np.random.default_rng(0), [], []
    for _ in range(count):
        centre = ((WIDTH - 1) / 2, (HEIGHT - 1) / 2)
        true = cv2.getRotationMatrix2D(centre, random.uniform(-3, 3), random.uniform(0.96, 1.04))
        true[:, 2] += random.uniform(-8, 8, 2)
        scene, person = texture(random, 15), texture(random, 30)
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        previous, current = (
            cv2.warpAffine(scene, view + np.array([0, 0, MARGIN]), (WIDTH, HEIGHT), flags=flags)
            for view in (np.eye(2, 3), true)
        )
        if figure:
            (x, y), left, right = FIGURE_STEP, WIDTH // 4, 3 * WIDTH // 4
            current[:, left:right] = person[MARGIN:-MARGIN, left:right]
            previous[:, left + x : right + x] = person[MARGIN - y : -MARGIN - y, left:right]
        pairs.append([previous, current])
        transforms.append(true)
    return list(np.swapaxes(pairs, 0, 1)), np.array(transforms)


def worst_error(found, true):
    """The mean distance in pixels, for the worst pair."""
    offsets = np.einsum("bij,hwj->bhwi", np.array(found["transform"]) - true, PIXELS)
    return np.linalg.norm(offsets, axis=-1).mean(axis=(1, 2)).max()


@pytest.fixture(scope="module")
def solve():
    frames = tf.TensorSpec((None, HEIGHT, WIDTH, 3))
    return tf.function(MotionSolver(), input_signature=[[frames, frames]])


def test_it_finds_a_known_camera_motion_and_nothing_else(solve):
    frames, true = film()
    found = solve(frames)
    assert worst_error(found, true) < 0.1
    assert np.abs(found["field"]).mean() < 0.02


@pytest.mark.parametrize(
    "spoil",
    [
        lambda frame: cv2.GaussianBlur(frame, (0, 0), 2),
        lambda frame: cv2.blur(frame, (9, 1)),
        lambda frame: frame + 25,
    ],
    ids=["defocus", "streaks", "exposure"],
)
def test_one_frame_may_be_blurred_or_brighter(solve, spoil):
    (previous, current), true = film()
    assert worst_error(solve([previous, np.array([*map(spoil, current)])]), true) < 0.15


def test_a_busy_figure_over_half_of_the_frame_goes_into_the_field(solve):
    (previous, current), true = film(figure=True)
    found = solve([previous, current])
    assert worst_error(found, true) < 0.15
    field = keras.ops.image.resize(found["field"], (HEIGHT, WIDTH)).numpy()
    moved = PIXELS + np.pad(field, [(0, 0)] * 3 + [(0, 1)])
    steps = np.einsum("bij,bhwj->bhwi", true, moved) - PIXELS[..., :2]
    assert np.abs(steps[:, 16:-16, 88:168] - FIGURE_STEP).mean() < 0.3
    errors = [
        np.abs(Warp()([previous, found["transform"], each]) - current)[:, 16:-16, 88:168].mean()
        for each in (field, 0 * field)
    ]
    assert errors[0] < errors[1] / 8


@pytest.mark.parametrize("levels", [(0, 0), (255, 255), (0, 255)])
def test_blank_frames_do_not_move(solve, levels):
    found = solve([np.full((1, HEIGHT, WIDTH, 3), level, "float32") for level in levels])
    assert worst_error(found, np.eye(2, 3)) < 1e-3
    np.testing.assert_allclose(found["field"], 0, atol=1e-3)


def test_a_cut_gives_an_invertible_transform(solve):
    (previous, current), _ = film()
    found = solve([previous, current[::-1]])
    assert np.linalg.det(found["transform"][..., :2]).min() > 0.1
    assert np.isfinite(found["field"]).all()


def test_results_are_in_the_pixels_of_any_size():
    frames, true = film(count=1)
    found = MotionSolver()([each.repeat(3, axis=1).astype("uint8") for each in frames])
    stretch = np.array([[1, 0, 0], [0, 3, 1], [0, 0, 1]])
    tall = np.r_[found["transform"][0], [[0, 0, 1]]]
    assert worst_error({"transform": (np.linalg.inv(stretch) @ tall @ stretch)[:2]}, true) < 0.1


def test_it_compiles_under_xla_after_a_keras_file(tmp_path):
    inputs = [keras.Input((HEIGHT, WIDTH, 3)) for _ in range(2)]
    solver = MotionSolver(dtype="mixed_bfloat16")
    keras.Model(inputs, solver(inputs)).save(tmp_path / "solver.keras")
    reloaded = keras.saving.load_model(tmp_path / "solver.keras")
    frames, true = film()
    assert worst_error(tf.function(reloaded, jit_compile=True)(frames), true) < 0.1
    assert not reloaded.weights
