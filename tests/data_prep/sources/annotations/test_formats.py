import contextlib
import csv
import gzip
import io
import json
import random
import subprocess
import sys

import openpyxl
import pympi
import pytest
from pytest import approx

from data_prep.cli import main
from data_prep.clips import Request, refuse
from data_prep.sources.annotations import formats
from data_prep.sources.custom import read_custom
from data_prep.sources.spans import labels_as_csv
from drm_tf.data.recordings import LabelledSpan, Recording, Tier
from drm_tf.errors import UserError
from drm_tf.serving.outputs.elan import to_eaf
from tests.data_prep.sources.annotations.samples import (
    ACTS,
    AGGREGATED,
    EVENTS,
    OLD_TABULAR,
    RANGES,
    SAMPLES,
    SPANS,
    annotation,
    boris,
    eaf,
    observation,
    ranges,
    recordings,
    rows,
    task,
)


@pytest.mark.parametrize("name", SAMPLES)
def test_every_tool_gives_the_same_spans_and_the_same_recording(name, put, film):
    path = put(name, SAMPLES[name])
    assert rows(path, frame_rate=10) == SPANS
    film("a.mp4")
    spans = tuple(LabelledSpan(start, end, label) for _, label, start, end in SPANS)
    assert recordings(path, frame_rate=10) == [Recording("a", spans, 1, 4)]
    assert recordings(path.parent, frame_rate=10, background=True) == [Recording("a", spans, 0, 5)]


def test_other_ways_to_save_them(put, tmp_path):
    assert rows(put("a.boris.gz", gzip.compress(SAMPLES["a.boris"].encode()))) == SPANS
    assert rows(put("via.json", SAMPLES["via.json"].encode("utf-16"))) == SPANS
    abroad = AGGREGATED.replace(".5", ",5").replace(".0", ",0").replace("\t", ";")
    assert rows(put("excel.csv", abroad.encode("utf-8-sig"))) == SPANS
    book = openpyxl.Workbook()
    for row in csv.reader(io.StringIO(OLD_TABULAR)):
        book.active.append(row)
    book.save(tmp_path / "old.xlsx")
    assert rows(tmp_path / "old.xlsx") == SPANS


def test_the_command_prints_without_tensorflow_and_counts_what_it_leaves_out(put):
    path = put("a.boris", boris(one=observation([*EVENTS, (3, "wave")]), live={"type": "LIVE"}))
    command = [sys.executable, "-X", "importtime", "-c", "from data_prep.cli import main; main()"]
    result = subprocess.run([*command, "labels", path], capture_output=True, text=True)
    assert result.stdout == "path,label,start,end\na.mp4,hug,2.5,4\n" and not result.returncode
    assert "(observation 'one'): The starts and stops of 'wave' can't be paired" in result.stderr
    for count in ("1 point event", "1 observation(s) without"):
        assert f"Left out {count}" in result.stderr
    assert "tensorflow" not in result.stderr


def test_tiers_and_labels_are_chosen(put, film, capsys):
    path = put("a.eaf", eaf({**ACTS, "Left hand": [(500, 1500, "")]}, ("a.mp4", 500)))
    with pytest.raises(UserError, match=r"--tier acts  \(2 span.*\n  --tier 'Left hand'"):
        rows(path)
    with pytest.raises(UserError, match=r"names 'hugs'. The choices are:\n  --label wave"):
        rows(path, tier=["acts"], label=["hugs"])
    assert rows(path, tier=["left_hand"]) == [("a.mp4", "Left hand", 1, 2)]
    assert len(rows(path, tier=["*"], merge_tiers=True)) == 3
    assert "0.50 s in 1 place(s) have two labels" in capsys.readouterr().err
    film("a.mp4")
    hug = LabelledSpan(3, 4.5, "hug")
    assert recordings(path, tier=["acts"], label=["hug"]) == [Recording("a", (hug,), 1.5, 4.5)]


def test_a_choice_takes_every_spelling(put):
    path = put("a.tsv", AGGREGATED.replace("wave", "Hug"))
    assert len(rows(path, label=["hug"])) == 2
    assert rows(put("b.csv", OLD_TABULAR.replace("wave,STOP", "Wave,stop"))) == SPANS


def test_two_labels_on_one_span_are_a_problem(put, film):
    film("a.mp4")
    path = put("a.eaf", eaf({**ACTS, "more": [(1000, 2000, "nod")]}, "a.mp4"))
    source = read_custom(Request("custom", path, tier=["*"], merge_tiers=True))
    assert "two labels, 'nod' and 'wave'" in source.problems[0].cause and not source.recordings


def test_which_video(put, film, tmp_path):
    two = put("two.eaf", eaf(ACTS, "room.mp4", ("head.mp4", 1000)))
    with pytest.raises(UserError, match=r"--video room.mp4\n  --video head.mp4"):
        rows(two)
    assert rows(two, video=["h*"])[0] == ("head.mp4", "wave", 2, 3)
    none = put("none.eaf", eaf(ACTS, "a.wav"))
    with pytest.raises(UserError, match="links no video"):
        rows(none)
    assert rows(none, video=["a.mp4"]) == SPANS
    film("none.MOV", "x/a.mp4", "y/a.mp4", "x/My Film (2).mp4")
    assert rows(none)[0][0] == "none.MOV"
    with pytest.raises(UserError, match=r"any of x/a.mp4, y/a.mp4"):
        rows(put("a.eaf", eaf(ACTS, "a.mp4")))
    assert rows(put("a.eaf", eaf(ACTS, "y/a.mp4")))[0][0] == "y/a.mp4"
    upload = task(annotation(*RANGES), video="/data/upload/1/0a1b2c3d-My_Film_2.mp4")
    assert rows(put("s.json", json.dumps([upload])), frame_rate=10)[0][0] == "x/My Film (2).mp4"
    gone = read_custom(Request("custom", put("gone.eaf", eaf(ACTS, "gone.mp4"))))
    assert "gone.mp4 was not found" in gone.problems[0].cause


def test_two_uploads_of_one_name_are_not_taken_for_one_video(put):
    tasks = [task(annotation(RANGES[n]), video=f"upload/0000000{n}-a.mp4") for n in range(2)]
    with pytest.raises(UserError, match="each could be"):
        rows(put("s.json", json.dumps(tasks)), frame_rate=10)


def test_two_codings_of_one_video_need_a_choice(put, film):
    film("a.mp4")
    second = annotation(ranges("hug", 1, 10), completed_by=2)
    path = put("s.json", json.dumps([task(annotation(*RANGES), second)]))
    with pytest.raises(UserError, match="doesn't say at what rate"):
        recordings(path)
    with pytest.raises(UserError, match=r"--coding 's.json: annotator 2'  \(1 span"):
        recordings(path, frame_rate=10)
    assert rows(path, frame_rate=10, coding=["annotator 2"]) == [("a.mp4", "hug", 0, 1)]


def test_a_project_beside_its_own_export_counts_once(put, tmp_path):
    for name in ("a.boris", "aggregated.tsv"):
        put(name, SAMPLES[name])
    assert rows(tmp_path) == SPANS


def test_boris_times_run_on_across_videos(put, film):
    path = put("p/a.boris", boris(one=observation([(4, "hug"), (7, "hug")], ["b.mp4", "a.mp4"])))
    assert rows(path) == [("b.mp4", "hug", 4, 5), ("a.mp4", "hug", 0, 2)]
    film("p/a.mp4", "p/b.mp4")
    videos = read_custom(Request("custom", path)).recordings
    assert [(video.recording.name, video.series) for video in videos] == [("b", "b"), ("a", "b")]
    export = put(
        "e.tsv", f"{AGGREGATED}one\tc.mp4\t3\t\thug\tSTATE\t6\t7\n".replace("a.mp4", "d.mp4")
    )
    with pytest.raises(UserError, match=r"how long d.mp4 is"):
        rows(export)
    film("d.mp4")
    assert rows(export)[-1] == ("c.mp4", "hug", 1, 2)
    with pytest.raises(UserError, match="an earlier video"):
        rows(put("e.tsv", f"{AGGREGATED}one\ta.mp4\t3\t\thug\tSTATE\t16\t17\n"))


def test_folders_give_subjects_and_sides(put, film, tmp_path):
    for folder in ("train/Ann", "train/Bo", "test/Cy"):
        put(f"{folder}/notes.eaf", eaf(ACTS, "a.mp4"))
        film(f"{folder}/a.mp4")
    put("settings.json", "{}")
    source = read_custom(Request("custom", tmp_path, background=False))
    assert source.subjects_known and {clip.group for clip in source.clips} == {"Ann", "Bo", "Cy"}
    assert source.plan(source.clips)[0].test == ("test/Cy/a@1-2", "test/Cy/a@2.5-4")


def test_printed_labels_stay_text_and_read_back(put, tmp_path):
    labels = ["=1+1", "007", "4CV", 'a,"b"', "握手", "'=x"]
    tier = [(1000 * n, 1000 * n + 1234, label) for n, label in enumerate(labels)]
    text = labels_as_csv(Request("custom", put("a.eaf", eaf({"acts": tier}, "=a.mp4"))))
    assert text.splitlines()[1:3] == ["./=a.mp4,'=1+1,0,1.234", "./=a.mp4,'007,1,2.234"]
    clips = read_custom(Request("custom", put("a.csv", text))).clips
    assert [clip.label for clip in clips] == labels and clips[1].view.span.end == 2.234


@pytest.mark.parametrize("count", [0, 2])
def test_a_timeline_goes_to_elan_and_back(count, film, tmp_path):
    film("día 1/50%41 & b.mp4")
    spans = (LabelledSpan(0.5, 1.25, "<wave> & 握手"), LabelledSpan(1.25, 3, "hug"))[:count]
    target = tmp_path / "out" / "timeline.eaf"
    target.parent.mkdir()
    target.write_bytes(
        to_eaf({Tier("acts", (), "acts"): spans}, tmp_path / "día 1/50%41 & b.mp4", target.parent)
    )
    document = pympi.Eaf(target)
    expected = [(1000 * span.start, 1000 * span.end, span.label) for span in spans]
    assert document.get_annotation_data_for_tier("acts") == expected
    assert document.get_linked_files()[0]["RELATIVE_MEDIA_URL"] == "../día 1/50%41 & b.mp4"
    assert ("lastUsedAnnotationId", str(count)) in document.get_properties()
    document.add_annotation("checked", 0, 5000)
    document.to_file(target)
    assert recordings(target) == [Recording("../día 1/50%41 & b", spans, 0, 5)]


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("a.eaf", '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "entities"),
        ("a.eaf", "<a>" * 200, "nests deeper"),
        ("a.boris", "[" * 200 + "]" * 200, "nests deeper"),
        ("a.boris", "[" * 100_000, "nests deeper"),
        ("a.boris.gz", gzip.compress(b" " * 300_000), "over the limit"),
        ("a.boris.gz", gzip.compress(b"{}")[:-5], "can't be unpacked"),
        ("a.json", '{"images": []}', "is not an ELAN file"),
        ("a.txt", "acts\t\t00:00:01.000\t00:00:02.000\twave", "use the .eaf"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_refusals(name, contents, cause, put, monkeypatch):
    monkeypatch.setattr(formats, "MAX_BYTES", 200_000)
    with pytest.raises(SystemExit, match=cause):
        main(["labels", str(put(name, contents))])


def mutated(value, draw):
    """JSON with about one value in twenty replaced by something unfit."""
    if draw.random() < 0.05:
        odd = [None, -1, 1e400, 10**400, float("nan"), "", "\0", "\ud800", "x" * 300, [], {}, True]
        return draw.choice([*odd, [value]])
    if isinstance(value, dict):
        return {key: mutated(each, draw) for key, each in value.items() if draw.random() > 0.02}
    return [mutated(each, draw) for each in value] if isinstance(value, list) else value


@pytest.mark.parametrize("name", SAMPLES)
def test_fuzzed_files_give_sound_spans_or_a_message(name, put):
    draw, whole = random.Random(name), SAMPLES[name].encode()
    for turn in range(120):
        if turn % 2 and name.endswith((".json", ".boris")):
            damaged = json.dumps(mutated(json.loads(whole), draw))
        else:
            place, other = (draw.randrange(len(whole)) for _ in range(2))
            odd = [b"", b"-", b"9" * 400, b"e99", b'"', b"\xff", b"\n", whole[other : other + 30]]
            damaged = whole[:place] + draw.choice(odd) + whole[place + draw.randrange(6) :]
        with contextlib.suppress(UserError):
            for _, label, start, end in rows(put(name, damaged), frame_rate=10):
                assert label and 0 <= start < end < 1e9


@pytest.mark.parametrize(
    ("name", "options", "count", "known"),
    [
        ("elan_many_tiers.eaf", {"tier": ["*"]}, 105, ("AU10", 0, 7.45)),
        ("elan_reference_tiers.eaf", {"tier": ["*"], "video": ["a.mp4"]}, 43, ("en", 1.04, 2.33)),
        ("elan_no_media.eaf", {"tier": ["*"], "video": ["a.mp4"]}, 96, ("C", 0.21, 1.02)),
        ("boris_project.boris", {}, 16, ("s", 47.805, 73.53)),
        ("boris_aggregated.tsv", {}, 10, ("s", 47.805, 73.53)),
        ("boris_tabular.csv", {}, 4, ("s", 3.3, 7.75)),
        ("via_project.json", {}, 3, ("4CV_NP", 354.049, 359.174)),
        ("label_studio.json", {"frame_rate": 24}, 126, ("parandose", 17 / 24, 37 / 24)),
    ],
)
def test_real_files(name, options, count, known, real_data):
    found = [row[1:] for row in rows(real_data / "annotations" / name, **options)]
    assert len(found) == count and approx(known, abs=1e-3) in found


def test_files_with_known_answers(real_data):
    faults, hug = real_data / "faults", ("whole.mp4", "hug", 2, 3)
    assert rows(faults / "offset.eaf") == [("whole.mp4", "wave", 1, 2), hug]
    assert rows(faults / "default_rate.json", frame_rate=24) == rows(faults / "offset.eaf")
    assert rows(faults / "chapters.boris") == [("long_sound.mkv", "wave", 0.5, 1.5), hug]
    labels = faults / "labels"

    def spans(name, **options):
        return [row[1:] for row in rows(labels / name, **options)]

    assert spans("boris_missed_stop.boris") == [("hug", 16, 20)]
    assert spans("boris_lost_modifier.boris") == []
    head = spans("boris_second_camera.boris", video=["head.mp4"])
    assert head == [("wave", 1.5, 3.5), ("nod", 5.5, 6.5)]
    assert spans("boris_creation_date.boris") == [("wave", 4, 6), ("nod", 8, 9)]
    assert spans("label_studio_rate_per_task.json", frame_rate=25) == [("wave", 2, 4)] * 2
    phases = spans("elan_subdivision.eaf", tier=["phase"])
    assert phases == [("prepare", 3, 4), ("stroke", 4, 5), ("retract", 5, 6)]
    assert spans("elan_unaligned", tier=["act"])[1:3] == [("wave", 10, 13), ("hug", 13, 16)]
    assert [each.name for each in recordings(labels / "self_link")] == ["a"]
    assert [each.name for each in recordings(labels / "namesake")] == ["p3/day2"]
    assert not read_custom(Request("custom", labels / "sessions")).subjects_known
    assert read_custom(Request("custom", labels / "study")).subjects_known
    for name, message in {
        "boris_second_camera.boris": "--video head.mp4",
        "boris_old_export": "time offset",
        "cut_off.eaf": "XML is damaged",
        "lists/two_raters.csv": "--coding r2",
    }.items():
        with pytest.raises(UserError, match=message):
            spans(name)


@pytest.mark.parametrize("own", [{"fps": 10}, {"frameRate": "10"}, {"video_fps": 0.1}])
def test_a_label_studio_task_may_have_its_own_rate(own, put):
    first, second = task(annotation(*RANGES)), task(annotation(RANGES[1]), video="b.mp4")
    first["data"] |= own
    assert rows(put("s.json", json.dumps([first, task()]))) == SPANS
    assert rows(put("s.json", json.dumps([{"video": "a.mp4", "acts": RANGES, **own}]))) == SPANS
    path = put("s.json", json.dumps([first, second]))
    assert rows(path, frame_rate=20) == [*SPANS, ("b.mp4", "wave", 0.5, 1)]
    with pytest.raises(UserError, match="at what rate for every task"):
        rows(path)


@pytest.mark.parametrize("name", ["a.eaf", "a.boris", "via.json", "studio.json"])
@pytest.mark.parametrize(
    "options",
    [
        *({flag: ["x"]} for flag in ("tier", "label", "coding", "video")),
        *({"columns": ["label=x"]}, {"background_class": "x"}, {"second_view": True}),
    ],
    ids=str,
)
def test_a_damaged_file_is_called_damaged_whatever_the_flags(name, options, put):
    for size in (0, 30, len(SAMPLES[name]) - 30):
        source = read_custom(Request("custom", put(name, SAMPLES[name][:size]), **options))
        assert [problem.origin for problem in source.problems] == [name]
        assert "is damaged" in source.problems[0].cause


def test_damage_is_named_before_a_choice_that_it_may_have_spoilt(put, tmp_path):
    for name, contents in ((".cut.xlsx", b"PK\3\4 and no more"), (".zeros.csv", bytes(99))):
        with pytest.raises(UserError, match="damaged"):
            rows(put(name, contents), tier=["Ann"])
    put("a.eaf", SAMPLES["a.eaf"])
    put("b.eaf", SAMPLES["a.eaf"][:300])
    with pytest.raises(UserError, match=r"^b.eaf: Its XML is damaged.*\nIn the rest: --tier names"):
        rows(tmp_path, tier=["gesture"])


def test_many_problems_of_one_kind_are_one(put, tmp_path):
    for number in range(30):
        put(f"{number}.eaf", SAMPLES["a.eaf"].replace("a.mp4", f"{number}.mp4"))
    put("cut.eaf", "<")
    problems = read_custom(Request("custom", tmp_path)).problems
    with pytest.raises(UserError, match=r"(?s)31 problem.*damaged.*30 like this") as brief:
        refuse(problems, verbose=False)
    with pytest.raises(UserError) as full:
        refuse(problems, verbose=True)
    assert [str(each.value).count("was not found") for each in (brief, full)] == [1, 30]
