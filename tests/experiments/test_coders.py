"""`drm agree`, on files as coders and `predict` leave them."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pympi
import pytest
from pytest import approx

import drm_tf
from data_prep.clips import Request
from data_prep.namesakes import same_videos
from drm_tf import files
from drm_tf.cli.main import main
from drm_tf.data.recordings import LabelledSpan, Recording
from drm_tf.errors import UserError
from drm_tf.evaluation import summary
from drm_tf.evaluation.report import write_report
from drm_tf.experiments.two_coders import coders_and_model
from drm_tf.runs.results import ClipResult, FoldResult
from drm_tf.serving.outputs.timeline_files import write_timeline
from tests.data_prep.sources.annotations import samples
from tests.serving.stand_in import two_classes
from tests.stand_ins import clip_frames, write_video


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, encoding="utf-8")
    return path


def timeline(video="a.mp4", trained_on=(), **changes):
    """Waves from 1.5 to 4.5 s and from 7.5 to 9.5 s, in 10 s."""
    files.claim_folder(Path("timelines"), "timeline")
    found = replace(two_classes([0, 0, 1, 1, 1, 0, 0, 0, 1, 1, 0]), **changes)
    return write_timeline(found, Path(video), Path("timelines"), trained_on=trained_on)


LIST = "path,label,start,end\na.mp4,Wave,1.5,4.5\na.mp4,Wave,7.5,9.5\n"


@pytest.mark.parametrize("name", ["a.eaf", "a.boris", "via.json", "old.csv"])
def test_a_list_agrees_with_each_tool_without_the_video(name, capsys):
    save("ann/list.csv", "path,label,start,end\na.mp4,Wave,1,2\na.mp4,hug,3,5\n")
    main(["agree", "ann", save(f"bob/{name}", samples.SAMPLES[name]), "--json"])
    found = json.loads(capsys.readouterr().out)
    # From 1 to 4 s, of which half a second is the second's hug and the first's background.
    assert (found["seconds"], found["kappa"], found["f1_at_50"]) == approx((3, 0.75, 1))
    assert (found["by_class"]["Wave"]["kappa"], found["by_class"]["hug"]["onset_error"]) == (1, 0.5)


def test_tiers_are_compared_by_name_or_as_two_coders():
    acts, late = (
        [(0, 2000, "take"), (3000, 4000, "give")],
        [(1000, 2000, "take"), (3000, 4000, "give")],
    )
    save("1.eaf", samples.eaf({"child": acts, "parent": acts, "notes": [(0, 9, "hm")]}, "a.mp4"))
    save("2.eaf", samples.eaf({"Child": acts, "parent": late}, "a.mp4"))
    found = drm_tf.agree("1.eaf", "2.eaf")
    assert {name: own.same_label for name, own in found.tiers.items()} == {
        "child": 1,
        "parent": 0.75,
    }
    assert found.by_class["parent: take"].onset_error == 1
    assert "Only 1.eaf has the tier(s) 'notes'" in found.notes[0]
    assert drm_tf.agree("2.eaf", "2.eaf", tier=["child", "parent"]).seconds == 3


def test_two_raters_of_one_list_are_compared_only_where_both_coded():
    rows = "a.mp4,wave,0,2,ann\na.mp4,hug,2,4,ann\na.mp4,wave,0,3,bob\na.mp4,hug,3,4,bob\n"
    save("both.csv", f"path,label,start,end,rater\n{rows}b.mp4,hug,0,9,ann\n")
    found = drm_tf.agree("both.csv", "both.csv", coding=["ann", "bob"])
    assert (found.recordings, found.same_label, found.kappa) == (1, 0.75, 0.5)
    with pytest.raises(UserError, match="coded 2 times"):
        drm_tf.agree("both.csv", "both.csv")
    with pytest.raises(UserError, match="names 'cy'"):
        drm_tf.agree("both.csv", "both.csv", coding=["ann", "cy"])


def test_with_background_a_list_is_coded_to_the_end_of_its_video():
    save("1.csv", "path,label,start,end\na.mp4,wave,1,2\n")
    with pytest.raises(UserError, match="length is unknown"):
        drm_tf.agree("1.csv", "1.csv", background=True)
    write_video(Path("a.mp4"), clip_frames(0, 40))
    assert drm_tf.agree("1.csv", "1.csv", background=True).seconds == approx(4)


@pytest.mark.parametrize("suffix", ["", ".json", ".csv", ".eaf"])
def test_a_timeline_is_a_coder_except_where_it_is_unfamiliar(suffix):
    stem = timeline(unfamiliar=np.arange(11) == 6)
    found = drm_tf.agree(save("a.csv", LIST), f"{stem}{suffix}" if suffix else "timelines")
    assert (found.seconds, found.kappa, found.f1_at_50, found.notes) == (7, 1, 1, ())


def test_footage_that_the_model_knows_is_left_out():
    save("all.csv", LIST + "".join(LIST.partition("\n")[2].replace("a.m", f"{n}.m") for n in "bc"))
    for video, seen in (("a.mp4", [(0, 10)]), ("b.mp4", [(0, 2.5)]), ("c.mp4", None)):
        timeline(video, seen)
    found = drm_tf.agree("timelines", "all.csv")
    assert (found.recordings, found.seconds) == (2, 15)
    assert "no independent coder: a; b from 1.5 to 2.5 s" in found.notes[0]
    assert "may have been trained on c" in found.notes[1]
    assert drm_tf.agree("timelines", "all.csv", unseen="a").seconds == 23


def test_a_corrected_timeline_is_left_out_wherever_it_lies():
    save("a.csv", LIST)
    document = pympi.Eaf(path := f"{timeline()}.eaf")
    document.to_file(path)  # As ELAN saves it, with nothing changed.
    assert drm_tf.agree("a.csv", "timelines").kappa == 1
    document.add_annotation("checked", 0, 10_000, "yes")
    Path("elsewhere").mkdir()
    for place in (path, "elsewhere/a.eaf"):
        document.to_file(place)
        with pytest.raises(UserError, match=r"(?s)no time that both.*a coder has corrected"):
            drm_tf.agree("a.csv", Path(place).parent)


@pytest.mark.parametrize(
    ("ones", "others", "expected"),
    [
        ("ann/p1/a.mp4 ann/p2/a.mp4", "bob/p2/a.avi bob/p1/a.avi", [1, 0]),
        ("ann/p1/a.mp4 ann/p2/a.mp4", "bob/p2/a.mp4", [None, 0]),
        ("ann/p1/a.mp4", "bob/p2/a.mp4", [None]),
        ("ann/a.mp4", "videos/cy/a.mp4 videos/di/a.mp4", [None]),
        ("ann/cy/a.mp4 ann/di/b.mp4", "bob/cy/b.mp4 bob/di/a.mp4", [None, None]),
    ],
)
def test_a_namesake_of_another_subject_is_another_video(ones, others, expected):
    ones, others = (list(map(Path, each.split())) for each in (ones, others))
    same = same_videos(ones, others)
    assert [others.index(same[one]) if one in same else None for one in ones] == expected


def test_the_report_puts_the_model_beside_two_coders(tmp_path):
    rows = "a.mp4,wave,0,2,ann\na.mp4,hug,2,6,ann\na.mp4,wave,0,3,bob\na.mp4,hug,3,4,bob\n"
    source = Path(save("both.csv", f"path,label,start,end,rater\n{rows}b.mp4,hug,0,9,bob\n"))
    spans = LabelledSpan(0, 3, "wave"), LabelledSpan(3, 4, "hug")
    timelines = tuple((Recording(name, spans, 0, 4), spans) for name in "ab")
    result = FoldResult("1", 1, 0, (), (ClipResult("a@0", 0, (1, 0, 0)),), {}, timelines=timelines)
    classes = "wave", "hug", "background"
    tests = summary.Tested("run", classes, "background", [result], "none", (), lambda *_: None)
    videos = {name: Path(f"{name}.mp4") for name in "ab"}
    found = coders_and_model(tests, Request("custom", source, coding=["bob"]), videos)
    assert [(each.seconds, each.kappa) for each in found.rows.values()] == [
        (4, 0.5),
        (4, 1),
        (4, 0.5),
    ]
    tests = replace(tests, two_coders=found)
    page = write_report(tests, summary.summarize(tests), tmp_path).read_text()
    assert "<tr><th>Kappa<td>0.50<td>1.00<td>0.50" in page


def test_a_flag_may_mean_something_to_only_one_coder_but_not_to_neither():
    save("1.csv", "path,label,start,end\na.mp4,wave,0,2\na.mp4,away,2,3\na.mp4,hug,3,4\n")
    save("2.eaf", samples.eaf({"acts": [(0, 3000, "wave"), (3000, 4000, "hug")]}, "a.mp4"))
    found = drm_tf.agree("1.csv", "2.eaf", ignore="away", tier="acts")
    assert (found.seconds, found.kappa) == (3, 1)
    for flag in ("ignore", "tier", "label", "coding"):
        with pytest.raises(UserError, match=f"--{flag} names 'typo'"):
            drm_tf.agree("1.csv", "1.csv", **{flag: "typo"})


def test_a_studys_own_tables_never_pass_for_a_persons_list():
    timeline()
    tables = drm_tf.summarize("timelines")
    save("a.csv", LIST.replace("4.5", "3.5"))
    assert drm_tf.agree(".", "timelines").same_label == 7 / 8
    with pytest.raises(UserError, match="a table of results"):
        drm_tf.agree("a.csv", tables / "spans.csv")
