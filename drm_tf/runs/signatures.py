"""A run's model as a SavedModel's signatures, with the preparation and the class names inside."""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from drm_tf.data.augmentation import resize_frames
from drm_tf.data.pipeline import image_spec
from drm_tf.data.sampling import FRAMES, STORED_HEIGHT, STORED_WIDTH
from drm_tf.data.storage import decode_frame, encode_frame, shrink_frames, to_uint8
from drm_tf.data.video.frames import MAX_SIDE
from drm_tf.layers.maps import per_frame
from drm_tf.models import DualRelationModel
from drm_tf.models.building import in_bfloat16
from drm_tf.models.encoders import DEEP_MAP, Encoder, LearnedEncoder, Tensors
from drm_tf.models.modern import ModernEncoder
from drm_tf.runs.run import BFLOAT16_SUFFIX, DataSummary, RunDescription
from drm_tf.settings import InputSettings

PARALLEL_FRAMES = 32
# The signatures that get a twin in bfloat16.
WITH_TWINS = {"serving_default", "serving_jpegs", "extract", "extract_next"}


def signatures_of(
    model: DualRelationModel, run: RunDescription
) -> tuple[tf.Module, dict[str, Any]]:
    """A module that holds the weights, and the functions by name, as docs/export.md has them."""
    settings, backbones = run.settings, {"": model.backbone}
    if model.backbone.runs_in_bfloat16 and not settings.is_fitted:
        backbones[BFLOAT16_SUFFIX] = in_bfloat16(model.backbone, settings)
    module = tf.Module()
    functions: dict[str, Any] = {}
    parts: list[keras.Model] = [*backbones.values(), model.encoder, model.head]
    module.weights = [weight.value for part in parts for weight in part.weights]
    # The solver and each backbone are one function, so that they are stored and loaded once.
    solve = _solver(model.encoder, settings.input)
    for suffix, backbone in backbones.items():
        shared = tf.function(backbone, [image_spec(settings.input)], autograph=False)
        made = _signatures(model.with_backbone(shared), solve, run)
        names = made.keys() & WITH_TWINS if suffix else made.keys()
        functions |= {name + suffix: made[name] for name in sorted(names)}
    return module, functions


def answers(logits: tf.Tensor, data: DataSummary) -> Tensors:
    """`probabilities` and `label`. With several tiers, each has its own, as in `child/label`."""
    by_prefix = {f"{tier.name}/": tier.classes for tier in data.tiers}
    if len(by_prefix) < 2:
        by_prefix = {"": data.tiers[0].classes if data.tiers else data.classes}
    found = {}
    parts = tf.split(logits, list(map(len, by_prefix.values())), axis=-1)
    for (prefix, classes), own in zip(by_prefix.items(), parts, strict=True):
        found[f"{prefix}probabilities"] = tf.nn.softmax(own)
        found[f"{prefix}label"] = tf.gather(tf.constant(classes), tf.argmax(own, axis=-1))
    return found


def prepared(images: tf.Tensor, run: RunDescription) -> tf.Tensor:
    """uint8 `[images, h, w, 3]` to the input size, as the run's training took its frames there."""
    size = run.settings.input
    if run.data.from_records:
        images = tf.map_fn(
            lambda image: decode_frame(encode_frame(image)),
            shrink_frames(images),
            parallel_iterations=PARALLEL_FRAMES,
        )
        images = tf.ensure_shape(images, (None, STORED_HEIGHT, STORED_WIDTH, 3))
    return (
        _by_halves(images, size)
        if run.settings.is_fitted
        else to_uint8(resize_frames(images, size))
    )


def _by_halves(images: tf.Tensor, size: InputSettings) -> tf.Tensor:
    """As `Preparation.resize`."""
    wanted = tf.constant([size.height, size.width])
    [images] = tf.while_loop(
        lambda images: tf.reduce_any(tf.shape(images)[1:3] != wanted),
        lambda images: [
            to_uint8(tf.image.resize(images, tf.maximum(tf.shape(images)[1:3] // 2, wanted)))
        ],
        [images],
        shape_invariants=[tf.TensorShape([None, None, None, 3])],
    )
    return tf.ensure_shape(images, (None, size.height, size.width, 3))


def _from_jpeg(jpeg: tf.Tensor, run: RunDescription) -> tf.Tensor:
    """Partly prepared, to one size, so that the pictures of one request may differ in size."""
    side = tf.reduce_max(tf.image.extract_jpeg_shape(jpeg))
    fits = tf.Assert(side <= MAX_SIDE, [f"A JPEG is over {MAX_SIDE} pixels a side. Scale it down."])
    with tf.control_dependencies([fits]):
        images = decode_frame(jpeg)[None]
        return (shrink_frames(images) if run.data.from_records else prepared(images, run))[0]


def _traced(*inputs: tf.TensorSpec) -> Callable[[Callable[..., Tensors]], Callable[..., Tensors]]:
    """A function that is traced once is stored once, however many signatures call it."""
    return partial(tf.function, input_signature=inputs, autograph=False)


def _solver(encoder: Encoder, size: InputSettings) -> Callable[..., Tensors]:
    """What the encoder finds from prepared frames alone, without the backbone."""
    if not isinstance(encoder, ModernEncoder):
        return lambda frames: {}
    return _traced(tf.TensorSpec([None, None, size.height, size.width, 3], tf.uint8))(encoder.solve)


def _signatures(
    model: DualRelationModel, solve: Callable[..., Tensors], run: RunDescription
) -> dict[str, Callable[..., Tensors]]:
    sizes = model.head.sizes
    clip = tf.TensorSpec([None, FRAMES, None, None, 3], tf.uint8, "frames")
    stretch = tf.TensorSpec([None, None, None, None, 3], tf.uint8, "frames")
    steps = tf.TensorSpec([None, model.head.steps, sum(sizes.values())], tf.float32, "features")
    prepare = partial(per_frame, prepared, run=run)

    def encode(frames: tf.Tensor, explain: bool = False) -> Tensors:
        pictures = prepare(frames)
        return model.encode({"frames": pictures, **solve(pictures)}, explain)

    @_traced(clip)
    def serving_default(frames: tf.Tensor) -> Tensors:
        features = made["extract"](frames)["features"]
        return made["classify"](tf.ensure_shape(features, steps.shape))

    @_traced(tf.TensorSpec([None, FRAMES], tf.string, "jpegs"))
    def serving_jpegs(jpegs: tf.Tensor) -> Tensors:
        frames = tf.map_fn(
            partial(_from_jpeg, run=run),
            tf.reshape(jpegs, [-1]),
            parallel_iterations=PARALLEL_FRAMES,
            fn_output_signature=tf.uint8,
        )
        return serving_default(tf.reshape(frames, [-1, FRAMES, *frames.shape[1:3], 3]))

    @_traced(stretch)
    def explain(frames: tf.Tensor) -> Tensors:
        found = encode(frames, explain=True)
        masks = found["masks"][..., 0]
        return {"masks": masks, "transforms": found["transforms"], "flow": found["local_flow"]}

    def classify(features: tf.Tensor) -> Tensors:
        return answers(model.classify_steps(features), run.data)

    made = {
        "serving_default": serving_default,
        "serving_jpegs": serving_jpegs,
        "explain": explain,
        "classify": _traced(steps)(classify),
    }
    if model.head.labels_moments:
        window = tf.TensorSpec([None, run.window_steps, steps.shape[2]], name="features")
        made["classify_window"] = _traced(window)(classify)
    if not isinstance(model.encoder, LearnedEncoder):
        # Its backbone never looks at the first frame, so a frame that two calls share costs little.
        made["extract"] = _traced(stretch)(lambda frames: {"features": model.steps(encode(frames))})
        return made

    maps = model.backbone.get_concrete_function().structured_outputs
    carried = sorted({DEEP_MAP, f"stride{model.encoder.motion.stride}"})
    shapes = {name: maps[name].shape[1:] for name in carried}
    lengths = [shape.num_elements() for shape in shapes.values()]

    @_traced(stretch, tf.TensorSpec([None, None, sum(lengths)], name="state"))
    def extract_next(frames: tf.Tensor, state: tf.Tensor) -> Tensors:
        """The state holds the maps of the frame before, flattened, or of no frame at first."""
        new = per_frame(model.backbone, prepare(frames))
        batch, before = tf.shape(state)[0], tf.shape(state)[1]
        known, last = {}, []
        for name, flat in zip(shapes, tf.split(state, lengths, axis=-1), strict=True):
            earlier = tf.reshape(flat, [batch, before, *shapes[name]])
            known[name] = tf.concat([earlier, tf.cast(new[name], tf.float32)], axis=1)
            last.append(tf.reshape(known[name][:, -1], [batch, 1, flat.shape[2]]))
        return {"features": model.steps(model.encode(known)), "state": tf.concat(last, axis=-1)}

    @_traced(stretch)
    def extract(frames: tf.Tensor) -> Tensors:
        nothing = tf.zeros([tf.shape(frames)[0], 0, sum(lengths)])
        return {"features": extract_next(frames, nothing)["features"]}

    made |= {"extract": extract, "extract_next": extract_next}
    return made
