"""The best path through a recording's moments, by segments, in time linear in their number.

A path earns its label's worth at each moment. Each segment pays for its start, for how unusual its
class is after the one before and for how unusual its length is, and earns the evidence of an edge
at its start. With a start's cost alone, this is Viterbi's plain smoothing.

Everything is batched over decodings, so that many can be tried at once. A state is a class, or
"unlabelled". Where order counts there is one of those for each class that it can follow.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from drm_tf.runs.results import Decoding

# Lengths are told apart up to this many steps. All longer ones are one, however long.
MAX_AGE = 96
# In nats, so that no length is ruled out.
MAX_LENGTH_COST = 6.0
ORDER_SHARE = 0.5


@dataclass(frozen=True)
class Costs:
    """What some decodings charge. All of them have the same `segments`.

    Attributes:
        lengths: `[decodings, states, ages]`, for ending a segment of this age.
        changes: `[decodings, to, from]`.
        edge_weights: `[decodings, 1]`.
        labels: Each state's class, or the number of classes for "unlabelled".
    """

    lengths: np.ndarray
    changes: np.ndarray
    edge_weights: np.ndarray
    labels: np.ndarray

    @staticmethod
    def of(decodings: Sequence[Decoding], classes: int) -> "Costs":
        change, usual, edge = np.array(
            [(each.change_cost, each.usual_weight, each.edge_weight) for each in decodings],
            "float32",
        ).T[..., None, None]
        if segments := decodings[0].segments:
            means, spreads = np.array(segments.lengths).T[..., None]
            labels = np.minimum(np.arange(2 * classes), classes)
            strays = ((np.log(np.arange(1, MAX_AGE + 1)) - means) / spreads)[labels]
            strays[:, -1] = strays[:, -1].clip(0)  # The usual length may lie beyond the last age.
            lengths = np.minimum(strays**2 / 2, MAX_LENGTH_COST)
            follows, pauses = np.array(segments.successors).T, np.array(segments.pauses)
            chances = np.block(
                [[follows * (1 - pauses), follows], [np.diag(pauses), np.zeros_like(follows)]]
            )
        else:
            labels = np.arange(classes + 1)
            lengths, chances = np.zeros((classes + 1, 2)), np.ones((classes + 1, classes + 1))
        np.fill_diagonal(chances, 0)
        surprise = -np.log(np.where(chances > 0, chances, 1))
        changes = np.where(chances > 0, change + ORDER_SHARE * usual * surprise, np.inf)
        return Costs((usual * lengths).astype("f"), changes.astype("f"), edge[:, 0], labels)

    def start(self) -> np.ndarray:
        """The totals before the first moment, whose segment may be of any age."""
        return np.zeros_like(self.lengths)

    def advance(self, totals: np.ndarray, earnings: np.ndarray, edge: float) -> np.ndarray:
        """What the best path to each state and age has earned, one moment later.

        Args:
            earnings: `[decodings, classes + 1]`.
        """
        return self._advance(totals, earnings[:, self.labels], edge)[0]

    def told(self, totals: np.ndarray, label: int) -> np.ndarray:
        """The totals of only those paths that end in this label."""
        return np.where(self.labels[:, None] == label, totals, np.float32(-np.inf))

    def best_path(
        self, earnings: np.ndarray, edges: np.ndarray, totals: np.ndarray | None = None
    ) -> np.ndarray:
        """Labels `[moments, decodings]` from `[moments, decodings, classes + 1]` and `[moments]`.

        Args:
            totals: What `advance` gave for the moment before, if there was one.
        """
        totals = self.start() if totals is None else totals
        moments, oldest = len(earnings), totals.shape[2] - 1
        # For a change at each moment: the state that is left, and where each state's segment began.
        left, began = np.empty((2, moments, *totals.shape[:2]), "int32")
        oldest_began = np.full(totals.shape[:2], -1)
        for moment, earned in enumerate(earnings[..., self.labels]):
            replaced = totals[..., -2] > totals[..., -1]
            totals, ages, left[moment] = self._advance(totals, earned, edges[moment])
            began[moment] = np.where(ages == oldest, oldest_began, moment - 1 - ages)
            oldest_began[replaced] = moment - oldest
        # The last segment may yet grow to any length.
        totals = totals - np.minimum.accumulate(self.lengths[..., ::-1], axis=2)[..., ::-1]
        path = np.empty((moments, len(totals)), int)
        for n, own in enumerate(totals):
            state, age = np.unravel_index(own.argmax(), own.shape)
            first, stop = oldest_began[n, state] if age == oldest else moments - 1 - age, moments
            while first > 0:
                path[first:stop, n], state = state, left[first, n, state]
                first, stop = began[first, n, state], first
            path[:stop, n] = state
        return self.labels[path]

    def _advance(
        self, totals: np.ndarray, earned: np.ndarray, edge: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Also the best age at which each state ends, and the best state to begin each from."""
        ended, ages = _best(totals - self.lengths)
        begun, sources = _best(ended[:, None] - self.changes)
        # Only differences count, so this keeps the totals small.
        earned = earned - ended.max(axis=1, keepdims=True)
        later = np.empty_like(totals)
        later[..., 0] = begun + self.edge_weights * edge + earned
        np.add(totals[..., :-1], earned[..., None], out=later[..., 1:])
        np.maximum(later[..., -1], totals[..., -1] + earned, out=later[..., -1])
        return later, ages, sources


def _best(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The largest along the last axis, and its place. On a short axis `max` is the slower."""
    places = values.argmax(axis=-1)
    rows = np.arange(0, values.size, values.shape[-1]).reshape(places.shape)
    return values.take(rows + places), places
