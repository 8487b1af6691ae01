"""From a run folder to its trained model."""

from dataclasses import replace

from drm_tf.models.model import Model, build_model
from drm_tf.runs import weights
from drm_tf.runs.run import Run


def load_model(run: Run, fold: str | None = None) -> Model:
    """The fold's model, in float32 however it was trained."""
    path = run.model_file(run.choose_fold(fold))
    settings = run.description.settings
    settings = replace(settings, training=replace(settings.training, precision="float32"))
    model = build_model(settings, len(run.description.data.classes))
    weights.restore(model.variables(), weights.load(path))
    return model
