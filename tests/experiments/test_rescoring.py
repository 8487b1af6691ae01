"""`drm evaluate --model`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from drm_tf.cli.main import main
from drm_tf.data.video import read_frames, write_video
from tests.serving.stand_in import OF_RECORDINGS, put_card, write_colors, write_export


@pytest.fixture
def evaluate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def evaluate(model, source, *flags):
        main(["evaluate", f"--model={model}", f"--source={source}", "--json", *flags])
        printed = capsys.readouterr()
        return json.loads(printed.out), Path(printed.err.split("Report: ")[1].strip()).read_text()

    return evaluate


@pytest.fixture
def colors(tmp_path):
    return write_export(tmp_path / "model")


def test_classes_are_matched_by_name_and_the_rest_is_counted(evaluate, colors):
    clips = {"RED/1": "red", "RED/2": "blue", "Background/1": "idle", "<pink>/1": "red"}
    for number, (name, color) in enumerate(clips.items()):
        write_colors(Path(f"clips/{name}.mp4"), (color, 2 + number))
    shutil.copy("clips/RED/1.mp4", "clips/RED/3.mp4")
    scores, report = evaluate(colors, "clips")
    assert scores["folds"][0]["predictions"] == {
        "RED/1": "red",
        "RED/2": "blue",
        "Background/1": "idle",
    }
    assert (scores["accuracy"], scores["mean_class_accuracy"]) == pytest.approx((2 / 3, 0.75))
    assert scores["left_out"]["unknown_class"] == ["<pink>/1 (<pink>)"]
    assert scores["left_out"]["repeated"] == ["RED/3"]
    assert any("doesn't say what footage" in caveat for caveat in scores["caveats"])
    assert "<pink>" not in report and "data:image/jpeg" not in report and "--show-frames" in report
    assert evaluate(colors, "clips", "--show-frames")[1].count("data:image/jpeg") == 1


def test_one_class_is_enough_and_a_bad_file_stops_it_unless_skipped(evaluate, colors):
    write_colors(Path("clips/red/1.mp4"), ("red", 2))
    Path("clips/red/2.mp4").touch()
    with pytest.raises(SystemExit, match=r"(?s)red/2.mp4: The file is empty.*--skip-bad"):
        evaluate(colors, "clips")
    scores, _ = evaluate(colors, "clips", "--skip-bad")
    assert (scores["accuracy"], len(scores["left_out"]["skipped"])) == (1, 1)
    Path("clips/red").rename("clips/rot")
    with pytest.raises(SystemExit, match=r"classes, red, idle, blue\. The labels are rot"):
        evaluate(colors, "clips")


@pytest.mark.parametrize("card", [{}, OF_RECORDINGS])
def test_a_list_is_scored_as_cuts_or_as_a_timeline(evaluate, colors, card):
    put_card(colors / "1", **card)
    write_colors(Path("day.mp4"), ("idle", 4), ("red", 4), ("idle", 4), ("blue", 4), ("idle", 4))
    rows = ["file;verb;start;end", "day.mp4;red;4;8", "day.mp4;red;12;16", "day.mp4;pink;18;20"]
    Path("list.csv").write_text("\n".join(rows))
    assert evaluate(colors, "list.csv", "--columns=label=verb")[0]["accuracy"] == 0.5
    scores, report = evaluate(colors, "list.csv", "--columns=label=verb", "--background")
    timeline = scores["timeline"]
    assert (timeline["seconds"], timeline["f1_at_50"]) == (18, 0.5)
    assert timeline["frame_accuracy"] == pytest.approx(14 / 18, abs=0.04)
    assert '<span title="blue, ' in report


def test_it_gives_the_runs_own_score_once_training_footage_is_left_out(
    evaluate, records, modern_run, modern_recognizer
):
    fold, model = records.description.fold("1"), modern_recognizer.model.folder
    shutil.copytree(records.folder / "videos", "clips", ignore=shutil.ignore_patterns("*_second*"))
    copied = next(clip for clip in fold.train if clip.startswith("wave"))
    frames = [frame.image for frame in read_frames(f"clips/{copied}.mp4")]
    write_video(Path("clips/wave/trimmed.mp4"), frames[1:], 10)
    scores, _ = evaluate(model, "clips")
    classes, result = records.description.classes, modern_run.result("1")
    assert scores["folds"][0]["predictions"] == {
        each.clip: classes[each.predicted] for each in result.predictions
    }
    assert set(scores["left_out"]["trained_on"]) == {*fold.train, *fold.validation, "wave/trimmed"}
    Path("list.csv").write_text("path,label\nclips/wave/trimmed.mp4,wave")
    with pytest.raises(SystemExit, match=r"(?s)Nothing.*trained on them"):
        evaluate(model, "list.csv")
    assert evaluate(model, "list.csv", "--unseen=*trimmed")[0]["folds"][0]["test_clips"] == 1


def test_a_training_clip_inside_a_recording_is_cut_out(evaluate, records, modern_recognizer):
    fold = records.description.fold("1")
    seen = next(clip for clip in fold.train if clip.startswith("wave"))
    clips = [*fold.test[:4], seen, *fold.test[4:]]
    frames = [[f.image for f in read_frames(records.folder / f"videos/{c}.mp4")] for c in clips]
    write_video(Path("day.mp4"), np.concatenate(frames), 10)
    edges = np.cumsum([0, *map(len, frames)]) / 10
    rows = [f"day.mp4,{c.split('/')[0]},{edges[n]},{edges[n + 1]}" for n, c in enumerate(clips)]
    Path("list.csv").write_text("\n".join(["path,label,start,end", *rows]))
    scores, _ = evaluate(modern_recognizer.model.folder, "list.csv", "--background")
    [part] = scores["left_out"]["trained_on"]
    start, end = map(float, part.split()[2:5:2])
    assert edges[3] - 2 < start <= edges[4] and edges[5] <= end < edges[6] + 2
    assert scores["timeline"]["seconds"] == pytest.approx(edges[-1] - (end - start), abs=0.2)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--run=r --no-background", "--background is for scoring a model on other video"),
        ("--run=r --model=e", "Give --model or --run, and not both"),
        ("--run=r --source=s --records=t", "Give --source or --records, and not both"),
    ],
)
def test_flags_of_the_other_kind_of_evaluation_are_refused(flags, message):
    with pytest.raises(SystemExit, match=message):
        main(["evaluate", *flags.split()])
