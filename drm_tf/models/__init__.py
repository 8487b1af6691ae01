"""The whole model and its parts. Importing this registers them for `.keras` files."""

from drm_tf.models import building, format_2  # noqa: F401 (they import every part)
from drm_tf.models.heads import Head
from drm_tf.models.model import DualRelationModel

__all__ = ["DualRelationModel", "Head"]
