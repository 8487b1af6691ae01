"""Splits of whole recordings. A side holds long stretches, and a margin lies between two sides."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import chain, groupby

import numpy as np

from data_prep.clips import Clip, LabelledVideo, Piece, Plan, Request
from data_prep.splits import folds
from drm_tf.data.description import Fold
from drm_tf.errors import UserError
from drm_tf.usage import bare_flag
from drm_tf.wording import some

# In pieces. Moments this close to each other look alike, and often belong to one action.
MARGIN = 2
# In pieces. A shorter stretch has few whole actions, and costs more in margins than it holds.
MIN_STRETCH = 8
PLACES_TRIED = 40

# For each video's name, the names of the videos that share footage with it.
Copies = Mapping[str, Collection[str]]


def split_pieces(
    videos: Sequence[LabelledVideo],
    pieces: Sequence[Piece],
    copies: Copies,
    plan: Plan,
    request: Request,
) -> tuple[tuple[Fold, ...], Fold]:
    """The folds and the final model's split. The plan deals the cuts, and pieces follow those."""
    coded = [piece for piece in pieces if piece.labels]
    cuts = _grouped_cuts(videos, copies, request.folds, len(coded))
    everything = Fold(tuple(cut.id for cut in cuts), (), ())
    splits = []
    for number, fold in enumerate([*plan(cuts), everything]):
        seed, training = request.seed + number, set(fold.train)
        if folds.has_groups_to_spare([cut for cut in cuts if cut.id in training]):
            fold = folds.with_validation(fold, cuts, seed)
        sides = map(set, (fold.train, fold.validation, fold.test))
        split = _with_margins(pieces, *({p.id for p in coded if p.cut in ids} for ids in sides))
        if split.train and not split.validation:
            split = _with_stretches(split, pieces, copies, seed)
        if not split.train or not split.validation:
            raise _too_short(videos)
        splits.append(split)
    if not all(split.test for split in splits[:-1]):
        raise _too_short(videos)
    return tuple(splits[:-1]), splits[-1]


def describe_split(pieces: Sequence[Piece], test_folds: Sequence[Fold]) -> list[str]:
    """Notes on folds that divide a recording, or that test a class which they don't train."""
    by_id = {piece.id: piece for piece in pieces}
    notes, divided = [], set()
    for number, fold in enumerate(test_folds, 1):
        train, test = ([by_id[id_] for id_ in side] for side in (fold.train, fold.test))
        divided |= {piece.series for piece in train} & {piece.series for piece in test}
        if unseen := _mix(test).keys() - _mix(train).keys():
            notes.append(f"Fold {number} has no training footage of {', '.join(sorted(unseen))}.")
    if divided:
        notes.append(
            f"The folds split {len(divided)} recording(s) by time, with a margin between the "
            "sides. Test and training share a scene and its people, so a new recording will "
            "score lower."
        )
    return notes


def _grouped_cuts(
    videos: Sequence[LabelledVideo], copies: Copies, wanted: int | None, pieces: int
) -> list[Clip]:
    """The cuts, in the widest groups of which there are enough to draw folds."""
    cuts = [cut for video in videos for cut in video.cuts]
    series = {video.recording.name: video.series for video in videos}
    first_cut = {video.recording.name: video.cuts[0].id for video in videos}
    series_cut = {video.series: video.cuts[0].id for video in videos}

    def linked(cut: Clip, *others: str) -> Clip:
        name = cut.view.name
        copied = [first_cut[each] for each in (name, *copies[name])] if copies.get(name) else []
        return replace(cut, twins=(*copied, *others))

    whole = [linked(cut, series_cut[series[cut.view.name]]) for cut in cuts]
    if folds.count_groups(whole) >= (wanted or 2):
        return whole
    # People may take turns in one recording, or one person be in all of them.
    by_recording = [replace(cut, group=series[cut.view.name]) for cut in whole]
    for grouped in ([linked(cut) for cut in cuts], by_recording):
        if folds.count_groups(grouped) > 1:
            return grouped
    if any(copies.values()):
        raise UserError(
            f"The recordings {some(list(copies))} share footage, and there is no other to test "
            "on. Remove the copies, and the one that is left will be split by time. If two are "
            f"really different footage, name them with {bare_flag('--distinct')}."
        )
    stretches = wanted or min(max(pieces // MIN_STRETCH, 2), folds.DEFAULT_FOLDS)
    if len(cuts) < stretches and (wanted or len(cuts) < 2):
        raise _too_short(videos)
    return [replace(cut, group=str(n * stretches // len(cuts))) for n, cut in enumerate(cuts)]


def _with_margins(
    pieces: Sequence[Piece], train: set[str], validation: set[str], test: set[str]
) -> Fold:
    """Testing keeps all of its pieces, and training gives way to both other sides."""
    near_test = _near(pieces, test)
    validation = validation - near_test
    train = train - near_test - _near(pieces, validation)
    return Fold(*(tuple(p.id for p in pieces if p.id in ids) for ids in (train, validation, test)))


def _near(pieces: Sequence[Piece], ids: set[str]) -> set[str]:
    return {
        other.id
        for place, piece in enumerate(pieces)
        if piece.id in ids
        for other in pieces[max(place - MARGIN, 0) : place + MARGIN + 1]
        if other.series == piece.series
    }


def _with_stretches(fold: Fold, pieces: Sequence[Piece], copies: Copies, seed: int) -> Fold:
    """Validates on a stretch from each of the longest runs of training pieces."""
    train = set(fold.train)
    runs = [
        list(run)
        for (_, is_training), run in groupby(pieces, lambda p: (p.series, p.id in train))
        if is_training
    ]
    left = _mix(list(chain(*runs)))
    overall = left.copy()
    # A stretch's copy can't be trained on, so recordings that have none go first.
    runs = [run for run in runs if not any(copies.get(p.view.name) for p in run)] or [
        max(runs, key=len)
    ]
    wanted = max(round(folds.VALIDATION_SHARE * len(train)), 1)
    runs = sorted(runs, key=len, reverse=True)[: max(wanted // MIN_STRETCH, 1)]
    share = min(wanted / sum(map(len, runs)), 1)
    random = np.random.default_rng(seed)
    held_out: list[Piece] = []
    for run in runs:
        length = math.ceil(share * len(run) - 1e-9)
        held, costs = _mix(held_out), {}
        for start in random.permutation(len(run) - length + 1)[:PLACES_TRIED].tolist():
            spent = _mix(run[max(start - MARGIN, 0) : start + length + MARGIN])
            mix = held + _mix(run[start : start + length])
            # Training keeps half of every class if it can. Then validation is like the whole.
            starved = sum(2 * (left[name] - spent[name]) < overall[name] for name in spent)
            likeness = sum(math.sqrt(mix[name] * overall[name]) for name in sorted(mix))
            costs[start] = (-len(left - spent), starved, -likeness)
        start = min(costs, key=costs.__getitem__)
        held_out += run[start : start + length]
        left -= _mix(run[max(start - MARGIN, 0) : start + length + MARGIN])
    copied = {name for piece in held_out for name in copies.get(piece.view.name, ())}
    train -= {piece.id for piece in pieces if piece.view.name in copied}
    return _with_margins(pieces, train, {piece.id for piece in held_out}, set(fold.test))


def _mix(pieces: Sequence[Piece]) -> Counter[str]:
    return Counter(chain.from_iterable(piece.labels for piece in pieces))


def _too_short(videos: Sequence[LabelledVideo]) -> UserError:
    if answers := sum(len(video.recording.answers) for video in videos):
        return UserError(
            f"{answers} answer(s) in {len(videos)} recording(s) are too few to learn from some and "
            "test on the others. Answer more questions. Records, which the paper's model needs, "
            "can't hold answers at all, so for those mark or check whole stretches."
        )
    seconds = sum(video.recording.coded_seconds for video in videos)
    spans = sum(len(video.recording.spans) for video in videos)
    return UserError(
        f"{len(videos)} recording(s) with {spans} span(s) in {seconds:.0f} labelled seconds leave "
        "a fold with nothing to train, validate or test on, once there is a margin between its "
        "sides. Label more, or change the folds, or take the spans as clips with "
        f"{bare_flag('--no-background')}."
    )
