"""The whole model and its parts. Importing this registers them for `.keras` files."""

from drm_tf.models import building  # noqa: F401 (it imports every part)
from drm_tf.models.heads import Head
from drm_tf.models.model import DualRelationModel

__all__ = ["DualRelationModel", "Head"]
