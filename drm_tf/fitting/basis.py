"""The span of some examples, in which a ridge is solved at a bounded cost for each other one."""

from collections.abc import Mapping

import numpy as np
from scipy import linalg

from drm_tf.fitting.examples import CHUNK, Windows
from drm_tf.modern.head import FittedHead, likeness


class Basis:
    """Nyström's method. The kernel is the blocks' weighted mean cosine, or else its `likeness`.

    Args:
        is_basis: Which of the windows span it.
        weights: Each block's, in the descriptor's order.

    Attributes:
        rows: Each window's coordinates `[windows, size]`, whose products are the kernel.
        name_scores: `[windows, outputs]`, from the same pass. Without names it has no columns.
    """

    def __init__(
        self,
        head: FittedHead,
        windows: Windows,
        is_basis: np.ndarray,
        weights: Mapping[str, float],
        is_linear: bool,
    ) -> None:
        self._head, self._is_linear, self._total = head, is_linear, sum(weights.values())
        sizes = [len(head.weights[f"centre/{name}"]) for name in weights]
        roots = np.sqrt(np.repeat([*weights.values()], sizes) / self._total, dtype="float32")
        outputs = head.weights["names"].shape[1] if "names" in head.weights else 0
        self.name_scores = np.zeros((len(windows), outputs), "float32")
        own = np.concatenate([self._describe(windows, n) for n in _chunked(is_basis)])
        own *= roots**2
        if not is_linear:
            own = own.astype("float16").astype("float32")  # As landmarks are stored.
        self._landmarks = own.T
        self.rows = np.empty((len(windows), len(own)), "float32")
        self._whiten, self.rows[is_basis] = self._factor(own / roots)
        for chosen in _chunked(~is_basis):
            cosines = self._describe(windows, chosen) @ self._landmarks
            self.rows[chosen] = self._link(cosines) @ self._whiten

    def weights_for(self, coefficients: np.ndarray) -> dict[str, np.ndarray]:
        """A head's, from `[size, outputs]` on the rows."""
        kernel = self._whiten @ coefficients
        if self._is_linear:
            return {"kernel": self._landmarks @ kernel}
        return {"kernel": kernel, "landmarks": self._landmarks}

    def _factor(self, spanning: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The map from likenesses to coordinates, and these descriptors' own coordinates."""
        products = self._total * self._link((spanning @ spanning.T).astype("float64"))
        jitter = 1e-4 * products.diagonal().mean() + 1e-9
        products[np.diag_indices_from(products)] += jitter
        factor = linalg.cholesky(products.T, overwrite_a=True, check_finite=False)
        inverse = linalg.lapack.dtrtri(factor)[0]
        return (self._total * inverse).astype("float32"), factor.T - jitter * inverse

    def _link(self, cosines: np.ndarray) -> np.ndarray:
        return cosines if self._is_linear else likeness(np, cosines)

    def _describe(self, windows: Windows, chosen: np.ndarray) -> np.ndarray:
        [chunk] = windows[chosen].chunks(self._head)
        if self.name_scores.size:
            self.name_scores[chosen] = self._head.name_scores(chunk)
        return self._head.descriptor(chunk)


def _chunked(is_chosen: np.ndarray) -> list[np.ndarray]:
    chosen = np.flatnonzero(is_chosen)
    return [chosen[start : start + CHUNK] for start in range(0, len(chosen), CHUNK)]
