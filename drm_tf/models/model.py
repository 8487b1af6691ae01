"""A model is an extractor and a head. This builds one from the settings."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import keras

from drm_tf.data.optical_flow import FIELDS_PER_STACK
from drm_tf.layers import AttentionHead, Correlation, MotionLayer
from drm_tf.layers.attention import DEEPEST_STRIDE
from drm_tf.layers.maps import Tensor, any_map
from drm_tf.models import baselines
from drm_tf.models.backbone import ARCHITECTURES, ResNet
from drm_tf.models.extractor import PARTS, Extractor, Intermediates
from drm_tf.models.heads import Head, InteractiveHead
from drm_tf.settings import SECOND_VIEW, Settings

# In the order of the data's flow. Each name is also a section of the settings.
MODULES = ("backbone", "attention", "motion", "head")

HEADS: dict[str, Callable[..., Head]] = {
    "interactive": InteractiveHead,
    "lrcn": baselines.LRCN,
    "trn": baselines.TRN,
    "frame_average": baselines.FrameAverage,
}


@dataclass(frozen=True)
class Model:
    settings: Settings
    extractor: Extractor
    head: Head

    def analyze(self, batch: Mapping[str, Tensor]) -> Intermediates:
        return Intermediates(self.extractor, batch)

    def logits(self, found: Intermediates) -> Tensor:
        """`[batch, classes]`, with dropout if the batch brings `noise`."""
        features = {name: found[name] for name in self.head.sizes}
        return self.head(features, noise=found.batch.get("noise"))

    def variables(self, modules: Collection[str] = MODULES) -> list[keras.Variable]:
        layers = [
            self.head if name == "head" else getattr(self.extractor, name) for name in modules
        ]
        return [variable for layer in layers for variable in layer.weights]

    @property
    def is_baseline(self) -> bool:
        """Whether the head reads the backbone directly, without attention or motion."""
        return baselines.INPUT in self.head.sizes

    @property
    def view_prefixes(self) -> tuple[str, ...]:
        return ("", SECOND_VIEW) if self.settings.head.reads_second_view else ("",)


def build_model(settings: Settings, classes: int, seed: int = 0) -> Model:
    """A model with random weights. Each module's depend only on the seed and its own settings."""
    previous_policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy(settings.training.precision)
    try:
        extractor = _build_extractor(settings, seed)
        keras.utils.set_random_seed(seed + 3)
        head = HEADS[settings.head.kind](settings.head, _input_sizes(settings, extractor), classes)
        head.build()
    finally:
        keras.config.set_dtype_policy(previous_policy)
    return Model(settings, extractor, head)


def _build_extractor(settings: Settings, seed: int) -> Extractor:
    # A random backbone is the same in every fold, as a pretrained one is.
    keras.utils.set_random_seed(0)
    backbone = ResNet(ARCHITECTURES[settings.backbone.architecture], name="backbone")
    backbone.build(any_map(2 * FIELDS_PER_STACK if settings.input.optical_flow else 3))

    keras.utils.set_random_seed(seed + 1)
    skip_strides = settings.attention.skip_strides
    attention = AttentionHead(settings.attention.width, skip_strides, name="attention")
    attention.build([any_map(backbone.channels(each)) for each in (DEEPEST_STRIDE, *skip_strides)])

    keras.utils.set_random_seed(seed + 2)
    config, stride = settings.motion, settings.motion.correlation_stride
    correlation = Correlation(config.max_displacement, name="correlation")
    motion = MotionLayer(config.width, stride, config.pool_with_position, name="motion")
    cells = (settings.input.height // stride, settings.input.width // stride)
    motion.build([(None, *cells, correlation.offsets), any_map(1)])
    return Extractor(backbone, attention, correlation, motion, settings.head.pool_with_reference)


def _input_sizes(settings: Settings, extractor: Extractor) -> dict[str, int]:
    appearance = extractor.backbone.channels(DEEPEST_STRIDE)
    if settings.head.kind != "interactive":
        return {baselines.INPUT: appearance}
    sizes = dict(zip(PARTS, (appearance, extractor.motion.feature_size) * 2, strict=True))
    return {
        name: sizes[name.removeprefix(SECOND_VIEW)]
        for block in settings.head.blocks
        for name in block
    }
