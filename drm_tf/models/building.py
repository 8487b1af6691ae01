"""From settings to a model with random weights."""

import pkgutil
import random
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TypeVar

import keras
from keras import ops

from drm_tf.backbones import Backbone, ResNet, XClip
from drm_tf.backbones.resnet import ARCHITECTURES
from drm_tf.data.optical_flow import STACK_CHANNELS
from drm_tf.errors import UserError
from drm_tf.hub import XCLIP
from drm_tf.layers import AttentionHead, Correlation, MotionLayer
from drm_tf.layers.maps import any_map
from drm_tf.models import baselines
from drm_tf.models.encoders import (
    DEEP_MAP,
    FRAME_APPEARANCE,
    Encoder,
    LearnedEncoder,
    MeanEncoder,
)
from drm_tf.models.heads import Head, InteractiveHead
from drm_tf.models.model import DualRelationModel
from drm_tf.models.modern import ModernEncoder, ModernModel, RidgeHead
from drm_tf.modern.head import FittedHead
from drm_tf.settings import Settings

Base = TypeVar("Base")

HEADS: dict[str, type[Head]] = {
    "interactive": InteractiveHead,
    "lrcn": baselines.LRCN,
    "trn": baselines.TRN,
    "frame_average": baselines.FrameAverage,
}


def build_model(
    settings: Settings,
    classes: int,
    seed: int = 0,
    backbone: Backbone | None = None,
    labels_moments: bool = False,
) -> DualRelationModel:
    """Each module's weights depend only on the seed and its own settings.

    Args:
        backbone: One to share, in place of a new one.
    """
    backbone = backbone or build_backbone(settings)
    kind = HEADS.get(settings.head.kind) or _users_class(
        "head.kind", settings.head.kind, Head, HEADS
    )
    sources, precision = kind.sources(settings.head), settings.training.precision
    if FRAME_APPEARANCE in sources:
        encoder: Encoder = MeanEncoder(_channels(backbone, DEEP_MAP))
    else:
        encoder = _learned_encoder(settings, backbone, seed)
    with _building(precision, seed + 3):
        sizes = {name: encoder.sizes[feature] for name, (_, feature) in sources.items()}
        head = kind(settings.head, sizes, classes, labels_moments)
        head.build()
        return DualRelationModel(backbone, encoder, head, name="dual_relation_model")


def modern_model(settings: Settings, head: FittedHead) -> DualRelationModel:
    """Only its backbone has yet to be given its weights."""
    backbone = build_backbone(settings)
    return ModernModel(backbone, modern_encoder(backbone), RidgeHead.holding(head))


def modern_encoder(backbone: Backbone) -> ModernEncoder:
    _channels(backbone, DEEP_MAP)
    return ModernEncoder(backbone.channels)


def build_backbone(settings: Settings, precision: str | None = None) -> Backbone:
    name, size = settings.backbone.architecture, settings.input
    # A random backbone is the same in every fold, as a pretrained one is.
    with _building(precision or settings.training.precision, seed=0):
        if name in ARCHITECTURES:
            backbone = ResNet(name, STACK_CHANNELS if size.optical_flow else None, name="backbone")
            backbone.build(any_map(backbone.flow_channels or 3))
            return backbone
        if size.optical_flow:
            raise UserError(f"input.optical_flow needs one of {', '.join(ARCHITECTURES)}.")
        if name == XCLIP:
            return XClip(name="backbone")
        built_in = [*ARCHITECTURES, XCLIP]
        own = _users_class("backbone.architecture", name, Backbone, built_in)(name="backbone")
        own(ops.zeros((1, size.height, size.width, 3), "uint8"))
        return own


def in_bfloat16(backbone: Backbone, settings: Settings) -> Backbone:
    """A copy of the backbone as it now is."""
    twin = build_backbone(settings, "bfloat16")
    for copy, weight in zip(twin.weights, backbone.weights, strict=True):
        copy.assign(ops.cast(weight, copy.dtype))
    return twin


def _learned_encoder(settings: Settings, backbone: Backbone, seed: int) -> Encoder:
    precision, skips = settings.training.precision, settings.attention.skip_strides
    with _building(precision, seed + 1):
        attention = AttentionHead(settings.attention.width, skips, name="attention")
        maps = (DEEP_MAP, *(f"stride{each}" for each in skips))
        attention.build([any_map(_channels(backbone, name)) for name in maps])
    with _building(precision, seed + 2):
        config, stride = settings.motion, settings.motion.correlation_stride
        _channels(backbone, f"stride{stride}")
        correlation = Correlation(config.max_displacement, name="correlation")
        motion = MotionLayer(
            config.width, stride, config.pool_with_position, config.fit_camera, name="motion"
        )
        cells = (settings.input.height // stride, settings.input.width // stride)
        motion.build([(None, *cells, correlation.offsets), any_map(1)])
        channels, by_reference = backbone.channels[DEEP_MAP], settings.head.pool_with_reference
        return LearnedEncoder(attention, correlation, motion, channels, by_reference)


@contextmanager
def _building(precision: str, seed: int) -> Iterator[None]:
    """Layers take their precision and their seeds from global state, which is then put back."""
    policy, state = keras.config.dtype_policy(), random.getstate()
    keras.config.set_dtype_policy(precision)
    random.seed(seed)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(policy)
        random.setstate(state)


def _channels(backbone: Backbone, name: str) -> int:
    if name not in backbone.channels:
        raise UserError(
            f"The model needs a {name} map, and the backbone has {', '.join(backbone.channels)}. "
            "Change attention.skip_strides or motion.correlation_stride, or add the map."
        )
    return backbone.channels[name]


def _users_class(
    setting: str, name: str, base: type[Base], built_in: Collection[str]
) -> type[Base]:
    remedy = (
        f"Choose from {', '.join(built_in)}, or name a subclass of {base.__name__} as "
        "'module:Class', in a file in this folder or on PYTHONPATH."
    )
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"{setting} is {name!r} ({error}). {remedy}") from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(f"{setting} is {name!r}. {remedy}")
    return found
