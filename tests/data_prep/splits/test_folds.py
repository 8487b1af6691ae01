from collections import Counter
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from data_prep.clips import Clip, Footage
from data_prep.splits import folds
from drm_tf.data.description import Fold
from drm_tf.errors import UserError


def clips_of(pairs):
    """A clip, from a recording of its own, for each label and group."""
    return [
        Clip(str(index), str(label), str(group), "", Footage(Path(), str(index)))
        for index, (label, group) in enumerate(pairs)
    ]


def tally(clips, ids, field):
    return Counter(getattr(clips[int(id_)], field) for id_ in ids)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 11)), min_size=8), st.integers(0, 99))
def test_every_clip_is_tested_once_by_a_fold_that_never_saw_its_group(pairs, seed):
    clips = clips_of(pairs)
    assume(len({clip.group for clip in clips}) >= 4)
    ids = sorted(clip.id for clip in clips)
    splits, final = folds.split(clips, folds.cross_validation(4, seed), seed)
    assert sorted(id_ for fold in splits for id_ in fold.test) == ids
    assert len(splits) == 4 and final.test == ()
    for fold in (*splits, final):
        assert fold.train and fold.validation
        assert sorted(fold.train + fold.validation + fold.test) == ids
        train, validation, test = (set(tally(clips, side, "group")) for side in vars(fold).values())
        assert not (train | validation) & test
        assert len(train | validation) < 5 or not train & validation


def test_folds_and_validation_keep_the_mix_of_classes():
    clips = clips_of((index < 70, index) for index in range(105))
    splits, final = folds.split(clips, folds.cross_validation(None, 0), 0)
    assert [tally(clips, fold.test, "label") for fold in splits] == [{"True": 14, "False": 7}] * 5
    assert tally(clips, final.validation, "label") == {"True": 10, "False": 5}


@pytest.mark.parametrize("plan", [folds.cross_validation, folds.random_halves])
def test_the_seed_decides_the_folds(plan):
    clips = clips_of((label, group) for label in range(3) for group in range(12))
    first, again, other = (folds.split(clips, plan(3, seed), seed) for seed in (1, 1, 2))
    assert first == again != other
    assert len({fold.test for fold in first[0]}) == 3


def test_two_groups_each_give_some_validation_clips_rather_than_all():
    clips = clips_of((index % 2, index // 14) for index in range(42))
    fold = folds.split(clips, folds.cross_validation(None, 0), 0)[0][0]
    assert (len(fold.train), len(fold.validation), len(fold.test)) == (24, 4, 14)


def test_validation_spares_a_class_with_one_clip():
    clips = clips_of((index == 0, index) for index in range(8))
    for seed in range(8):
        assert "0" in folds.split(clips, folds.cross_validation(2, seed), seed)[1].train


def test_given_validation_clips_are_kept_and_missing_clips_left_out():
    clips = clips_of((index % 2, index) for index in range(4))
    splits, _ = folds.split(clips, folds.listed([Fold(("0", "1", "9"), ("2",), ("3",))]), 0)
    assert splits == (Fold(("0", "1"), ("2",), ("3",)),)


def test_too_few_groups_or_clips_are_explained():
    with pytest.raises(UserError, match=r"2 folds need 2 subjects or recordings, and there are 1"):
        folds.split(clips_of([(0, 0), (1, 0)] * 4), folds.cross_validation(None, 0), 0)
    with pytest.raises(UserError, match="Fold 1 has 1 clip"):
        folds.split(clips_of([(0, 0), (1, 1)]), folds.cross_validation(None, 0), 0)
