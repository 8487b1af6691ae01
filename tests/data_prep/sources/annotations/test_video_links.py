import pytest

from data_prep.clips import Request
from data_prep.sources.custom import read_custom
from tests.data_prep.sources.annotations.samples import (
    ACTS,
    EVENTS,
    boris,
    eaf,
    observation,
    rows,
)


def linking(link):
    return boris(one=observation(EVENTS, [link]))


@pytest.mark.parametrize(
    ("file", "link", "video"),
    [
        ("p1/a.boris", "day1.mp4", "p2/day1.mp4"),
        ("ann/a.boris", "C:/Users/bob/Desktop/day1.mp4", "bob/day1.mp4"),
        ("p1/elan/a.boris", "D:/p1/video/day1.mp4", "p2/video/day1.mp4"),
        ("labels/p1/a.boris", "day1.mp4", "videos/p2/day1.mp4"),
        ("p1/a.boris", "day1.mp4", "videos/p2/day1.mov"),
        ("week1/p1/a.boris", "day1.mp4", "week2/p1/day1.mp4"),
        ("a.boris", "D:/study/p1/day1.mp4", "p2/day1.mp4"),
        ("a.boris", "p1/video/day1.mp4", "p2/video/day1.mp4"),
        ("labels/a.boris", "D:\\study\\p1\\day1.mp4", "videos/p2/day1.mp4"),
    ],
)
def test_a_namesake_in_another_subjects_folder_is_another_video(
    file, link, video, put, film, tmp_path
):
    film(video)
    put(file, linking(link))
    source = read_custom(Request("custom", tmp_path))
    assert not source.recordings and "day1.mp4 was not found" in source.problems[0].cause


@pytest.mark.parametrize(
    ("file", "link", "video"),
    [
        ("annotations/a.boris", "C:/x/day1.mp4", "videos/day1.mp4"),
        ("p1/a.boris", "C:/x/day1.mp4", "day1.mp4"),
        ("p1/a.boris", "C:/x/day1.mp4", "Raw videos/day1.mp4"),
        ("p1/a.boris", "C:/x/day1.mp4", "p1/cam2/day1.mp4"),
        ("p1/boris/a.boris", "day1.mp4", "p1/head/day1.mp4"),
        ("corrected/p1/a.boris", "day1.mp4", "originals/p1/day1.mp4"),
        ("Kodierung/a.boris", "E:/Filme/day1.mp4", "Filme/day1.mp4"),
        ("a.boris", "C:/Users/me/Desktop/day1.mp4", "ann/day1.mp4"),
        ("a.boris", "D:/study/p1/day1.mp4", "videos/p1/day1.mp4"),
    ],
)
def test_a_video_is_found_in_a_folder_that_is_nobody_elses(file, link, video, put, film, tmp_path):
    film(video)
    put(file, linking(link))
    assert rows(tmp_path)[0][0] == video


def test_one_project_for_all_subjects_keeps_their_videos_apart(put, film):
    people = {name: observation(EVENTS, [f"D:/s/{name}/day1.mp4"]) for name in ("al", "bo", "cy")}
    path = put("a.boris", boris(**people))
    film("bo/day1.mp4")
    source = read_custom(Request("custom", path))
    assert [each.recording.name for each in source.recordings] == ["bo/day1"]
    assert {row[0] for row in rows(path)} == {f"{name}/day1.mp4" for name in people}


def test_a_file_without_a_link_takes_no_other_subjects_video(put, film, tmp_path):
    film("videos/p1/day1.mp4", "videos/p2/day1.mp4", "videos/p2/day2.mp4")
    put("p1/day1.eaf", eaf(ACTS))
    put("p1/day2.eaf", eaf(ACTS))
    source = read_custom(Request("custom", tmp_path))
    assert [each.recording.name for each in source.recordings] == ["videos/p1/day1"]
    assert [problem.origin for problem in source.problems] == ["p1/day2.eaf"]
