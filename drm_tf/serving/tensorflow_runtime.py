"""A model's TensorFlow signatures, with NumPy arrays going in and out. Opening one loads it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from drm_tf.data.windows import WINDOW_STEPS
from drm_tf.errors import UserError
from drm_tf.hardware import bfloat16_pays
from drm_tf.native_output import start_tensorflow
from drm_tf.runs.run import BFLOAT16_SUFFIX, Run, fold_folder
from drm_tf.serving.card import EXTRAS, Card
from drm_tf.serving.runtime import Explanation, Pictures, Runtime
from drm_tf.usage import command


class TensorFlowRuntime(Runtime):
    """The paper's model, and a modern one in format 2.

    Args:
        owner: Holds the weights, which live only as long as it does.
    """

    def __init__(
        self, folder: Path, card: Card, extras: Path, signatures: Mapping[str, Any], owner: object
    ) -> None:
        import tensorflow as tf

        from drm_tf.data.storage import to_stored_size

        super().__init__(folder, card, extras)
        self._signatures, self._owner = signatures, owner
        self._to_stored_size, self._to_tensor = to_stored_size, tf.constant
        self._suffix = (
            BFLOAT16_SUFFIX if bfloat16_pays(tf.config.get_visible_devices("GPU")) else ""
        )

    @staticmethod
    def of_export(version: Path, card: Card) -> "TensorFlowRuntime":
        start_tensorflow()
        import tensorflow as tf

        try:
            saved = tf.saved_model.load(str(version))
        except (OSError, IndexError, tf.errors.OpError) as error:
            raise UserError(
                f"The SavedModel in {version} is damaged. Copy it again, or rerun "
                f"{command('export')}."
            ) from error
        return TensorFlowRuntime(version, card, version / EXTRAS, saved.signatures, saved)

    @staticmethod
    def of_run(run: Run, card: Card) -> "TensorFlowRuntime":
        """With the signatures that its export would have."""
        start_tensorflow()
        from drm_tf.runs.signatures import signatures_of
        from drm_tf.runs.weights import trained_model

        module, functions = signatures_of(trained_model(run, card.fold), run.description)
        extras = fold_folder(run.folder, card.fold)
        return TensorFlowRuntime(run.folder, card, extras, functions, module)

    def prepare(self, image: np.ndarray) -> np.ndarray:
        """The signatures do the rest."""
        return self._to_stored_size(image)

    def extract(self, pictures: Pictures) -> np.ndarray:
        return self._call("extract", frames=np.stack(list(pictures))[None])["features"][0]

    def extract_next(self, pictures: Pictures, state: Any) -> tuple[np.ndarray, Any]:
        if not (signature := self._signatures.get("extract_next")):
            return super().extract_next(pictures, state)
        if state is None:
            traced = getattr(signature, "get_concrete_function", lambda: signature)()
            state = np.zeros((1, 0, traced.structured_outputs["state"].shape[2]), "float32")
        found = self._call("extract_next", frames=np.stack(list(pictures))[None], state=state)
        return found["features"][0], found["state"]

    def classify_features(self, features: np.ndarray) -> np.ndarray:
        signature = "classify_window" if features.shape[1] == WINDOW_STEPS else "classify"
        return self._call(signature, features=features)["probabilities"]

    def explain(self, pictures: Pictures) -> list[Explanation]:
        seen = self._call("explain", frames=np.stack(list(pictures))[None])
        return list(map(Explanation, seen["masks"][0, 1:], seen["transforms"][0], seen["flow"][0]))

    def _call(self, name: str, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        signature = self._signatures.get(name + self._suffix) or self._signatures[name]
        outputs = signature(**{key: self._to_tensor(value) for key, value in inputs.items()})
        return {key: value.numpy() for key, value in outputs.items()}
