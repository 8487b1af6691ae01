"""An exported SavedModel, with NumPy arrays going in and out of its signatures."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import tensorflow as tf

from drm_tf import files
from drm_tf.data.windows import WINDOW_STEPS
from drm_tf.errors import UserError
from drm_tf.evaluation.familiarity import Familiarity
from drm_tf.hardware import bfloat16_pays
from drm_tf.native_output import skip_cuda_notice
from drm_tf.runs.seen import SEEN_FILE, SeenFootage
from drm_tf.serving.card import BFLOAT16_SUFFIX, EXTRAS, find_version, read_card
from drm_tf.usage import command


@dataclass(frozen=True)
class Explanation:
    """What the model sees in a frame, in pixels of its input size.

    Attributes:
        mask: `[height, width]`, in [0, 1].
        transform: `[2, 3]`, the camera's part of the map to the frame before.
        flow: `[height, width, 2]`, the interactor's part of that map.
    """

    mask: np.ndarray
    transform: np.ndarray
    flow: np.ndarray


class ExportedModel:
    """One version of an export. Frames are uint8 RGB `[time, height, width, 3]`."""

    def __init__(self, folder: Path) -> None:
        skip_cuda_notice()
        self.folder = version = find_version(folder)
        self.card, self.familiarity = read_card(version), Familiarity.load(version / EXTRAS)
        try:
            self._saved = tf.saved_model.load(str(version))
        except (OSError, IndexError, tf.errors.OpError) as error:
            raise UserError(
                f"The SavedModel in {version} is damaged. Copy it again, or rerun "
                f"{command('export')}."
            ) from error

    @cached_property
    def seen(self) -> SeenFootage | None:
        """The footage that it was trained on. An export in format 1 doesn't say."""
        path = self.folder / EXTRAS / SEEN_FILE
        return files.read_json(path, SeenFootage) if path.exists() else None

    def extract(self, frames: np.ndarray) -> np.ndarray:
        """Features `[time - 1, size]`: one row for each pair of neighbouring frames."""
        return self._call("extract", frames=frames[None])["features"][0]

    def extract_next(
        self, frames: np.ndarray, state: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Features of the steps that end at these frames, and the state for the next call."""
        if not (signature := self._saved.signatures.get("extract_next")):
            joined = frames if state is None else np.concatenate([state, frames])
            return self.extract(joined), frames[-1:]
        if state is None:
            state = np.zeros((1, 0, signature.structured_outputs["state"].shape[2]), "float32")
        found = self._call("extract_next", frames=frames[None], state=state)
        return found["features"][0], found["state"]

    def classify_features(self, features: np.ndarray) -> np.ndarray:
        """Probabilities `[batch, classes]` for `[batch, 19, size]`, or a recording's windows."""
        signature = "classify_window" if features.shape[1] == WINDOW_STEPS else "classify"
        return self._call(signature, features=features)["probabilities"]

    def explain(self, frames: np.ndarray) -> list[Explanation]:
        """Explains each frame but the first, which has no motion."""
        seen = self._call("explain", frames=frames[None])
        return list(map(Explanation, seen["masks"][0, 1:], seen["transforms"][0], seen["flow"][0]))

    def _call(self, signature: str, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        tensors = {name: tf.constant(value) for name, value in inputs.items()}
        if signature + BFLOAT16_SUFFIX in self._saved.signatures and bfloat16_pays():
            signature += BFLOAT16_SUFFIX
        outputs = self._saved.signatures[signature](**tensors)
        return {name: value.numpy() for name, value in outputs.items()}
