"""The SavedModel's signatures, with the preprocessing and the class names inside them."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import keras
import tensorflow as tf

from drm_tf.data.augmentation import resize_frames
from drm_tf.data.pipeline import image_spec
from drm_tf.data.sampling import FRAMES, STORED_HEIGHT, STORED_WIDTH
from drm_tf.data.storage import decode_frame, encode_frame, shrink_frames, to_uint8
from drm_tf.data.windows import WINDOW_STEPS
from drm_tf.layers.maps import per_frame
from drm_tf.models import DualRelationModel
from drm_tf.models.building import in_bfloat16
from drm_tf.models.encoders import Tensors
from drm_tf.serving.card import BFLOAT16_SUFFIX
from drm_tf.settings import InputSettings, Settings

PARALLEL_FRAMES = 32


def save_model(
    model: DualRelationModel, settings: Settings, classes: Sequence[str], folder: Path
) -> None:
    backbones = {"": model.backbone}
    if model.backbone.runs_in_bfloat16:
        backbones[BFLOAT16_SUFFIX] = in_bfloat16(model.backbone, settings)
    module = tf.Module()
    parts: list[keras.Model] = [*backbones.values(), model.encoder, model.head]
    signatures: dict[str, Callable[..., Tensors]] = {}
    module.weights = [weight.value for part in parts for weight in part.weights]
    for suffix, backbone in backbones.items():
        # As one function, so that its graph is stored once for all signatures.
        shared = tf.function(backbone, [image_spec(settings.input)], autograph=False)
        made = _signatures(model.with_backbone(shared), settings.input, classes)
        names = ("serving_default", "extract") if suffix else made
        signatures |= {name + suffix: made[name] for name in names}
    try:
        tf.saved_model.save(module, str(folder), signatures)
    except tf.errors.OpError as error:
        raise OSError(f"Could not write the SavedModel: {error.message}") from error


def _as_in_training(images: tf.Tensor, size: InputSettings) -> tf.Tensor:
    """uint8 `[images, h, w, 3]` to the input size, by way of the records' size and JPEG."""
    stored = tf.map_fn(
        lambda image: decode_frame(encode_frame(image)),
        shrink_frames(images),
        parallel_iterations=PARALLEL_FRAMES,
    )
    stored = tf.ensure_shape(stored, (None, STORED_HEIGHT, STORED_WIDTH, 3))
    return to_uint8(resize_frames(stored, size))


def _signatures(
    model: DualRelationModel, size: InputSettings, classes: Sequence[str]
) -> dict[str, Callable[..., Tensors]]:
    """docs/export.md describes each."""
    sizes = model.head.sizes
    clip = tf.TensorSpec([None, FRAMES, None, None, 3], tf.uint8, "frames")
    stretch = tf.TensorSpec([None, None, None, None, 3], tf.uint8, "frames")
    steps = tf.TensorSpec([None, model.head.steps, sum(sizes.values())], tf.float32, "features")
    prepare = partial(per_frame, _as_in_training, size=size)

    def answer(logits: tf.Tensor) -> Tensors:
        label = tf.gather(tf.constant(classes), tf.argmax(logits, axis=-1))
        return {"probabilities": tf.nn.softmax(logits), "label": label}

    def serving_default(frames: tf.Tensor) -> Tensors:
        return answer(model(prepare(frames)))

    def explain(frames: tf.Tensor) -> Tensors:
        found = model.encode({"frames": prepare(frames)}, explain=True)
        masks = found["masks"][..., 0]
        return {"masks": masks, "transforms": found["transforms"], "flow": found["local_flow"]}

    def extract(frames: tf.Tensor) -> Tensors:
        found = model.encode({"frames": prepare(frames)})
        return {"features": tf.concat([found[name] for name in sizes], axis=-1)}

    def classify(features: tf.Tensor) -> Tensors:
        parts = tf.split(features, list(sizes.values()), axis=-1)
        return answer(model.classify([dict(zip(sizes, parts, strict=True))]))

    def classify_window(features: tf.Tensor) -> Tensors:
        return classify(features)

    inputs: dict[Callable[..., Tensors], tf.TensorSpec] = {
        serving_default: clip,
        explain: stretch,
        extract: stretch,
        classify: steps,
    }
    if model.head.labels_moments:
        inputs[classify_window] = tf.TensorSpec(
            [None, WINDOW_STEPS, steps.shape[2]], name="features"
        )
    return {
        function.__name__: tf.function(function, input_signature=[spec], autograph=False)
        for function, spec in inputs.items()
    }
