"""Finding recordings that are copies of each other, whole or in part, from their pieces."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import combinations

import numpy as np

from data_prep.clips import Footage, Piece, Summary
from drm_tf.data import sketches
from drm_tf.data.description import Fold
from drm_tf.errors import UserError
from drm_tf.usage import bare_flag, plain_flag
from drm_tf.wording import some

# One pair of pieces can match by chance, and a title sequence opens unrelated recordings. So at
# one shift in time, copies match in this share of the pieces that meet, or else in this many.
MIN_SHARE, PLENTY = 0.3, 8


def find_copies(
    pieces: Sequence[Piece],
    summaries: Mapping[Footage, Summary],
    distinct: Sequence[Sequence[str]],
) -> dict[str, list[str]]:
    """For each video that shares footage with others, by name, the names of those.

    Args:
        distinct: Pairs of names that the user says are different footage.
    """
    names = {piece.view.name for piece in pieces}
    if unknown := [name for pair in distinct for name in pair if name not in names]:
        raise UserError(
            f"{bare_flag('--distinct')} names {unknown[0]!r}, and no usable recording has that "
            f"name. They are {some(sorted(map(repr, names)))}."
        )
    views = [(piece.view.name, view) for piece in pieces for view in piece.views]
    pairs = _alike(views, summaries)
    digests = defaultdict(list)
    for name, view in views:
        digests[name, view.path].append(summaries[view].digest)
    # One file under two names, or the very same pixels, is a copy even where nothing moves.
    same: dict[Hashable, set[str]] = defaultdict(set)
    for (name, path), pixels in digests.items():
        same[path.resolve()].add(name)
        same[tuple(pixels)].add(name)
    pairs |= {frozenset(pair) for group in same.values() for pair in combinations(group, 2)}
    pairs -= set(map(frozenset, distinct))
    copies = defaultdict(list)
    for one, other in sorted(map(sorted, pairs)):
        copies[one].append(other)
        copies[other].append(one)
    return dict(copies)


def check_copies(
    copies: Mapping[str, Sequence[str]], pieces: Sequence[Piece], folds: Sequence[Fold]
) -> list[str]:
    """Refuses a user's folds that part copies. Returns a note on the copies that remain."""
    pairs = [(one, other) for one, others in copies.items() for other in others if one < other]
    name = {piece.id: piece.view.name for piece in pieces}
    for fold in folds:
        sides = defaultdict(set)
        for side, ids in enumerate((fold.train, fold.validation, fold.test)):
            for id_ in ids:
                sides[name[id_]].add(side)
        parted = [
            (a, b) for a, b in pairs if sides[a] and sides[b] and len(sides[a] | sides[b]) > 1
        ]
        if parted:
            listing = "".join(
                f"\n  {one} and {other} ({plain_flag('--distinct', one, other)})"
                for one, other in parted
            )
            raise UserError(
                "These recordings share footage, yet your split puts them on different sides:"
                f"{listing}\n"
                "Give each pair the same fold or split, or remove one. If a pair is really "
                "different footage, add the flag beside it."
            )
    listed = some([f"{one} and {other}" for one, other in pairs], "; ")
    note = f"{len(pairs)} pair(s) of recordings share footage, and stay on one side: {listed}."
    return [note] if pairs else []


def _alike(
    views: Sequence[tuple[str, Footage]], summaries: Mapping[Footage, Summary]
) -> set[frozenset[str]]:
    # A still scene looks the same whenever it was filmed.
    moving = [
        (name, view)
        for name, view in views
        if sketches.change_in(summaries[view].sketch) > sketches.MIN_CHANGE
    ]
    starts = defaultdict(list)
    for name, view in moving:
        starts[name].append(view.span.start)
    found = defaultdict(list)
    prints = [summaries[view].sketch for _, view in moving]
    pairs = sketches.matches(prints) if len(starts) > 1 else []
    # What recurs within a recording, such as a fan, is part of the scene.
    recurring = {
        place for a, b in pairs if moving[a][1].path == moving[b][1].path for place in (a, b)
    }
    for pair in filter(recurring.isdisjoint, pairs):
        (one, ours), (other, theirs) = (moving[place] for place in pair)
        if one != other:
            found[one, other].append((ours.span.start, theirs.span.start))
    length = views[0][1].span.end - views[0][1].span.start
    return {
        frozenset((one, other))
        for (one, other), matched in found.items()
        if _keep_in_step(np.array(matched), np.array(starts[one]), starts[other], length)
    }


def _keep_in_step(
    matched: np.ndarray, ours: np.ndarray, theirs: Sequence[float], length: float
) -> bool:
    """Whether enough of the `[pairs, 2]` starts of matching pieces lie one shift apart."""
    shifts = matched[:, 1] - matched[:, 0]
    first, last = theirs[0] - length / 2, theirs[-1] + length / 2
    for shift in np.unique(shifts.round(2)):
        agreeing = len(np.unique(matched[abs(shifts - shift) < length, 0]))
        inside = (first < ours + shift) & (ours + shift < last)
        meeting = min(int(inside.sum()), len(theirs))
        if agreeing >= min(max(MIN_SHARE * meeting, 2), PLENTY, len(ours), len(theirs)):
            return True
    return False
