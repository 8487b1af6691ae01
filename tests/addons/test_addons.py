"""`make test-addons`: values and gradients against TensorFlow Addons' compiled ops."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from drm_tf.layers import Correlation
from drm_tf.layers.warping import sample_bilinear

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype("float32")


def compare(name, function, first, second, upstream, folder):
    np.savez(folder / "in.npz", first, second, upstream)
    script = Path(__file__).with_name("reference.py")
    command = [os.environ["ADDONS_PYTHON"], script, name, folder / "in.npz", folder / "out.npz"]
    subprocess.run(command, check=True)
    inputs = [tf.constant(first), tf.constant(second)]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        output = function(*inputs)
    ours = [output, *tape.gradient(output, inputs, tf.constant(upstream))]
    for found, expected in zip(ours, np.load(folder / "out.npz").values(), strict=True):
        assert np.abs(expected).max() > 0.1
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("size", [(16, 32), (21, 7)])
def test_correlation(size, tmp_path):
    a, b, upstream = normal(2, *size, 8), normal(2, *size, 8), normal(2, *size, 121)
    compare("correlation", lambda a, b: Correlation(5)([a, b]), a, b, upstream, tmp_path)


def test_the_sampler_inside_the_frame(tmp_path):
    points = RANDOM.uniform(0, [12, 8], (2, 6, 7, 2)).astype("float32")
    points[0, 0] = np.floor(points[0, 0])  # Whole pixels, where training starts.
    compare("sampler", sample_bilinear, normal(2, 9, 13, 3), points, normal(2, 6, 7, 3), tmp_path)
