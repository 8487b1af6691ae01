"""Run in the Addons environment: reads inputs from one .npz, and writes results to another."""

import sys

import numpy as np
import tensorflow as tf

# On several threads, Addons' correlation gradient differs from one call to the next.
tf.config.threading.set_intra_op_parallelism_threads(1)

import tensorflow_addons as tfa  # noqa: E402


def with_gradients(function, first, second, upstream):
    inputs = [tf.Variable(first), tf.Variable(second)]
    with tf.GradientTape() as tape:
        output = function(*map(tf.convert_to_tensor, inputs))
    return [output, *tape.gradient(output, inputs, tf.constant(upstream))]


def correlate(a, b):
    return tfa.layers.CorrelationCost(1, 5, 1, 1, 5, "channels_last")([a, b])


if __name__ == "__main__":
    name, source, target = sys.argv[1:]
    function = {"correlation": correlate, "sampler": tfa.image.resampler}[name]
    np.savez(target, *with_gradients(function, *np.load(source).values()))
