"""Eq. 17: which of the model's results each loss term reads."""

from collections.abc import Callable

from keras import ops

from drm_tf import losses
from drm_tf.layers.maps import Tensor
from drm_tf.layers.warping import source_points
from drm_tf.models.extractor import Intermediates, per_frame
from drm_tf.models.model import Model


def classification(model: Model, found: Intermediates) -> Tensor:
    return found["class_weight"] * losses.classification_loss(model.logits(found), found["label"])


def segmentation(model: Model, found: Intermediates) -> Tensor:
    logits = found.mask_logits[0 if model.settings.segmentation.include_coarse else 1 :]
    return ops.mean(per_frame(losses.segmentation_loss, logits, found.reference_masks), axis=1)


def reconstruction(model: Model, found: Intermediates) -> Tensor:
    config = model.settings.reconstruction
    masks = ops.stop_gradient(found.masks) if config.detach_mask else found.masks
    scales = (1, 2, 4) if config.multiscale else (1,)

    def loss(previous: Tensor, current: Tensor, transform: Tensor, local_flow: Tensor) -> Tensor:
        points = source_points(transform, local_flow)
        return losses.reconstruction_loss(previous, current, points, scales, config.in_frame_only)

    images, local_flow = found.images, masks[:, 1:] * found.fields
    return ops.mean(per_frame(loss, images[:, :-1], images[:, 1:], found.transforms, local_flow), 1)


def smoothness(model: Model, found: Intermediates) -> Tensor:
    return ops.mean(per_frame(losses.smoothness_loss, found.fields), axis=1)


# Each gives `[batch]`. Its weight is in the section of the settings that has its name.
TERMS: dict[str, Callable[[Model, Intermediates], Tensor]] = {
    term.__name__: term for term in (classification, segmentation, reconstruction, smoothness)
}
