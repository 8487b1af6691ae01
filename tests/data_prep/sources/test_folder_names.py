import pytest

from data_prep.clips import Request
from data_prep.sources.custom import read_custom
from data_prep.sources.folder_names import read_subjects
from tests.data_prep.sources.annotations.samples import (
    ACTS,
    eaf,
)


@pytest.mark.parametrize(
    ("folders", "groups", "known"),
    [
        ("ann bob Val", "ann bob Val", True),
        ("mouse1 mouse2", "mouse1 mouse2", True),
        ("all/s01 all/s02", "s01 s02", True),
        ("ann/day1 ann/day2 bob/day1", "ann ann bob", True),
        ("week1/ann week1/bob week2/ann", "ann bob ann", True),
        ("cooking/p1 cooking/p2 play/p1", "p1 p2 p1", True),
        ("p1 p2 corrected/p1", "p1 p2 p1", True),
        ("P1_day1 P1_play P2_day1", "P1 P1 P2", True),
        ("ann_week1 annWeek2 bob_week1", "ann ann bob", True),
        ("originals/p1 corrected/p1 week2/p1", "p1 p1 p1", False),
        ("originals/ann corrected/ann", "ann ann", False),
        ("p1/cooking p1/play", "p1 p1", False),
        ("week1 week2", "week1 week2", False),
        ("2024-01-05 2024-01-12", "2024-01-05 2024-01-12", False),
        ("wave hug", "wave hug", False),
        ("originals corrected", "", False),
        ("cooking/ann play/ann play/bob", "cooking play play", False),
        ("ann later/ann", "ann later", False),
        ("ann1 ann2 bob1", "ann1 ann2 bob1", False),
        ("ann bob corrected", "ann bob", False),
    ],
)
def test_subjects_are_known_only_where_folders_can_only_be_people(folders, groups, known):
    found = read_subjects({path: path.split("/") for path in folders.split()}, ["hug"])
    assert (list(found.groups.values()), found.known) == (groups.split(), known)


def test_annotation_folders_of_one_person(put, film, tmp_path):
    for folder in ("originals/p1", "corrected/p1", "week2/p1"):
        put(f"{folder}/a.eaf", eaf(ACTS, "a.mp4"))
        film(f"{folder}/a.mp4")
    source = read_custom(Request("custom", tmp_path))
    assert {cut.group for video in source.recordings for cut in video.cuts} == {"p1"}
    clips = read_custom(Request("custom", tmp_path, background=False))
    assert len(clips.plan(clips.clips)) == 3 and not (source.subjects_known or clips.subjects_known)


@pytest.mark.parametrize(
    ("folder", "videos", "known"),
    [("{name}", "videos", False), ("{name}", "videos/{name}", True), ("p{n}", "videos", True)],
)
def test_named_folders_of_annotations_alone_may_be_coders(
    folder, videos, known, put, film, tmp_path
):
    for n, name in enumerate(("ann", "bob")):
        put(f"{folder}/{n}.eaf".format(n=n, name=name), eaf(ACTS))
        film(f"{videos}/{n}.mp4".format(name=name))
    source = read_custom(Request("custom", tmp_path))
    assert len(source.recordings) == 2 and source.subjects_known == known


def test_class_folders_by_day_are_kept_apart_but_are_not_people(put, tmp_path):
    for name in ("nod/day1/1", "nod/day2/1", "wave/day1/1"):
        put(f"{name}.mp4", "")
    source = read_custom(Request("custom", tmp_path))
    assert [clip.group for clip in source.clips] == ["day1", "day2", "day1"]
    assert not source.subjects_known
