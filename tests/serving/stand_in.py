"""An export whose answers are known: a clip's class is its strongest colour, and green is idle."""

from dataclasses import replace

import numpy as np
import tensorflow as tf

from drm_tf.data.sampling import Sampling
from drm_tf.data.video import write_video
from drm_tf.data.windows import REACH, WINDOW_STEPS
from drm_tf.evaluation.familiarity import Familiarity
from drm_tf.runs.results import Decoding
from drm_tf.serving.card import EXTRAS, Card, write_card
from drm_tf.serving.timeline import Timeline

CLASSES = ("red", "idle", "blue")
HEIGHT, WIDTH = 16, 32
RATE = 10
OF_RECORDINGS = {"step": 0.1, "decoding": Decoding(threshold=0.4, change_cost=1.0)}


class ColorModel(tf.Module):
    """Sees a person in the left half, who moves right while the camera moves down."""

    def __init__(self):
        self.sharpness = tf.Variable(10.0)

    @tf.function(input_signature=[tf.TensorSpec([None, 20, None, None, 3], tf.uint8)])
    def serving_default(self, frames):
        return self.classify(self.extract(frames)["features"])

    @tf.function(input_signature=[tf.TensorSpec([None, None, None, None, 3], tf.uint8)])
    def extract(self, frames):
        colors = tf.reduce_mean(tf.cast(frames[:, :, ::40, ::40], tf.float32), [2, 3]) / 255
        return {"features": (colors[:, 1:] + colors[:, :-1]) / 2}

    @tf.function(input_signature=[tf.TensorSpec([None, 19, 3], tf.float32)])
    def classify(self, features):
        logits = self.sharpness * tf.reduce_mean(features, 1)
        label = tf.gather(CLASSES, tf.argmax(logits, 1))
        return {"probabilities": tf.nn.softmax(logits), "label": label}

    @tf.function(input_signature=[tf.TensorSpec([None, WINDOW_STEPS, 3], tf.float32)])
    def classify_window(self, features):
        return self.classify(features[:, REACH - 9 : REACH + 10])

    @tf.function(input_signature=[tf.TensorSpec([None, None, None, None, 3], tf.uint8)])
    def explain(self, frames):
        batch, time = tf.shape(frames)[0], tf.shape(frames)[1]
        left = tf.cast(tf.range(WIDTH) < WIDTH // 2, tf.float32)
        return {
            "masks": tf.broadcast_to(left, [batch, time, HEIGHT, WIDTH]),
            "transforms": tf.broadcast_to([[1.0, 0, 0], [0, 1, 1.5]], [batch, time - 1, 2, 3]),
            "flow": tf.broadcast_to(left[:, None] * [-1, 0], [batch, time - 1, HEIGHT, WIDTH, 2]),
        }


def write_export(folder):
    """Writes version 1, for clips of two seconds."""
    model = ColorModel()
    names = ("serving_default", "extract", "classify", "classify_window", "explain")
    tf.saved_model.save(model, str(folder / "1"), {name: getattr(model, name) for name in names})
    put_card(folder / "1")
    return folder


def put_card(version, **changes):
    card = Card(
        classes=CLASSES,
        background="idle",
        sampling=Sampling(),
        clip_seconds=2.0,
        input_height=HEIGHT,
        input_width=WIDTH,
    )
    write_card(version, replace(card, **changes))


def make_blue_unfamiliar(version):
    Familiarity(np.eye(3, dtype="float32")[:2], np.array([0.7, 0])).save(version / EXTRAS)


def two_classes(probabilities, label="wave"):
    """A timeline with one moment a second, from the probabilities of the class that isn't idle."""
    rows = np.array([(1 - value, value) for value in probabilities])
    familiar = np.zeros(len(rows), bool)
    return Timeline(("idle", label), "idle", 8, 1, rows, Decoding(0.6, 0.1), familiar)


def long_timeline(hours, spans, classes):
    """At 15 moments a second. Each span fills half of its turn, and every tenth is unsure."""
    rows = np.zeros((spans, hours * 3600 * 15 // spans, len(classes) + 1))
    for number, turn in enumerate(rows):
        turn[len(turn) // 2 :, 1 + number % len(classes)] = 0.65 if number % 10 == 9 else 0.95
    rows = rows.reshape(-1, len(classes) + 1)
    rows[:, 0] = 1 - rows.sum(axis=1)
    familiar = np.zeros(len(rows), bool)
    return Timeline(("idle", *classes), "idle", 4 / 3, 1 / 15, rows, Decoding(0.5, 1), familiar)


def color_frames(*stretches):
    """uint8 `[time, 32, 48, 3]` from pairs of a class and its seconds."""
    labels = [
        CLASSES.index(label) for label, seconds in stretches for _ in range(round(RATE * seconds))
    ]
    return np.tile(255 * np.eye(3, dtype=np.uint8)[labels, None, None], (1, 32, 48, 1))


def write_colors(path, *stretches):
    write_video(path, color_frames(*stretches), RATE)
    return path
