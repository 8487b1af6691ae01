import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from drm_tf import files
from tests.data_prep.sources.annotations import samples
from tests.serving.stand_in import make_blue_unfamiliar, put_card, write_colors


def test_predict_prints_a_line_for_each_clip(drm, capsys):
    drm("predict a/clip.mp4 b/clip.mp4")
    assert capsys.readouterr().out == "a/clip.mp4: red (100%)\nb/clip.mp4: blue (100%)\n"


def test_a_bad_video_fails_the_command_but_not_the_others(drm, capsys):
    Path("bad.mp4").write_text("not a video")
    with pytest.raises(SystemExit, match="1 of 2"):
        drm("predict bad.mp4 b/clip.mp4 --json")
    printed = capsys.readouterr()
    probabilities = pytest.approx({"red": 0, "idle": 0, "blue": 1}, abs=1e-3)
    expected = {"video": "b/clip.mp4", "label": "blue", "probabilities": probabilities}
    assert json.loads(printed.out) == [expected | {"familiar": None}]
    assert "bad.mp4" in printed.err


def test_videos_of_one_name_keep_their_own_timelines(drm, capsys):
    drm("predict a/clip.mp4 --timeline")
    assert "00:00:00.000 to 00:00:01.900  red (100%)" in capsys.readouterr().out
    drm("predict b/clip.mp4 --timeline --json")
    printed = capsys.readouterr()
    [result] = json.loads(printed.out)
    assert result["spans"] == [{"start": 0, "end": 1.9, "label": "blue", "confidence": 1}]
    saved = json.loads(Path(result.pop("files") + ".json").read_text())
    assert saved == result
    assert len(list(Path("timelines").glob("clip-*"))) == 16
    assert "warning" not in printed.err


def test_each_model_keeps_its_own_timeline_and_is_named_in_it(drm, capsys):
    stems = []
    for weights in ("a", "b", "a", "b"):
        put_card(Path("model/1"), weights_sha256=weights * 64)
        drm("predict a/clip.mp4 --timeline --json")
        printed = capsys.readouterr()
        stems.append(json.loads(printed.out)[0]["files"])
        assert ("another model's timeline" in printed.err) == (weights == "b")
    assert stems == [stems[0], f"{stems[0]}-bbbbbbbb"] * 2
    for stem, model in zip(stems, ("aaaaaaaa", "bbbbbbbb"), strict=False):
        saved = json.loads(Path(f"{stem}.json").read_text())
        assert (saved["model"], saved["model_id"]) == ("model/1", model)
        for suffix in ("html", "eaf"):
            assert f"model/1 ({model})" in Path(f"{stem}.{suffix}").read_text()


def test_timeline_jobs_share_a_folder(drm):
    with files.own_folder(Path("timelines"), "timeline"):
        (unfinished := Path("timelines") / f"{files.PARTIAL}-other").touch()
        drm("predict a/clip.mp4 --timeline")
    assert unfinished.exists() and len(list(Path("timelines").glob("clip-*"))) == 8


@pytest.mark.parametrize("command", ["predict", "predict --timeline", "overlay --out seen.mp4"])
def test_lost_frames_are_reported_once(drm, capsys, real_data, command):
    drm(f"{command} {real_data}/faults/small_hole.mp4")
    assert capsys.readouterr().err.count("lost 3 frame(s) from 7.52 to 7.64 s") == 1


def test_timelines_stay_out_of_other_folders(drm):
    with pytest.raises(SystemExit, match="left alone"):
        drm("predict a/clip.mp4 --timeline --out a")


def test_a_timelines_flags_are_not_silently_ignored(drm):
    with pytest.raises(SystemExit, match="Add --timeline"):
        drm("predict a/clip.mp4 --threshold 0")


@pytest.mark.parametrize(
    "line", ["predict a/clip.mp4 --timeline", "overlay a/clip.mp4 --out x.mp4"]
)
def test_a_model_without_a_background_class_comes_with_a_warning(drm, capsys, line):
    put_card(Path("model/1"), background=None)
    drm(line)
    assert "no background class" in capsys.readouterr().err


def test_the_flags_load_nothing_heavy():
    code = "import sys, drm_tf.cli.main; print({'tensorflow', 'cv2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_program_hears_nothing_of_cuda_without_a_card(color_export):
    code = "import sys; from drm_tf.serving.recognizer import Recognizer; Recognizer(sys.argv[1])"
    plain = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    command = [sys.executable, "-c", code, color_export]
    said = subprocess.run(command, env=plain, capture_output=True, text=True, check=True).stderr
    assert "cuda" not in said.lower()


def test_a_folder_gives_its_videos_and_a_folder_of_frames_stays_one_clip(drm, capsys):
    Path("a/frames").mkdir()
    for number in range(12):
        Image.new("RGB", (8, 8), "blue").save(f"a/frames/{number}.png")
    shutil.copy("a/clip.mp4", "a/frames/preview.mp4")
    shutil.copy("b/clip.mp4", "a/.hidden.mp4")
    shutil.copy("a/frames/0.png", "a/clip.png")
    Path("a/loop").symlink_to(Path("a").absolute())
    drm("predict a")
    assert capsys.readouterr().out == "a/clip.mp4: red (100%)\na/frames: blue (100%)\n"


def test_unfamiliar_footage_is_named_and_left_unlabelled(drm, capsys):
    make_blue_unfamiliar(Path("model/1"))
    drm("predict a b --json")
    found = [(each["label"], each["familiar"]) for each in json.loads(capsys.readouterr().out)]
    assert found == [("red", True), ("blue", False)]
    drm("predict b")
    assert "blue (100%), but it is unlike the training clips" in capsys.readouterr().out
    write_colors(Path("b/clip.mp4"), ("blue", 3))
    notices = {"predict b --timeline": "2.9 s of 2.9 s is unlike", "watch b/clip.mp4": "is unlike"}
    for command, notice in notices.items():
        drm(command)
        printed = "".join(capsys.readouterr())
        assert "blue" not in printed and printed.count(notice) == 1
        drm(f"{command} --label-unfamiliar")
        assert "blue (100%)" in capsys.readouterr().out


def annotated_on_the_page():
    [page] = Path("timelines").glob("*.html")
    data = json.loads(re.search('application/json">(.*?)</script>', page.read_text())[1])
    names = [each["name"] for each in data["classes"]]
    return [(each["start"], each["end"], names[each["label"]]) for each in data["annotated"]]


def test_a_timelines_own_table_is_shown_beside_it_and_counts_as_nobodys_labels(drm):
    drm("predict a --timeline --out first")
    [table] = Path("first").glob("clip-*.csv")
    table.write_text("start;end;label;confidence\n0,5;1,5;blue;0,9\n")  # As Excel may save it.
    drm(f"predict a --timeline --labels {table}")
    assert annotated_on_the_page() == [(0.5, 1.5, "blue")]
    assert '"own": "Given timeline"' in next(Path("timelines").glob("*.html")).read_text()
    assert pd.read_csv("timelines/tables/spans.csv").label.tolist() == ["red"]
    with pytest.raises(SystemExit, match=r"is the timeline of .*a/clip\.mp4"):
        drm(f"predict b --timeline --labels {table}")


def test_labels_go_to_their_own_video(drm):
    rows = "a/clip.mp4,'=wave,0:00.5,1\nb/clip.mp4,hug,0,1\na/clip.mp4,idle,1,2\n"
    Path("labels.csv").write_text(f"path,label,start,end\n{rows}")
    drm("predict a --timeline --labels labels.csv")
    assert annotated_on_the_page() == [(0.5, 1, "=wave")]


@pytest.mark.parametrize(
    ("row", "message"),
    [("b/clip.mp4,hug,0,1", "no labels for a/clip.mp4"), ("a/clip.mp4,hug,2,1", "row 2")],
)
def test_labels_that_do_not_fit_are_refused_before_any_work(drm, row, message):
    Path("labels.csv").write_text(f"path,label,start,end\n{row}\n")
    with pytest.raises(SystemExit, match=message):
        drm("predict a --timeline --labels labels.csv")
    assert not Path("timelines").exists()


def test_an_annotation_beside_the_video_is_picked_up(drm):
    eaf = samples.eaf({"acts": [(250, 1500, "拥抱")]}, "clip.mp4").encode()
    Path("a/clip.eaf").write_bytes(eaf)
    drm("predict a --timeline")
    assert annotated_on_the_page() == [(0.25, 1.5, "拥抱")]


def test_a_bad_file_beside_the_video_stops_nothing(drm, capsys):
    Path("a/clip.eaf").write_text("<cut")
    drm("predict a --timeline")
    assert "leaves out clip.eaf" in capsys.readouterr().err
    assert annotated_on_the_page() == []


def test_a_folder_gets_tables_of_all_its_timelines_with_the_labels_beside_them(drm):
    Path("a/clip.eaf").write_text(samples.eaf({"acts": [(500, 1000, "blue")]}, "clip.mp4"))
    drm("predict b/clip.mp4 --timeline")
    assert not Path("timelines/tables").exists()
    put_card(Path("model/1"), weights_sha256="b" * 64)
    drm("predict a b --timeline")
    summary = pd.read_csv("timelines/tables/summary.csv")
    assert summary[["recording", "label", "count", "seconds"]].to_numpy().tolist() == [
        ["a/clip", "blue", 1, 0.5],
        ["a/clip", "red", 2, 1.4],
        ["b/clip", "blue", 1, 1.9],
        ["b/clip", "red", 0, 0],
    ]
    assert set(summary.model) == {"model-bbbbbbbb"}


def test_a_rerun_skips_what_is_done_and_lists_bad_files_at_the_end(drm, capsys):
    def rerun(flags=""):
        before = {path: path.stat().st_mtime_ns for path in Path().glob("timelines/[!.]*.json")}
        with pytest.raises(SystemExit, match=r"1 of 3 video.*\n  a/bad.mp4: It can't be read"):
            drm(f"predict a b --timeline --json {flags}")
        results = json.loads(capsys.readouterr().out)
        stems = {Path(f"{each['files']}.json"): each["video"] for each in results}
        return results, [
            v for path, v in stems.items() if path.stat().st_mtime_ns != before.get(path)
        ]

    Path("a/bad.mp4").write_text("not a video")
    first, written = rerun()
    assert written == ["a/clip.mp4", "b/clip.mp4"] and rerun() == (first, [])
    Path(f"{first[0]['files']}.vtt").unlink()
    assert rerun()[1] == ["a/clip.mp4"]
    write_colors(Path("b/clip.mp4"), ("red", 2))
    assert rerun()[1] == ["b/clip.mp4"]
    assert rerun("--threshold 0.9")[1] == written
