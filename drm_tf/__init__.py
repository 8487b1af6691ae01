"""Deep Dual Relation Modeling for egocentric interaction recognition."""

from typing import TYPE_CHECKING, Any

from drm_tf.api import agree, evaluate, export, load_model, prepare, summarize, train

if TYPE_CHECKING:
    from drm_tf.serving.recognizer import Recognizer
    from drm_tf.teaching.study import Study

__all__ = [
    "Recognizer",
    "Study",
    "agree",
    "evaluate",
    "export",
    "load_model",
    "prepare",
    "summarize",
    "train",
]


def __getattr__(name: str) -> Any:
    """Imports the video libraries only for a program that asks for them."""
    if name == "Recognizer":
        from drm_tf.serving.recognizer import Recognizer

        return Recognizer
    if name == "Study":
        from drm_tf.teaching.study import Study

        return Study
    raise AttributeError(f"module 'drm_tf' has no attribute {name!r}")
