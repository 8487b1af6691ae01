from collections import Counter

import pytest

from data_prep.clips import Request
from data_prep.sources import read_source
from data_prep.splits import folds
from drm_tf.data.description import Fold
from drm_tf.data.video import Span
from drm_tf.errors import UserError


@pytest.fixture
def read(tmp_path):
    """Lists a data set of empty files: readers go by names alone."""

    def read(dataset, names, **options):
        for name in names:
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        return read_source(Request(dataset, tmp_path, **options), tmp_path / "out")

    return read


def described(source):
    return [(clip.id, clip.label, clip.group) for clip in source.clips]


def sizes(source):
    splits, _ = folds.split(source.clips, source.plan, 0)
    return [(len(fold.train + fold.validation), len(fold.test)) for fold in splits]


def listed_ids(folder):
    lines = (line for path in folder.glob("*list*") for line in path.read_text().splitlines())
    return {line.split()[0] for line in lines}


def test_class_folders_hold_videos_or_frames_and_strays_are_passed_over(read):
    clips = ["None/10.MOV", "None/9.mp4", "007/take/1.jpg", "Background/a.avi"]
    strays = [".DS_Store", "None/._9.mp4", "None/9.jpg", "None/GL01.LRV", "__MACOSX/None/9.mp4"]
    source = read("custom", clips + strays)
    assert [clip.id for clip in source.clips] == ["007/take", "Background/a", "None/9", "None/10"]
    assert [clip.label for clip in source.clips] == ["007", "Background", "None", "None"]
    assert (source.problems, source.background, source.subjects_known) == ([], "Background", False)


def test_subject_folders_group_clips_and_anything_out_of_place_is_a_problem(read):
    clips = ["nod/ann/1.mp4", "nod/bob/1.mp4", "wave/ann/1/1.png"]
    source = read("custom", [*clips, "wave/loose.mp4", "top.mp4", "shrug/notes.txt"])
    assert [clip.group for clip in source.clips] == ["ann", "bob", "ann"]
    assert {problem.origin for problem in source.problems} == {"wave/loose.mp4", "top.mp4", "shrug"}
    assert source.subjects_known


@pytest.mark.parametrize(
    "layout",
    [
        "{side}/{label}",
        "{label}/{side}",
        "{side}/{label}/{person}",
        "{label}/{side}/{person}",
        "{label}/{person}/{side}",
    ],
)
def test_folders_named_as_sides_are_a_split_and_never_people(read, layout):
    people = {"Training": "ann", "val": "bob", "test_set": "cy"}
    ids = [
        [f"{layout.format(side=side, label=label, person=person)}/1" for label in ("nod", "wave")]
        for side, person in people.items()
    ]
    source = read("custom", [f"{id_}.mp4" for side in ids for id_ in side])
    assert source.plan(source.clips) == [Fold(*map(tuple, ids))] and not source.problems
    assert {clip.label for clip in source.clips} == {"nod", "wave"}
    assert source.subjects_known == ("person" in layout)


def test_a_split_without_a_test_side_is_tested_on_its_validation_clips(read):
    source = read("custom", ["train/a/1.mp4", "train/b/1.mp4", "val/a/1.mp4"])
    assert source.plan(source.clips) == [Fold(("train/a/1", "train/b/1"), (), ("val/a/1",))]


def test_a_class_may_be_called_train_and_a_person_val(read):
    source = read("custom", ["train/Val/1.mp4", "train/Al/1.mp4", "car/Val/1.mp4", "car/Dev/1.mp4"])
    assert [clip.label for clip in source.clips] == ["car", "car", "train", "train"]
    assert [clip.group for clip in source.clips] == ["Dev", "Val", "Al", "Val"]


@pytest.mark.parametrize(
    ("names", "recordings"),
    [
        ("a/GX010042 b/GX020042 a/GX010043 a/GH020043", 3),
        ("a/GOPR0042 a/GP010042 b/GP020042", 1),
        ("a/GX010042 a/GX020042 b/GX010042 b/GX020042", 2),
    ],
)
def test_a_gopros_chapters_are_one_recording(read, names, recordings):
    source = read("custom", ["b/other.mp4", *(f"{name}.MP4" for name in names.split())])
    assert len({clip.group for clip in source.clips}) == recordings + 1


def test_masks_under_the_source_are_not_a_class(read, tmp_path):
    source = read("custom", ["a/1.mp4", "b/1.mp4", "maps/a/1/1.png"], masks=tmp_path / "maps")
    assert [clip.label for clip in source.clips] == ["a", "b"] and not source.problems


@pytest.mark.parametrize(
    ("dataset", "names", "options", "message"),
    [
        ("custom", ["train/1.mp4", "test/2.mp4"], {}, "no classes in them"),
        ("custom", ["train/a/1.mp4", "test/b/2.mp4"], {"folds": 3}, "Drop --folds"),
        ("custom", ["videos/1.mp4", "labels.csv"], {}, "name the file itself"),
        ("pev", ["00000_f.mp4"], {}, "github.com/lihaoxin05"),
        ("jpl", ["clip.avi"], {}, r"no jpl clips, such as 1_1\.avi"),
        ("ut", ["0_1_4.avi"], {"folds": 3}, "--folds is for"),
    ],
)
def test_a_wrong_layout_or_flag_is_explained(read, dataset, names, options, message):
    with pytest.raises(UserError, match=message):
        read(dataset, names, **options)


def test_ut_folds_follow_the_sequence(read):
    source = read("ut", ["one/0_1_4.avi", "one/7_2_0.avi", "two/0_11_5.avi"])
    assert [clip.label for clip in source.clips] == ["punch", "push", "shake"]
    assert [fold.test for fold in source.plan(source.clips)] == [("0_1_4", "0_11_5"), ("7_2_0",)]


def test_nus_leaves_out_third_person_folders_and_its_subset_the_objects(read):
    names = ["NUSFPID/wave/01.mp4", "NUSFPID/3wave/01.mp4", "NUSFPID/door/01.mp4"]
    assert [clip.id for clip in read("nus", names).clips] == ["door/01", "wave/01"]
    assert [clip.id for clip in read("nus_hh", names).clips] == ["wave/01"]


def test_jpl_takes_the_authors_frames_and_halves_the_sets(read):
    names = [f"frames/{number}_5/frame000001.jpg" for number in range(1, 7)]
    source = read("jpl", [*names, "4_4_2.avi", "1_5.avi", "parsing/1_5/frame000001.png"])
    assert source.clips[0].origin == "frames/1_5"
    assert described(source)[3:5] == [("4_4_2", "wave", "set 4"), ("4_5", "point", "set 4")]
    for fold in source.plan(source.clips):
        assert not {id_[0] for id_ in fold.train} & {id_[0] for id_ in fold.test}


def test_lists_give_frame_ranges_and_their_faults_are_named(read, tmp_path):
    (tmp_path / "train_list.txt").write_text("1_1 3 9 0\r\n1_2 1 5 1\r\n")
    (tmp_path / "test_list.txt").write_text("2_1 1 5 0")
    source = read("jpl", ["1_1.avi", "a/1_2.avi", "b/1_2.avi"], lists=tmp_path)
    assert [clip.view.span for clip in source.clips] == [Span(2, 8, in_frames=True)]
    assert list(map(str, source.problems)) == [
        "1_2: It could be a/1_2.avi or b/1_2.avi. Keep one.",
        "2_1: There is no video or folder of frames named 2_1.",
    ]
    for line, message in [("2_1 7", "line 1: expected"), ("1_1 3 9 0", "both name 1_1")]:
        (tmp_path / "test_list.txt").write_text(line)
        with pytest.raises(UserError, match=message):
            read("jpl", [], lists=tmp_path)


@pytest.mark.parametrize("inside", ["", "PEV"])
def test_the_real_pev_lists_give_the_published_folds(read, real_data, inside):
    lists = real_data / "benchmark-lists"
    names = [f"any/{id_}.mp4" for id_ in listed_ids(lists / "PEV")]
    source = read("pev", names, lists=lists / inside)
    assert sizes(source) == [(802, 424), (909, 317), (741, 485)]
    counts = Counter(clip.label for clip in source.clips)
    assert [counts[name] for name in source.classes] == [182, 97, 119, 143, 159, 40, 171, 315]


@pytest.mark.parametrize(
    ("dataset", "folder", "expected"),
    [
        ("nus", "NUSFPID/full", (78, 75)),
        ("nus_hh", "NUSFPID/hh", (36, 36)),
        ("jpl", "JPL", (46, 38)),
    ],
)
def test_the_real_released_splits_agree_with_the_file_names(
    read, real_data, dataset, folder, expected
):
    lists = real_data / "benchmark-lists"
    by_name = read(dataset, [f"{id_}.avi" for id_ in listed_ids(lists / folder)])
    by_list = read(dataset, [], lists=lists)
    assert sizes(by_list) == [expected]
    assert sorted(described(by_list)) == sorted(described(by_name))
