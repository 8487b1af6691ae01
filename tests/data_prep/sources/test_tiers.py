"""Tiers stay apart, and a corrected timeline gives only what a person checked."""

import json
from pathlib import Path

import pympi
import pytest

from data_prep.clips import Request
from data_prep.sources.custom import read_custom
from data_prep.sources.spans import labels_as_csv
from drm_tf.data.recordings import LabelledSpan, Tier
from drm_tf.errors import UserError
from drm_tf.serving.outputs.elan import to_eaf
from tests.data_prep.sources.annotations.samples import ACTS, boris, eaf, observation

PAIR = {"parent": [(1000, 3000, "give")], "child": [(1000, 3000, "take"), (3500, 4000, "give")]}
GUESSES = [(0.2, 0.6, "hug"), (1, 2, "wave"), (4.2, 4.8, "hug")]


@pytest.fixture(autouse=True)
def videos(film):
    film("a.mp4", "b.mp4")


def read(path, **options):
    """By video and tier, the spans and the coded time."""
    source = read_custom(Request("custom", path, **options))
    assert not source.problems
    return {
        (own.name, tier): ([(*span.times, span.label) for span in own.spans], own.coded)
        for video in source.recordings
        for tier, own in (
            video.tiers or dict.fromkeys(source.tiers or [""], video.recording)
        ).items()
    }


def two_subjects():
    own = observation([])
    own["events"] = [
        [time / 1000, tier, label, "", ""]
        for tier, rows in PAIR.items()
        for *times, label in rows
        for time in times
    ]
    states = {code: {"code": code, "type": "State event"} for code in ("give", "take")}
    return json.dumps({"behaviors_conf": states, "observations": {"one": own}})


def test_tiers_subjects_and_a_lists_column_stay_apart(put):
    expected = {
        ("a", "child"): ([(1, 3, "take"), (3.5, 4, "give")], [(0, 5)]),
        ("a", "parent"): ([(1, 3, "give")], [(0, 5)]),
    }
    project = put("a.boris", two_subjects())
    listed = put("list.csv", labels_as_csv(Request("custom", project)))
    assert listed.read_text().startswith("path,label,start,end,tier\na.mp4,give,1,3,parent\n")
    assert labels_as_csv(Request("custom", listed)) == listed.read_text()
    assert read(project, background=True) == read(listed, background=True) == expected
    assert read(put("a.eaf", eaf(PAIR, "a.mp4")), tier=["*"], background=True) == expected


def test_a_tier_that_one_file_lacks_is_uncoded_there(put, tmp_path):
    put("a.eaf", eaf(PAIR, "a.mp4"))
    put("b.eaf", eaf({"child": PAIR["child"]}, "b.mp4"))
    found = read(tmp_path, tier=["parent", "child"])
    assert (found["b", "child"][1], found["b", "parent"]) == ([(1, 4)], ([], []))


def test_being_out_of_view_is_one_persons(put):
    path = put(
        "a.eaf", eaf(PAIR | {"parent": [(1000, 2000, "give"), (2000, 4000, "away")]}, "a.mp4")
    )
    found = read(path, tier=["*"], ignore=["away"])
    assert (found["a", "child"][1], found["a", "parent"][1]) == ([(1, 4)], [(1, 2)])


def test_a_state_around_other_acts_gets_a_tier_of_its_own(put, capsys):
    rows = "a,together,0.5,4.5\na,sniff,0.6,2.1\na,rest,2,4.4\n"
    path = put("a.csv", f"path,label,start,end\n{rows}")
    assert read(path, background=True) == {
        ("a", "interaction"): ([(0.6, 2, "sniff"), (2, 4.4, "rest")], [(0, 5)]),
        ("a", "interaction (together)"): ([(0.5, 4.5, "together")], [(0, 5)]),
    }
    assert "goes on the tier 'interaction (together)'" in capsys.readouterr().err
    apart, merged = (
        read_custom(Request("custom", path, background=True, merge_tiers=merge)).notes[0]
        for merge in (False, True)
    )
    assert (
        apart
        == "0.10 s in 1 place(s) have two labels or more. Each takes the label that began later."
    )
    assert merged.endswith("'together' keeps 0.2 s of its 4.0 s.")


def timeline(folder, name="acts", video="b.mp4", remove=(), add=(), checked=()):
    """As a model writes it, and as another library then saves it."""
    path, spans = folder / "fixes" / "timeline.eaf", [LabelledSpan(*each) for each in GUESSES]
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(to_eaf({Tier(name, (), name): spans}, folder / video, path.parent))
    document = pympi.Eaf(path)
    for time in remove:
        document.remove_annotation(name, time)
    for row in add:
        document.add_annotation(name, *row)
    for row in checked:
        document.add_annotation("checked", *row)
    path.unlink()
    document.to_file(path)


@pytest.mark.parametrize("name", ["acts", "interaction"])
@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({}, None),
        ({"remove": [400, 4500]}, ([(1, 2, "wave")], [(0.2, 4.8)])),
        ({"remove": [400, 1500, 4500]}, ([], [(0.2, 4.8)])),
        ({"remove": [1500], "add": [(1000, 2500, "wave")]}, ([(1, 2.5, "wave")], [(1, 2.5)])),
        ({"checked": [(0, 3000)]}, (GUESSES[:2], [(0, 3)])),
        ({"checked": [(0, 800)], "remove": [4500]}, (GUESSES[:1], [(0, 0.8), (4.2, 4.8)])),
    ],
)
def test_only_what_was_checked_is_coded(edits, expected, name, put, tmp_path):
    put("a.eaf", eaf(ACTS | {"speech": [(0, 900, "hello")]}, "a.mp4"))
    timeline(tmp_path, name, **edits)
    assert read(tmp_path, tier=["acts"], background=True).get(("b", "acts")) == expected


def test_beside_the_original_only_edits_overrule_it(put, tmp_path, capsys):
    put("a.eaf", eaf({"acts": [(900, 2100, "nod"), (2500, 4000, "hug")]}, "a.mp4"))
    timeline(tmp_path, video="a.mp4", remove=[400, 4500], add=[(2400, 3900, "wave")])
    spans = [(0.9, 2.1, "nod"), (2.4, 3.9, "wave")]
    assert read(tmp_path) == {("a", "acts"): (spans, [(0.2, 4.8)])}
    assert "first edit to its last: 0.2 to 4.8 s. Its edits overrule 1" in capsys.readouterr().err


def test_an_edit_outside_the_mark_checks_only_its_own_tier(tmp_path):
    spans = [LabelledSpan(*each) for each in GUESSES]
    path = tmp_path / "a.eaf"
    path.write_bytes(to_eaf({Tier(n, (), n): spans for n in PAIR}, tmp_path / "a.mp4", tmp_path))
    document = pympi.Eaf(path)
    document.add_annotation("checked", 0, 3000)
    document.remove_annotation("child", 4500)
    document.to_file(path)
    assert read(path) == {
        ("a", "child"): (GUESSES[:2], [(0, 3), (4.2, 4.8)]),
        ("a", "parent"): (GUESSES[:2], [(0, 3)]),
    }


def test_a_correction_goes_with_a_boris_project(put, tmp_path):
    put("p.boris", boris(one=observation([(1, "wave"), (2, "wave")])))
    timeline(tmp_path, "No focal subject", remove=[400, 4500])
    assert read(tmp_path)["b", "No focal subject"] == ([(1, 2, "wave")], [(0.2, 4.8)])


def test_one_file_takes_the_corrections_beside_it(put, tmp_path):
    project = put("p.boris", boris(one=observation([(1, "wave"), (2, "wave")])))
    original = put("a.eaf", eaf(ACTS, "a.mp4"))
    for name in "ab":
        timeline(tmp_path, "interaction", f"{name}.mp4", remove=[400, 4500])
        (tmp_path / "fixes/timeline.eaf").rename(tmp_path / f"{name}-fixed.eaf")
    for source, names in ((project, "ab"), (original, "a")):
        found = {video: coded for (video, _), (_, coded) in read(source).items()}
        assert found == {name: [(0.2, 4.8)] for name in names}


def test_a_timeline_of_the_last_release_is_compared_with_its_json(put):
    text = eaf({"interaction": [(1000, 2000, "wave")]}, "a.mp4")
    path = put("old.eaf", text.replace('AUTHOR="pympi"', 'AUTHOR="drm-tf"'))
    with pytest.raises(UserError, match="add a tier named 'checked'"):
        labels_as_csv(Request("custom", path))
    spans = [dict(zip(("start", "end", "label"), each, strict=True)) for each in GUESSES]
    put("old.json", json.dumps({"spans": spans}))
    assert read(Path(path)) == {("a", "interaction"): ([(1, 2, "wave")], [(0.2, 4.8)])}
