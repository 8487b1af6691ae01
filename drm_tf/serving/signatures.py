"""The SavedModel's signatures, with the preprocessing and the class names inside them."""

from collections.abc import Callable, Sequence
from pathlib import Path

import tensorflow as tf

from drm_tf.data.augmentation import resize_frames, to_uint8
from drm_tf.data.sampling import FRAMES, STORED_HEIGHT, STORED_WIDTH
from drm_tf.models.extractor import Intermediates
from drm_tf.models.model import Model

Outputs = dict[str, tf.Tensor]


def save_model(model: Model, classes: Sequence[str], folder: Path) -> None:
    module = tf.Module()
    module.weights = [variable.value for variable in model.variables()]
    try:
        tf.saved_model.save(module, str(folder), _signatures(model, classes))
    except tf.errors.OpError as error:
        raise OSError(f"Could not write the SavedModel: {error.message}") from error


def _signatures(model: Model, classes: Sequence[str]) -> dict[str, Callable[..., Outputs]]:
    """docs/export.md describes each."""
    sizes = model.head.sizes
    clip = tf.TensorSpec([None, FRAMES, None, None, 3], tf.uint8, "frames")
    stretch = tf.TensorSpec([None, None, None, None, 3], tf.uint8, "frames")
    steps = tf.TensorSpec([None, FRAMES - 1, sum(sizes.values())], tf.float32, "features")

    def analyze(frames: tf.Tensor) -> Intermediates:
        images = tf.reshape(frames, (-1, tf.shape(frames)[2], tf.shape(frames)[3], 3))
        # By way of the stored size, as the training clips came.
        images = to_uint8(tf.image.resize(images, (STORED_HEIGHT, STORED_WIDTH), "area"))
        images = to_uint8(resize_frames(images, model.settings.input))
        time = frames.shape[1] or tf.shape(frames)[1]
        return model.analyze({"frames": tf.reshape(images, (-1, time, *images.shape[1:]))})

    def answer(logits: tf.Tensor) -> Outputs:
        label = tf.gather(tf.constant(classes), tf.argmax(logits, axis=-1))
        return {"probabilities": tf.nn.softmax(logits), "label": label}

    def serving_default(frames: tf.Tensor) -> Outputs:
        return answer(model.logits(analyze(frames)))

    def explain(frames: tf.Tensor) -> Outputs:
        found = analyze(frames)
        masks = found.masks[..., 0]
        return {"masks": masks, "transforms": found.transforms, "flow": found.local_flow}

    def extract(frames: tf.Tensor) -> Outputs:
        found = analyze(frames)
        return {"features": tf.concat([found[name] for name in sizes], axis=-1)}

    def classify(features: tf.Tensor) -> Outputs:
        parts = tf.split(features, list(sizes.values()), axis=-1)
        return answer(model.head(dict(zip(sizes, parts, strict=True))))

    inputs: dict[Callable[..., Outputs], tf.TensorSpec] = {
        serving_default: clip,
        explain: stretch,
        extract: stretch,
        classify: steps,
    }
    return {
        function.__name__: tf.function(function, input_signature=[spec], autograph=False)
        for function, spec in inputs.items()
    }
