"""The model with which a training begins."""

from drm_tf import files
from drm_tf.data.excerpts import seed_for
from drm_tf.models import DualRelationModel
from drm_tf.models.building import build_backbone, build_model
from drm_tf.training.job import FrozenBackbone, Training


def initial_backbone(training: Training) -> FrozenBackbone:
    """Made once, and shared by all of the workspace's trainings that begin with it."""
    space, settings, warm = training.workspace, training.settings, training.warm
    key = files.fingerprint(
        settings.backbone, settings.input, settings.training.precision, training.started_from
    )
    if key not in space.backbones:
        with space.devices.strategy.scope():
            backbone = build_backbone(settings)
        if warm:
            warm.load_backbone(backbone)
        else:
            backbone.load_pretrained(settings.backbone.weights)
        space.backbones[key] = FrozenBackbone(backbone, settings)
    return space.backbones[key]


def initial_model(training: Training) -> DualRelationModel:
    space, settings = training.workspace, training.settings
    records, shared = space.records.description, initial_backbone(training).layer
    with space.devices.strategy.scope():
        model = build_model(
            settings,
            len(records.classes),
            seed_for(training.seed, training.fold),
            shared if settings.freezes_backbone else None,
            records.step is not None,
        )
    if not settings.freezes_backbone:
        model.backbone.set_weights(shared.get_weights())
    if training.warm:
        training.warm.load_into(model, records.classes)
    return model
