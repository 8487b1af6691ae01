import contextlib
import csv
import gzip
import io
import json
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import openpyxl
import pympi
import pytest
from pytest import approx

from data_prep.cli import main
from data_prep.clips import Request
from data_prep.sources.annotations import formats, labels_as_csv
from data_prep.sources.custom import read_custom
from drm_tf.data.recordings import LabelledSpan, Recording
from drm_tf.errors import UserError
from drm_tf.serving.outputs.elan import to_eaf
from tests.stand_ins import clip_frames, write_video

SPANS = [("a.mp4", "wave", 1, 2), ("a.mp4", "hug", 2.5, 4)]
NEW_TABULAR = """Observation id,Observation type,Source,Time offset (s),Media duration (s),Subject,\
Behavior,Modifier #1,Behavior type,Time,Media file name
{0},Ann,wave,,START,11.000,C:/v/a.mp4
{0},Ann,wave,,STOP,12.000,C:/v/a.mp4
{0},Bo,blink,,POINT,12.200,C:/v/a.mp4
{0},Bo,hug,warm,START,12.500,C:/v/a.mp4
{0},Bo,hug,warm,STOP,14.000,C:/v/a.mp4
""".format("one,Media file(s),player #1:C:/v/a.mp4|player #2:C:/v/b.mp4,10.0,9.000|5.000")
OLD_TABULAR = (
    "Observation id,one\nPlayer #1,/v/a.mp4\nPlayer #2,/v/b.mp4\nTime offset (s),10.0\n"
    + "variable,value\n" * 70
    + "Time,Media file path,Total length,Subject,Behavior,Status\n"
    "11,/v/a.mp4,9,,wave,START\n12,/v/a.mp4,9,,wave,STOP\n"
    "12.5,/v/a.mp4,9,,hug,START\n14,/v/a.mp4,9,,hug,STOP\n"
)
AGGREGATED = (
    "Observation id\tMedia file\tage\tSubject\tBehavior\tBehavior type\tStart (s)\tStop (s)\n"
    "one\ta.mp4\t3\tAnn\thug\tSTATE\t2.500\t4.000\none\ta.mp4\t3\tAnn\twave\tSTATE\t1.000\t2.000\n"
)


def eaf(tiers, *videos):
    """Written by another library. `tiers` holds milliseconds, and a video may have an origin."""
    document = pympi.Eaf()
    for video in videos:
        name, origin = (video, None) if isinstance(video, str) else video
        document.add_linked_file(
            f"file:///D:/study/{name}", None, "video/*", origin and str(origin)
        )
    for name, rows in tiers.items():
        document.add_tier(name)
        for row in rows:
            document.add_annotation(name, *row)
    with tempfile.TemporaryDirectory() as folder:
        document.to_file(Path(folder, "a.eaf"))
        return Path(folder, "a.eaf").read_text(encoding="utf-8")


def boris(**observations):
    kinds = {"wave": "State event", "hug": "State event with coding map", "blink": "Point event"}
    ethogram = {code: {"code": code, "type": kind} for code, kind in kinds.items()}
    return json.dumps({"behaviors_conf": ethogram, "observations": observations})


def observation(events, videos=("a.mp4",)):
    return {
        "type": "MEDIA",
        "file": {"1": videos, "2": ["other camera.mp4"]},
        "media_info": {"length": dict.fromkeys(videos, 5)},
        "events": [[seconds, "", code, "", "", 7] for seconds, code in events],
    }


def ranges(label, start, end):
    return {"ranges": [{"start": start, "end": end}], "timelinelabels": [label]}


def annotation(*values, **more):
    results = [{"type": "timelinelabels", "from_name": "acts", "value": each} for each in values]
    return {"completed_by": 1, "result": results, **more}


def task(*annotations, video="/data/upload/3/0a1b2c3d-a.mp4"):
    return {"data": {"video": video, "note": "text"}, "annotations": annotations}


ACTS = {"acts": [(1000, 2000, "wave"), (2500, 4000, "hug")]}
EVENTS = [(1, "wave"), (2, "wave"), (2.2, "blink"), (2.5, "hug"), (4, "hug")]
RANGES = [ranges("hug", 26, 40), ranges("wave", 11, 20)]
VIA = {
    "attribute": {"1": {"aname": "acts", "type": 4, "options": {"0": "wave"}}},
    "file": {"7": {"fname": "a.mp4"}},
    "view": {"2": {"fid_list": [7]}},
    "metadata": {
        "x": {"vid": "2", "z": [1, 2], "av": {"1": "0"}},
        "y": {"vid": "2", "z": [2.5, 4], "av": {"1": "hug"}},
        "z": {"vid": "2", "z": [3], "av": {"1": "hug"}},
    },
}
SAMPLES = {
    "a.eaf": eaf(ACTS, "a.wav", "a.mp4"),
    "a.boris": boris(one=observation(EVENTS)),
    "new.csv": NEW_TABULAR,
    "old.csv": OLD_TABULAR,
    "aggregated.tsv": AGGREGATED,
    "via.json": json.dumps(VIA),
    "studio.json": json.dumps([task(annotation(*RANGES), annotation(was_cancelled=True))]),
    "min.json": json.dumps([{"film": "/data/local-files/?d=a.mp4", "id": 1, "acts": RANGES}]),
}


@pytest.fixture
def put(tmp_path):
    def put(name, contents):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return path

    return put


@pytest.fixture
def film(tmp_path):
    """Writes videos of five seconds."""
    first = write_video(tmp_path / ".film.mp4", clip_frames(0, 50))

    def film(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(first, tmp_path / name)

    return film


def rows(path, **options):
    _, *body = csv.reader(io.StringIO(labels_as_csv(Request("custom", path, **options))))
    return [(video, label, float(start), float(end)) for video, label, start, end in body]


def recordings(path, **options):
    return [each.recording for each in read_custom(Request("custom", path, **options)).recordings]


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
    assert result.stdout == "path,label,start,end\na.mp4,wave,1,2\na.mp4,hug,2.5,4\n"
    for count in ("1 point event", "1 unclosed state(s) of 'wave'", "1 observation(s) without"):
        assert f"Left out {count}" in result.stderr
    assert "tensorflow" not in result.stderr


def test_tiers_and_labels_are_chosen(put, film, capsys):
    path = put("a.eaf", eaf({**ACTS, "Left hand": [(500, 1500, "")]}, ("a.mp4", 500)))
    with pytest.raises(UserError, match=r"--tier acts  \(2 span.*\n  --tier 'Left hand'"):
        rows(path)
    with pytest.raises(UserError, match=r"names 'hugs'. The choices are:\n  --label wave"):
        rows(path, tier=["acts"], label=["hugs"])
    assert rows(path, tier=["left_hand"]) == [("a.mp4", "Left hand", 1, 2)]
    assert len(rows(path, tier=["*"])) == 3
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
    source = read_custom(Request("custom", path, tier=["*"]))
    assert "two labels, 'nod' and 'wave'" in source.problems[0].cause and not source.recordings


def test_which_video(put, film, tmp_path):
    two = put("two.eaf", eaf(ACTS, "room.mp4", ("head.mp4", 1000)))
    with pytest.raises(UserError, match=r"--video room.mp4\n  --video head.mp4"):
        rows(two)
    assert rows(two, video="h*")[0] == ("head.mp4", "wave", 2, 3)
    none = put("none.eaf", eaf(ACTS, "a.wav"))
    with pytest.raises(UserError, match="links no video"):
        rows(none)
    assert rows(none, video="a.mp4") == SPANS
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
    target.write_bytes(to_eaf(spans, tmp_path / "día 1/50%41 & b.mp4", target.parent))
    document = pympi.Eaf(target)
    expected = [(1000 * span.start, 1000 * span.end, span.label) for span in spans]
    assert document.get_annotation_data_for_tier("interaction") == expected
    assert document.get_linked_files()[0]["RELATIVE_MEDIA_URL"] == "../día 1/50%41 & b.mp4"
    assert ("lastUsedAnnotationId", str(count)) in document.get_properties()
    assert recordings(target, background=True) == [Recording("../día 1/50%41 & b", spans, 0, 5)]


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
        ("a.txt", "acts\t\t00:00:01.000\t00:00:02.000\twave", "use its .eaf"),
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
        ("elan_reference_tiers.eaf", {"tier": ["*"], "video": "a.mp4"}, 43, ("en", 1.04, 2.33)),
        ("elan_no_media.eaf", {"tier": ["*"], "video": "a.mp4"}, 96, ("C", 0.21, 1.02)),
        ("boris_project.boris", {}, 17, ("s", 47.805, 73.53)),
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
