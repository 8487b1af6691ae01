"""Where classes come from, point events, and lists as other programs write them."""

import json

import pytest

from data_prep.cli import main
from drm_tf.data.recordings import LabelledSpan, labels_at
from drm_tf.errors import UserError
from tests.data_prep.sources.annotations.samples import (
    SAMPLES,
    SPANS,
    boris,
    eaf,
    observation,
    recordings,
    rows,
)

FACES = eaf({"smile": [(1000, 2000, "low")], "laugh": [(3000, 4000, "low")]}, "a.mp4")


def times(found):
    return [row[1:] for row in found]


def points(events, **more):
    project = json.loads(boris(one=observation(events, **more)))
    project["behaviors_conf"] = {code: {"code": code, "type": "Point event"} for _, code in events}
    return json.dumps(project)


def test_the_tier_can_be_the_class_and_shared_values_point_to_that(put, capsys):
    path = put("a.eaf", FACES)
    main(["labels", str(path), "--tier", "*"])
    assert "add --class-from tier" in capsys.readouterr().err
    assert times(rows(path, tier=["*"], class_from="tier")) == [("smile", 1, 2), ("laugh", 3, 4)]
    listed = put("a.csv", "path,tier,label,start,end\na.mp4,smile,low,1,2\na.mp4,laugh,low,3,4\n")
    assert times(rows(listed, tier=["laugh"], class_from="tier")) == [("laugh", 3, 4)]


def test_a_modifier_can_be_the_class(put):
    project = json.loads(
        boris(one=observation([(1, "wave"), (2, "wave"), (2.5, "hug"), (4, "hug")]))
    )
    for event, modifier in zip(
        project["observations"]["one"]["events"], ["None"] * 2 + ["warm|None"] * 2, strict=True
    ):
        event[3] = modifier
    for path in (put("a.boris", json.dumps(project)), put("new.csv", SAMPLES["new.csv"])):
        assert times(rows(path, class_from="modifier")) == [("wave", 1, 2), ("warm", 2.5, 4)]
    with pytest.raises(UserError, match="has a modifier"):
        rows(put("a.eaf", SAMPLES["a.eaf"]), class_from="modifier")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.boris", points([(0, "walk"), (3, "rest"), (3.4, "walk")])),
        ("a.csv", "video,behaviour,time\na.mp4,walk,0\na.mp4,rest,3\na.mp4,walk,3.4\n"),
        ("b.csv", "path,label,start,end\na.mp4,walk,0,0\na.mp4,rest,3,3\na.mp4,walk,3.4,3.4\n"),
    ],
)
def test_points_are_brief_spans_or_changes_of_state(name, text, put, film):
    film("a.mp4")
    path = put(name, text)
    with pytest.raises(UserError, match="--points changes"):
        rows(path)
    assert times(rows(path, points=1)) == [("walk", 0, 0.5), ("rest", 2.5, 3.2), ("walk", 3.2, 3.9)]
    assert times(rows(path, points="changes")) == [
        ("walk", 0, 3),
        ("rest", 3, 3.4),
        ("walk", 3.4, 5),
    ]


@pytest.mark.parametrize(
    ("name", "span"), [("new.csv", ("blink", 2.1, 2.3)), ("via.json", ("hug", 2.9, 3.1))]
)
def test_exports_and_via_have_points_too(name, span, put):
    assert span in times(rows(put(name, SAMPLES[name]), points=0.2))


def test_a_state_that_a_point_began_goes_on_in_the_next_video(put):
    path = put("a.boris", points([(1, "walk"), (7, "rest")], videos=("a.mp4", "b.mp4")))
    expected = [("a.mp4", "walk", 1, 5), ("b.mp4", "walk", 0, 2), ("b.mp4", "rest", 2, 5)]
    assert rows(path, points="changes") == expected


def test_a_span_between_two_moments_takes_the_nearer():
    spans = [
        LabelledSpan(0, 0.25, "walk"),
        LabelledSpan(0.25, 0.38, "blink"),
        LabelledSpan(0.38, 0.7, "walk"),
    ]
    labels = labels_at(spans, [0, 0.2, 0.4, 0.6, 0.8], ["none", "walk", "blink"], "none", 0.2)
    assert labels.tolist() == [1, 1, 2, 1, 0]


@pytest.mark.parametrize(
    ("cell", "video"), [("a", "a.mp4"), ("a.eaf", "a.mp4"), ("P1.2", "videos/P1.2.MP4")]
)
def test_a_list_may_name_a_video_by_its_stem_or_its_eaf(cell, video, put, film):
    film(video)
    assert rows(put("l.csv", f"file,label,start,end\n{cell},wave,1,2\n")) == [(video, "wave", 1, 2)]


@pytest.mark.parametrize(
    ("unit", "times"),
    [
        ("ss.msec", (1.0, 2.0, 2.5, 4.0)),
        ("msec", (1000, 2000, 2500, 4000)),
        ("hh:mm:ss.ms", ("00:00:01.000", "00:00:02.000", "00:00:02.500", "00:00:04.000")),
    ],
)
def test_elans_export_with_a_header(unit, times, put, film):
    film("a.mp4")
    header = f"Begin Time - {unit}\tEnd Time - {unit}\tacts\tspeech"
    body = "{}\t{}\twave\thello{file}\n{}\t{}\thug\t{file}\n"
    named = put("all.txt", f"{header}\tFile\n" + body.format(*times, file="\ta.eaf"))
    assert rows(named, tier=["acts"]) == rows(named, columns=["label=acts"]) == SPANS
    assert rows(put("a.txt", f"{header}\n" + body.format(*times, file="")), tier=["acts"]) == SPANS


@pytest.mark.parametrize(
    ("header", "cells", "unit"),
    [
        ("onset,offset", (1000, 2000, 2500, 4000), "ms"),
        ("onset,offset", (10, 20, 25, 40), "frames"),
        ("start_frame,stop_frame", (10, 20, 25, 40), "frames"),
    ],
)
def test_a_refusal_offers_the_unit(header, cells, unit, put, film):
    film("a.mp4")
    path = put(
        "l.csv", f"file,label,{header}\n" + "a.mp4,wave,{},{}\na.mp4,hug,{},{}\n".format(*cells)
    )
    with pytest.raises(UserError, match=f"--time-unit {unit}"):
        rows(path)
    assert rows(path, time_unit=unit) == SPANS


def frame_rows(before=lambda frame: "", unlabelled=()):
    flags = (
        "-1,-1" if n in unlabelled else f"{int(10 <= n < 20)},{int(25 <= n < 40)}"
        for n in range(50)
    )
    return "".join(f"{n},{before(n)}{own}\n" for n, own in enumerate(flags))


def test_a_row_for_each_frame(put, film, tmp_path):
    film("a.mp4")
    ethogram = put(
        "a_labels.csv", ",background,wave,hug\n" + frame_rows(lambda n: "0,", range(45, 50))
    )
    assert rows(ethogram) == SPANS
    assert [each.coded for each in recordings(tmp_path)] == [[(0, 4.5)]]
    simba = put("a.csv", ",Nose_x,Nose_p,wave,hug\n" + frame_rows(lambda n: f"{n * 1.5},0.9,"))
    assert rows(simba) == SPANS
    with pytest.raises(UserError, match="rows for 30 frames, and its video has 50"):
        rows(put("a.csv", ",wave,hug\n" + "".join(frame_rows().splitlines(True)[:30])))
    with pytest.raises(UserError, match="a model's guesses"):
        rows(put("a.csv", ",Probability_wave,wave,hug\n" + frame_rows(lambda n: "0.4,")))


def test_a_table_of_frames_as_people_edit_it(put, film):
    film("a.mp4")
    remarked = frame_rows().replace("\n", ",fine\n")
    assert rows(put("a.csv", f"My study,,,\nframe,wave,hug,notes\n{remarked}")) == SPANS
    gap = put("a.csv", ",wave,hug\n" + frame_rows().replace("\n5,0,0", "\n5,NaN,0"))
    assert recordings(gap)[0].uncoded == ((0.5, 0.6),)
    with pytest.raises(UserError, match="Row 7 has 'yes' for 'wave'"):
        rows(put("a.csv", ",wave,hug\n" + frame_rows().replace("\n5,0,0", "\n5,yes,0")))


@pytest.mark.parametrize(
    ("body", "cause"), [("", "no row with a `path`"), ("a,x,1\na,x,\n", "Its time is empty")]
)
def test_an_empty_list_of_points_or_time_is_refused(body, cause, put):
    with pytest.raises(UserError, match=cause):
        rows(put("l.csv", f"video,behaviour,time\n{body}"), points=1)


def test_a_numbered_list_with_classes_0_and_1_is_no_table_of_frames(put):
    path = put("l.csv", ",start,end,file,label\n0,1,2,a.mp4,0\n1,3,4,a.mp4,1\n2,4,5,a.mp4,1\n")
    assert rows(path)[:2] == [("a.mp4", "0", 1, 2), ("a.mp4", "1", 3, 4)]
