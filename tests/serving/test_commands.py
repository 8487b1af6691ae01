import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from drm_tf import files
from drm_tf.cli import entry, use
from tests.serving.stand_in import put_card, write_colors


@pytest.fixture
def drm(color_export, tmp_path, monkeypatch):
    """Runs a command in a folder with a model, a red `a/clip.mp4` and a blue `b/clip.mp4`."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(color_export, "model")
    write_colors(Path("a/clip.mp4"), ("red", 2))
    write_colors(Path("b/clip.mp4"), ("blue", 2))
    parser = argparse.ArgumentParser()
    use.add_commands(parser.add_subparsers())
    return lambda line: entry.run(parser, [*line.split(), "--model", "model"])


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
    assert json.loads(printed.out) == [expected]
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
    assert len(list(Path("timelines").glob("clip-*"))) == 8
    assert "warning" not in printed.err


def test_timeline_jobs_share_a_folder(drm):
    with files.own_folder(Path("timelines"), "timeline"):
        (unfinished := Path("timelines") / f"{files.PARTIAL}-other").touch()
        drm("predict a/clip.mp4 --timeline")
    assert unfinished.exists() and len(list(Path("timelines").glob("clip-*"))) == 4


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
    code = "import sys, drm_tf.cli.use; print({'tensorflow', 'cv2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
