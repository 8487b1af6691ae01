"""Whether footage is like a model's training clips. Its probabilities mean nothing otherwise."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from drm_tf import files
from drm_tf.errors import UserError

FAMILIARITY_FILE = "familiarity.safetensors"
MAX_EXAMPLES = 512
MIN_GROUPS = 3
# A limit starts at this share of the held-out clips, and then leaves some room below.
TAIL = 0.05
LIKENESS_ROOM, CHANGE_ROOM = 0.75, 0.6


@dataclass(frozen=True)
class Familiarity:
    """Familiar footage looks like some training clip, and changes about as much as they do.

    It reads the head's first feature, which in both models is the global appearance.

    Attributes:
        examples: Training clips' mean looks, at length one, `[clips, size]`.
        limits: The least cosine to the nearest example, and the least change over time.
    """

    examples: np.ndarray
    limits: np.ndarray

    @staticmethod
    def fit(looks: np.ndarray, groups: Sequence[str]) -> "Familiarity":
        """From `[clips, steps, size]`. Each clip is held against those of the other groups."""
        examples, change = _summarize(looks)
        owners = np.array(groups if len(set(groups)) >= MIN_GROUPS else range(len(groups)))
        likeness = np.where(owners[:, None] == owners, -1, examples @ examples.T).max(axis=1)
        low, usual = np.quantile(likeness, [TAIL, 0.5])
        # A few clips show too little of the spread, so the room also follows the usual distance.
        room = LIKENESS_ROOM * max(usual - low, (1 - usual) / 2)
        return Familiarity(
            examples, np.array([low - room, CHANGE_ROOM * np.quantile(change, TAIL)])
        )

    def of(self, features: np.ndarray) -> np.ndarray:
        """A bool for each of `[clips, steps, size]`, as an export's `extract` gives them."""
        looks, change = _summarize(features[..., : self.examples.shape[1]])
        return ((looks @ self.examples.T).max(axis=1) >= self.limits[0]) & (
            change >= self.limits[1]
        )

    def save(self, folder: Path) -> None:
        files.write_bytes(folder / FAMILIARITY_FILE, safetensors.numpy.save(asdict(self)))

    @staticmethod
    def load(folder: Path) -> "Familiarity | None":
        """None for a model of whole recordings, and for one stored in format 1."""
        path = folder / FAMILIARITY_FILE
        try:
            return Familiarity(**safetensors.numpy.load_file(path)) if path.exists() else None
        except safetensors.SafetensorError as error:
            raise UserError(
                f"{path} is damaged ({error}). Restore it, or make it again."
            ) from error


def _summarize(looks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each clip's mean look at length one, and its spread over time as a share of that length."""
    looks = looks.astype("float32")
    means = looks.mean(axis=1)
    lengths = np.linalg.norm(means, axis=1) + 1e-12
    return means / lengths[:, None], np.linalg.norm(looks.std(axis=1), axis=1) / lengths
