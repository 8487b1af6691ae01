"""Seeded splits that are stratified by class and keep groups, and twins, on one side."""

import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import compress

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from data_prep.clips import Clip, Plan, whole_recordings
from drm_tf.data.description import Fold
from drm_tf.errors import UserError
from drm_tf.progress import say

DEFAULT_FOLDS = 5
VALIDATION_SHARE = 0.15
# With fewer, holding out a whole group would cost a quarter of the training clips or more.
MIN_GROUPS_FOR_VALIDATION = 5

# Names what each clip belongs to.
Grouping = Callable[[Sequence[Clip]], list[str]]


def cross_validation(count: int | None, seed: int, default: int = DEFAULT_FOLDS) -> Plan:
    """Tests each group once. Without a `count`, a small data set gets fewer folds."""

    def plan(clips: Sequence[Clip]) -> list[Fold]:
        largest_class = max(Counter(clip.label for clip in clips).values())
        wanted = count or max(2, min(default, count_groups(clips), largest_class))
        return [_testing(part, clips) for part in _deal(clips, _by_group, wanted, seed)]

    return plan


def random_halves(count: int | None, seed: int) -> Plan:
    """Tests on half of the groups, drawn anew for each fold."""

    def plan(clips: Sequence[Clip]) -> list[Fold]:
        seeds = np.random.default_rng(seed).integers(2**32, size=count or DEFAULT_FOLDS)
        return [_testing(_deal(clips, _by_group, 2, draw)[draw % 2], clips) for draw in seeds]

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


def sided(sides: Mapping[str, str]) -> Plan:
    """One fold, from whether each id is for `train`, `validation` or `test`."""
    train, validation, test = (
        tuple(id_ for id_, side in sides.items() if side == wanted)
        for wanted in ("train", "validation", "test")
    )
    if validation and not test:
        say(
            "The split has no test side, so its validation clips are tested on, and others are "
            "drawn from its training side."
        )
        validation, test = (), validation
    return listed([Fold(train, validation, test)])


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
        with_validation(fold, clips, seed + number)
        for number, fold in enumerate((*folds, _testing([], clips)))
    )
    return tuple(folds), final


def count_groups(clips: Sequence[Clip]) -> int:
    return _count(clips, _by_group)


def has_groups_to_spare(side: Sequence[Clip]) -> bool:
    """Whether validation can take whole subjects or recordings from this training side."""
    return _validation_grouping(side) is not _by_clip


def with_validation(fold: Fold, clips: Sequence[Clip], seed: int) -> Fold:
    if fold.validation:
        return fold
    ids = set(fold.train)
    side = [clip for clip in clips if clip.id in ids]
    classes = Counter(clip.label for clip in side)

    def cost(part: Sequence[Clip]) -> tuple[int, float]:
        classes_left = classes - Counter(clip.label for clip in part)
        return len(classes) - len(classes_left), abs(len(part) / len(side) - VALIDATION_SHARE)

    grouping = _validation_grouping(side)
    parts = min(round(1 / VALIDATION_SHARE), _count(side, grouping))
    if parts < 2:
        return _end_of_chain(side, fold.test)
    held_out = _testing(min(_deal(side, grouping, parts, seed), key=cost), side)
    return Fold(held_out.train, held_out.test, fold.test)


def _validation_grouping(side: Sequence[Clip]) -> Grouping:
    for grouping in (_by_group, _by_recording):
        if _count(side, grouping) >= MIN_GROUPS_FOR_VALIDATION:
            return grouping
    return _by_clip


def _end_of_chain(side: Sequence[Clip], test: tuple[str, ...]) -> Fold:
    """Where every clip overlaps the next, validates on the last few and drops their neighbours."""
    ordered = sorted(side, key=lambda clip: clip.view.span)
    held_out = ordered[-max(round(VALIDATION_SHARE * len(side)), 1) :]
    spent = {id_ for clip in held_out for id_ in (clip.id, *clip.twins)}
    train = tuple(clip.id for clip in side if clip.id not in spent)
    if not train:
        raise UserError(
            f"All of a fold's training clips, such as {side[0].origin}, share footage, so none "
            "can be held out for validation. Add clips of other footage."
        )
    return Fold(train, tuple(clip.id for clip in held_out), test)


def _deal(clips: Sequence[Clip], grouping: Grouping, parts: int, seed: int) -> list[list[Clip]]:
    """Deals whole groups into parts that have about the same mix of classes."""
    from sklearn.model_selection import StratifiedGroupKFold  # Reading labels is sooner without.

    names, groups = np.unique(_joined(clips, grouping), return_inverse=True)
    if len(names) < parts:
        raise UserError(
            f"{parts} folds need {parts} subjects or recordings, and there are {len(names)}, "
            "counting as one those that share footage. Ask for fewer folds, or add recordings, or "
            "give a CSV a `subject` or `fold` column."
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
    return len(set(_joined(clips, grouping)))


def _joined(clips: Sequence[Clip], grouping: Grouping) -> list[str]:
    """Each clip's group, where groups that twins link count as the first of them."""
    names = dict(zip((clip.id for clip in clips), grouping(clips), strict=True))
    linked = DisjointSet(names.values())
    for clip in clips:
        for twin in filter(names.__contains__, clip.twins):
            linked.merge(names[clip.id], names[twin])
    first = {linked[name]: name for name in sorted(linked, reverse=True)}
    return [first[linked[name]] for name in names.values()]


def _by_group(clips: Sequence[Clip]) -> list[str]:
    return [clip.group for clip in clips]


def _by_recording(clips: Sequence[Clip]) -> list[str]:
    whole = whole_recordings(clip.view.name for clip in clips)
    return [whole[clip.view.name] for clip in clips]


def _by_clip(clips: Sequence[Clip]) -> list[str]:
    return [clip.id for clip in clips]
