"""Only the time that a person coded is background."""

import json
import re

import pytest

from data_prep.clips import Request
from data_prep.listing import list_source
from drm_tf import files
from drm_tf.data import intervals
from drm_tf.data.recordings import LabelledSpan, Recording, Tier
from drm_tf.serving.card_notes import card_notes
from tests.data_prep.sources.annotations.samples import (
    ACTS,
    EVENTS,
    boris,
    eaf,
    observation,
    recordings,
)

WAVE, HUG = LabelledSpan(1, 2, "wave"), LabelledSpan(2.5, 4, "hug")


@pytest.fixture(autouse=True)
def videos(film):
    film("a.mp4", "b.mp4")


def test_intervals():
    assert intervals.union([(3, 4), (0, 1), (1, 2), (5, 5)]) == [(0, 2), (3, 4)]
    assert intervals.without([(0, 9)], [(2, 3), (8, 12)]) == [(0, 2), (3, 8)]
    assert intervals.within([(0, 2), (3, 8)], [(1, 4)]) == [(1, 2), (3, 4)]


def test_a_recording_that_is_coded_throughout_keeps_the_hash_that_it_had():
    earlier = {"name": "a", "spans": [WAVE], "start": 0, "end": 5}
    assert files.fingerprint(Recording("a", (WAVE,), 0, 5).fingerprinted) == files.fingerprint(
        earlier
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.eaf", eaf(ACTS | {"view": [(3000, 3500, "Out of view")]}, "a.mp4")),
        ("a.csv", "path,label,start,end\na,wave,1,2\na,hug,2.5,4\na,out of view,3,3.5\n"),
    ],
)
def test_an_ignored_code_is_uncoded_and_no_class(name, text, put):
    spans = WAVE, LabelledSpan(2.5, 3, "hug"), LabelledSpan(3.5, 4, "hug")
    found = recordings(put(name, text), ignore=["out of view"], background=True)
    assert found == [Recording("a", spans, 0, 5, ((3, 3.5),))]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (eaf(ACTS | {"windows": [(500, 2200, "x"), (4200, 4800, "y")]}, "a.mp4"), "windows"),
        (eaf(ACTS | {"more": [(500, 2200, "seen"), (4200, 4800, "seen")]}, "a.mp4"), "seen"),
        ("path,label,start,end\na,seen,0.5,2.2\na,seen,4.2,4.8\na,wave,1,2\na,hug,2.5,4\n", "seen"),
    ],
)
def test_a_label_or_a_tier_marks_sampled_windows(text, name, put):
    path = put("a.eaf" if text.startswith("<") else "a.csv", text)
    assert recordings(path, coded=[name]) == [Recording("a", (WAVE,), 0.5, 4.8, ((2.2, 4.2),))]


@pytest.mark.parametrize("background", [None, True])
def test_a_boris_interval_is_what_was_coded_also_across_videos(background, put):
    own = observation(EVENTS, ("a.mp4", "b.mp4")) | {"observation time interval": [0.5, 7]}
    found = recordings(put("p.boris", boris(one=own)), background=background)
    assert found == [Recording("a", (WAVE, HUG), 0.5, 5), Recording("b", (), 0, 2)]


def test_an_interval_that_is_not_set_limits_nothing(put):
    project = json.loads(boris(one=observation(EVENTS) | {"observation time interval": [0, 0]}))
    assert recordings(put("p.boris", json.dumps(project)))[0].coded == [(1, 4)]


@pytest.mark.parametrize(
    ("lost", "uncoded"), [([2300], (2.1, 2.5)), ([2100], (2, 2.3)), ([2100, 2300], (2, 2.5))]
)
def test_the_surroundings_of_a_span_without_a_time_are_uncoded(lost, uncoded, put):
    text = eaf({"acts": [(1000, 2000, "wave"), (2100, 2300, "nod"), (2500, 4000, "hug")]}, "a.mp4")
    for time in lost:
        text = re.sub(f' TIME_VALUE="{time}"', "", text)
    assert recordings(put("a.eaf", text)) == [Recording("a", (WAVE, HUG), 1, 4, (uncoded,))]


def test_a_tier_that_a_file_lacks_or_left_empty_is_uncoded_and_named(put, tmp_path, capsys):
    put("a.eaf", eaf(ACTS, "a.mp4"))
    for tiers in ({"gestures": ACTS["acts"]}, {"acts": [], "gestures": ACTS["acts"]}):
        put("b.eaf", eaf(tiers, "b.mp4"))
        assert [r.name for r in recordings(tmp_path, tier=["acts"], background=True)] == ["a"]
        assert "count as not coded: b.eaf" in capsys.readouterr().err


def test_scores_and_cards_say_how_much_was_coded(put):
    [listing] = list_source(
        Request("custom", put("a.eaf", eaf(ACTS, "a.mp4"))), False, [Tier("acts", (), "acts")], None
    )
    note = "Of 5.0 s of video, 3.0 s are coded. Only coded time counts."
    assert listing.notes == card_notes(listing.notes, "1", ()) == (note,)
