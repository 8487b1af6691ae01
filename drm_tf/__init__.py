"""Deep Dual Relation Modeling for egocentric interaction recognition."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from drm_tf.models import DualRelationModel


def load_model(run: str | Path, fold: int | str | None = None) -> "DualRelationModel":
    """A run's `keras.Model`, from uint8 RGB `[batch, 20, height, width, 3]` to logits.

    Args:
        fold: A number, or "final". By default the final model, else the lowest finished fold.
    """
    # Imported here, so that the commands start without Keras.
    from drm_tf.native_output import skip_cuda_notice
    from drm_tf.runs.run import Run
    from drm_tf.runs.weights import trained_model

    skip_cuda_notice()
    return trained_model(Run(Path(run)), None if fold is None else str(fold))
