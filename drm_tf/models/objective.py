"""Eq. 17: which of the model's results each loss term reads."""

from collections.abc import Callable, Mapping
from typing import Any

from keras import ops

from drm_tf import losses
from drm_tf.layers.maps import Tensor, per_frame
from drm_tf.models.encoders import Tensors
from drm_tf.models.model import DualRelationModel
from drm_tf.settings import Settings, Stage


def analyze(
    model: DualRelationModel,
    batch: Mapping[str, Any],
    classify: bool = True,
    explain: bool = False,
    training: bool = False,
) -> Tensors:
    """A batch's labels, with all that the model finds in the wearer's view, and its `logits`."""
    wearer, *others = batch["views"]
    found = {**batch, **model.encode(wearer, explain)}
    if classify:
        found["logits"] = model.classify([found, *map(model.encode, others)], training)
    return found


def signed_frames(found: Tensors) -> Tensor:
    """The frames in [-1, 1], as Eq. 5 takes them."""
    return ops.cast(found["frames"], "float32") / 127.5 - 1


def classification(found: Tensors, settings: Settings) -> Tensor:
    return found["class_weight"] * losses.classification_loss(found["logits"], found["label"])


def segmentation(found: Tensors, settings: Settings) -> Tensor:
    logits = found["mask_logits"][0 if settings.segmentation.include_coarse else 1 :]
    return ops.mean(per_frame(losses.segmentation_loss, logits, found["reference_masks"]), axis=1)


def reconstruction(found: Tensors, settings: Settings) -> Tensor:
    config, images = settings.reconstruction, signed_frames(found)
    masks = ops.stop_gradient(found["masks"]) if config.detach_mask else found["masks"]
    errors = per_frame(
        losses.reconstruction_loss,
        images[:, :-1],
        images[:, 1:],
        found["transforms"],
        masks[:, 1:] * found["fields"],
        scales=(1, 2, 4) if config.multiscale else (1,),
        in_frame_only=config.in_frame_only,
    )
    return ops.mean(errors, axis=1)


def smoothness(found: Tensors, settings: Settings) -> Tensor:
    return ops.mean(per_frame(losses.smoothness_loss, found["fields"]), axis=1)


# Each gives `[batch]`. Its weight is in the section of the settings that has its name.
TERMS: dict[str, Callable[[Tensors, Settings], Tensor]] = {
    term.__name__: term for term in (classification, segmentation, reconstruction, smoothness)
}


def total_loss(terms: Mapping[str, Tensor], settings: Settings, stage: Stage) -> Tensor:
    """Eq. 17, as far as the stage has its terms."""
    return sum(weight * terms[name] for name, weight in settings.loss_weights(stage).items())
