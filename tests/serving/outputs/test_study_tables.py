from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pympi
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import drm_tf
from drm_tf import files
from drm_tf.cli.main import main
from drm_tf.data.accounts import Account
from drm_tf.data.recordings import ANSWER_SECONDS, LabelledSpan, Recording, Tier
from drm_tf.data.video import Gap
from drm_tf.errors import UserError
from drm_tf.serving.outputs.saved_timelines import find_timelines
from drm_tf.serving.outputs.study_rows import ObservedTier, pair_rows, summary_rows
from drm_tf.serving.outputs.study_tables import write_tables
from drm_tf.serving.outputs.timeline_files import write_timeline
from drm_tf.serving.timeline import TieredTimeline
from tests.data_prep.sources.annotations import samples
from tests.evaluation.test_agreement import coded
from tests.serving.stand_in import two_classes

NOTHING = approx(np.nan, nan_ok=True)
# From 1.5 to 4.5 s and from 7.5 to 9.5 s, in 10 s.
WAVES = two_classes([0, 0, 1, 1, 1, 0, 0, 0, 1, 1, 0])


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files.claim_folder(Path("out"), "timeline")


def timeline(video, found=WAVES):
    return write_timeline(found, Path(video), Path("out"))


def table(name, columns):
    return pd.read_csv(f"out/tables/{name}.csv")[columns.split()].to_numpy().tolist()


def test_the_summary_has_each_recording_and_counts_only_observed_time():
    timeline("study/p1/a.mp4")
    damaged = replace(
        two_classes([0] * 11), gaps=(Gap(2, 3, 30, 4),), unfamiliar=np.arange(11) == 8
    )
    timeline("study/p2/a.mp4", damaged)
    timeline("study/p2/b.mp4", replace(WAVES, unfamiliar=np.ones(11, bool)))
    assert drm_tf.summarize("out") == Path("out/tables")
    assert table("summary", "recording subject tier label") == [
        [name, name[:2], "interaction", "wave"] for name in ("p1/a", "p2/a", "p2/b")
    ]
    assert table("summary", "count seconds share mean_seconds latency observed_seconds") == [
        [2, 5, 0.5, 2.5, 1.5, 10],
        [0, 0, 0, NOTHING, NOTHING, 7],
        [*[NOTHING] * 5, 0],
    ]
    assert table("spans", "recording start end confidence person_share") == [
        ["p1/a", 1.5, 4.5, 1, 0],
        ["p1/a", 7.5, 9.5, 1, 0],
    ]
    assert str(Path.cwd().parent) not in Path("out/tables/spans.csv").read_text()


def test_a_span_counts_in_the_bin_where_it_starts():
    timeline("a.mp4")
    main(["summarize", "out", "--bin", "4"])
    assert table("summary", "bin_start count seconds mean_seconds latency observed_seconds") == [
        [0, 1, 2.5, 3, 1.5, 4],
        [4, 1, 1, 2, 3.5, 4],
        [8, 0, 1.5, NOTHING, NOTHING, 2],
    ]
    for bad in (0, -1, np.nan):
        with pytest.raises(UserError, match="The bin is"):
            drm_tf.summarize("out", bin=bad)


@given(*[st.text("wh. ", min_size=12, max_size=12)] * 3)
def test_totals_are_those_of_counting_each_second(person, model, other):
    tiers = {
        "a": ObservedTier.of([coded(person)], coded(model), ["wave", "hug"]),
        "b": ObservedTier.of([], coded(other), ["wave", "hug"]),
    }
    merged = "".join(own.strip() or guess for own, guess in zip(person, model, strict=True))
    classes = {"a": ["wave"], "b": ["hug"]}
    bins = np.array([row[4:] for row in summary_rows(tiers, classes, 5) if row[0] == "a"])
    onsets = sum(now == "w" != before for before, now in zip(f".{merged}", merged, strict=False))
    expected = onsets, merged.count("w"), len(merged.replace(" ", ""))
    assert np.nansum(bins[:, [0, 1, 5]], axis=0) == approx(expected)
    assert np.nansum(bins[:, 5] * bins[:, 6]) == approx(len(person.replace(" ", "")))
    together = list(zip(merged, other, strict=True)).count(("w", "h"))
    assert [np.nan_to_num(row[6]) for row in pair_rows(tiers, classes, 3)] == approx([together] * 2)


def test_pairs_say_how_often_and_how_soon_one_follows_the_other():
    parent = [(0, 2000, "give"), (10_000, 11_000, "give"), (11_500, 12_000, "give")]
    child = [(1000, 3000, "take"), (14_500, 15_000, "take"), (30_000, 31_000, "take")]
    Path("a.eaf").write_text(samples.eaf({"parent": parent, "child": child}, "a.mp4"))
    columns = "label other_label count other_count together_seconds followed mean_lag person_share"
    drm_tf.summarize("a.eaf", out="out")
    assert table("pairs", columns) == [
        ["take", "give", 3, 3, 1, 0, NOTHING, 1],
        ["give", "take", 3, 3, 1, 2, 2, 1],
    ]
    drm_tf.summarize("a.eaf", out="out", within=1)
    assert table("pairs", "followed mean_lag")[1] == [1, 1]


def test_a_persons_labels_take_the_models_place():
    timeline("a.mp4")
    rows = "a.mp4,hug,5,6,ann\na.mp4,Wave,7,8,ann\nb.mp4,hug,1,2,bob\n"
    Path("labels.csv").write_text(f"path,label,start,end,subject\n{rows}")
    drm_tf.summarize("out", "labels.csv")
    assert table("spans", "label start end confidence person_share")[:3] == [
        ["wave", 1.5, 4.5, 1, 0],
        ["hug", 5, 6, NOTHING, 1],
        ["wave", 7, 9.5, NOTHING, 0.4],
    ]
    # The model knows no hug, so only her three seconds say anything about those.
    assert table("summary", "subject label count observed_seconds person_share") == [
        ["ann", "hug", 1, 3, 1],
        ["ann", "wave", 2, 10, 0.3],
        ["bob", "hug", 1, 1, 1],
        ["bob", "wave", 0, 1, 1],
    ]


def test_an_answer_about_one_moment_splits_no_span():
    timeline("a.mp4")
    answer = Recording("a", (), 3, 3 + ANSWER_SECONDS)
    people = [Account(Path("a.mp4"), {"interaction": answer})]
    write_tables(Path("out"), find_timelines(Path("out")), people)
    assert table("summary", "count seconds") == [[2, 5]]


def test_her_edits_overrule_an_annotation_and_the_guesses_that_she_left_do_not():
    parts = [replace(WAVES, tier=Tier(name, ("wave",), name)) for name in ("child", "parent")]
    document = pympi.Eaf(path := f"{timeline('a.mp4', TieredTimeline.of(parts))}.eaf")
    document.remove_all_annotations_from_tier("parent")
    document.add_annotation("checked", 0, 10_000, "yes")
    document.to_file(path)
    acts = [(2000, 4000, "wave"), (5000, 6000, "wave")]
    Path("a.eaf").write_text(samples.eaf({"child": acts, "parent": acts}, "a.mp4"))
    drm_tf.summarize("out", "a.eaf")
    assert sorted(table("spans", "tier start end person_share")) == [
        ["child", 1.5, 4, 1],
        ["child", 5, 6, 1],
        ["child", 7.5, 9.5, 1],
        ["parent", 5, 6, 1],
    ]


def test_names_stay_text_and_an_edited_table_is_kept():
    labels = ["=1+1", "NA", "None", "007", 'a, "b"\nc', "拥抱"]
    spans = tuple(LabelledSpan(n, n + 1, label) for n, label in enumerate(labels))
    people = [Account(Path("01.mp4"), {"-": Recording("01", spans, 0, 6)})]
    for _ in range(2):
        spans_file = write_tables(Path("out"), people=people) / "spans.csv"
    assert table("spans", "recording tier label") == [
        ["'01", "'-", "'" * (n < 4) + label] for n, label in enumerate(labels)
    ]
    assert spans_file.read_bytes().startswith(b"\xef\xbb\xbfrecording,")
    spans_file.write_text("her notes")
    write_tables(Path("out"), people=people)
    assert [path.read_text() for path in spans_file.parent.glob("*edited*")] == ["her notes"]
    assert len(table("spans", "label")) == 6
