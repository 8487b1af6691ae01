"""Seeded splits that are stratified by class and keep each group on one side."""

import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from operator import attrgetter

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from data_prep.clips import Clip, Plan
from drm_tf.data.description import Fold
from drm_tf.errors import UserError

DEFAULT_FOLDS = 5
VALIDATION_SHARE = 0.15
# With fewer, holding out a whole group would cost a quarter of the training clips or more.
MIN_GROUPS_FOR_VALIDATION = 5

Grouping = Callable[[Clip], str]
BY_GROUP, BY_RECORDING, BY_CLIP = attrgetter("group"), attrgetter("view.name"), attrgetter("id")


def cross_validation(count: int | None, seed: int, default: int = DEFAULT_FOLDS) -> Plan:
    """Tests each group once. Without a `count`, a small data set gets fewer folds."""

    def plan(clips: Sequence[Clip]) -> list[Fold]:
        largest_class = max(Counter(clip.label for clip in clips).values())
        wanted = count or max(2, min(default, _count(clips, BY_GROUP), largest_class))
        return [_testing(part, clips) for part in _deal(clips, BY_GROUP, wanted, seed)]

    return plan


def random_halves(count: int | None, seed: int) -> Plan:
    """Tests on half of the groups, drawn anew for each fold."""

    def plan(clips: Sequence[Clip]) -> list[Fold]:
        seeds = np.random.default_rng(seed).integers(2**32, size=count or DEFAULT_FOLDS)
        return [_testing(_deal(clips, BY_GROUP, 2, draw)[draw % 2], clips) for draw in seeds]

    return plan


def numbered(numbers: Mapping[str, int]) -> Plan:
    """Tests each clip in the fold whose number its id has."""

    def plan(clips: Sequence[Clip]) -> list[Fold]:
        return [
            _testing([clip for clip in clips if numbers[clip.id] == number], clips)
            for number in sorted(set(numbers.values()))
        ]

    return plan


def listed(folds: Sequence[Fold]) -> Plan:
    """Keeps the given sides, less the clips that were left out."""

    def plan(clips: Sequence[Clip]) -> list[Fold]:
        def kept(side: Sequence[str]) -> tuple[str, ...]:
            wanted = set(side)
            return tuple(clip.id for clip in clips if clip.id in wanted)

        return [Fold(kept(fold.train), kept(fold.validation), kept(fold.test)) for fold in folds]

    return plan


def split(clips: Sequence[Clip], plan: Plan, seed: int) -> tuple[tuple[Fold, ...], Fold]:
    """The plan's folds and the final model's split, each with its validation clips."""
    folds = plan(clips)
    for number, fold in enumerate(folds, 1):
        if not fold.test or len(fold.train) + len(fold.validation) < 2 or not fold.train:
            raise UserError(
                f"Fold {number} has {len(fold.train)} clip(s) to train on and {len(fold.test)} to "
                "test on, and needs at least two and one. Add clips, or change the folds."
            )
    # With one seed for all, most folds would hold out the same groups.
    *folds, final = (
        _with_validation(fold, clips, seed + number)
        for number, fold in enumerate((*folds, _testing([], clips)))
    )
    return tuple(folds), final


def _with_validation(fold: Fold, clips: Sequence[Clip], seed: int) -> Fold:
    if fold.validation:
        return fold
    ids = set(fold.train)
    side = [clip for clip in clips if clip.id in ids]
    classes = Counter(clip.label for clip in side)

    def cost(part: Sequence[Clip]) -> tuple[int, float]:
        classes_left = classes - Counter(clip.label for clip in part)
        return len(classes) - len(classes_left), abs(len(part) / len(side) - VALIDATION_SHARE)

    groupings = [
        grouping
        for grouping in (BY_GROUP, BY_RECORDING)
        if _count(side, grouping) >= MIN_GROUPS_FOR_VALIDATION
    ]
    grouping = groupings[0] if groupings else BY_CLIP
    parts = min(round(1 / VALIDATION_SHARE), _count(side, grouping))
    held_out = _testing(min(_deal(side, grouping, parts, seed), key=cost), side)
    return Fold(held_out.train, held_out.test, fold.test)


def _deal(clips: Sequence[Clip], grouping: Grouping, parts: int, seed: int) -> list[list[Clip]]:
    """Deals whole groups into parts that have about the same mix of classes."""
    names, groups = np.unique([grouping(clip) for clip in clips], return_inverse=True)
    if len(names) < parts:
        raise UserError(
            f"{parts} folds need {parts} subjects or recordings, and there are {len(names)}. Ask "
            "for fewer folds, or add recordings, or give a CSV a `subject` or `fold` column."
        )
    # The splitter breaks ties by group number, so renumbering the groups is what the seed does.
    groups = np.random.default_rng(seed).permutation(len(names))[groups]
    labels = [clip.label for clip in clips]
    if max(Counter(labels).values()) >= parts:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # About rare classes.
            splits = list(StratifiedGroupKFold(parts).split(labels, labels, groups))
        if all(len(members) for _, members in splits):
            return [[clips[index] for index in members] for _, members in splits]
    # Too few clips to stratify.
    return [list(compress(clips, groups % parts == part)) for part in range(parts)]


def _testing(part: Sequence[Clip], clips: Sequence[Clip]) -> Fold:
    test = dict.fromkeys(clip.id for clip in part)
    return Fold(tuple(clip.id for clip in clips if clip.id not in test), (), tuple(test))


def _count(clips: Sequence[Clip], grouping: Grouping) -> int:
    return len({grouping(clip) for clip in clips})
