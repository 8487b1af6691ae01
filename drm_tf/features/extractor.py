"""From prepared pictures to the four features of each step, on every core."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from drm_tf import files
from drm_tf.data.preparation import Preparation
from drm_tf.features.graphs import GRAPHS_FILE, GraphsDescription, Outputs, open_graphs
from drm_tf.hardware import CORES
from drm_tf.modern import looks
from drm_tf.settings import FEATURES

# Raise this when a change to the code changes what a store would hold.
FEATURES_VERSION = 1
# Looks in one batch share the reading of the tower's weights. More than this gain nothing.
LOOKS_AT_ONCE = 4


@dataclass(frozen=True)
class Steps:
    """The features of consecutive steps, in float16. An appearance has a row for each look."""

    arrays: Mapping[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.arrays["global_motion"])

    def at(self, steps: np.ndarray, names: Iterable[str]) -> dict[str, np.ndarray]:
        """float32 `[*steps.shape, size]` for each of these features."""
        look = steps // looks.STEPS_PER_LOOK
        return {
            name: self.arrays[name][look if "appearance" in name else steps].astype(np.float32)
            for name in names
        }

    def rows(self, names: Iterable[str]) -> dict[str, np.ndarray]:
        return self.at(np.arange(len(self)), names)

    @staticmethod
    def joined(parts: Iterable["Steps"]) -> "Steps":
        """All parts but the last must hold whole looks."""
        pieces = [dict(part.arrays) for part in parts]
        return Steps({name: np.concatenate([p.pop(name) for p in pieces]) for name in FEATURES})


class Extractor:
    """Runs the graphs in a folder. A result never depends on what it was analysed with.

    Attributes:
        key: Changes with anything that changes the features.
    """

    def __init__(self, folder: Path, as_records: bool) -> None:
        graphs = files.read_json(folder / GRAPHS_FILE, GraphsDescription)
        self.folder, self.prepare = folder, Preparation(graphs.height, graphs.width, as_records)
        self.key = files.fingerprint(FEATURES_VERSION, graphs, as_records)
        self._tower, self._solver = open_graphs(folder)
        self._cores = ThreadPoolExecutor(CORES)

    def extract(self, pictures: Sequence[np.ndarray]) -> Steps:
        """From two or more pictures that `prepare` made."""
        found = self.analyze(pictures)
        return Steps({name: found[name].astype(np.float16) for name in FEATURES})

    def analyze(self, pictures: Sequence[np.ndarray]) -> Outputs:
        """The features, with each look's pooling `weights`, and each step's T and D."""
        pairs = (np.stack(pictures[n : n + 2]) for n in range(len(pictures) - 1))
        shown = np.stack(pictures[looks.LOOKS])
        size = min(-(-len(shown) // CORES), LOOKS_AT_ONCE)
        # The long tasks go first, and the short ones then even out the cores.
        looked = self._cores.map(self._tower, np.split(shown, range(size, len(shown), size)))
        solved = self._cores.map(self._solver, pairs)
        seen, steps = _joined(looked), _joined(solved)
        weights = looks.pooling_weights(np, steps["movement"][None])
        return steps | {
            "global_appearance": seen["summary"],
            "local_appearance": looks.pool(np, seen["cells"][None], weights)[0],
            "weights": weights[0],
        }


def _joined(results: Iterable[Outputs]) -> Outputs:
    listed = list(results)
    return {name: np.concatenate([each[name] for each in listed]) for name in listed[0]}
