"""Whole recordings, from labels to a timeline, with small random backbones."""

import json

import numpy as np
import pytest

from data_prep.build import build
from data_prep.clips import Request
from drm_tf.cli.main import main
from drm_tf.config import Recipe
from drm_tf.data.recordings import LabelledSpan
from drm_tf.data.records import Records
from drm_tf.data.sampling import Sampling
from drm_tf.data.video import write_video
from drm_tf.errors import UserError
from drm_tf.runs.run import Run
from drm_tf.serving.export import export
from drm_tf.serving.recognizer import Recognizer
from drm_tf.training.feed import evaluated_versions, feature_feed
from drm_tf.training.recordings import balanced_rows
from drm_tf.training.starting import fit_to
from drm_tf.training.train import train
from tests.tiny import TINY_MODERN, tiny_job, tiny_recipe, tiny_settings, workspace

RATE, SECONDS = 5, 30


def actions(number):
    """A short and a long one, at other times in each recording."""
    return LabelledSpan(4 + number, 6 + number, "left"), LabelledSpan(
        14 + number, 22 + number, "right"
    )


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """Four recordings in which the camera rests, or pans the way that the label says."""
    folder, rows = tmp_path_factory.mktemp("recordings"), ["path,label,start,end,fold"]
    for number in range(4):
        speeds = np.zeros(RATE * SECONDS, int)
        for span in actions(number):
            speeds[span.start * RATE : span.end * RATE] = 3 if span.label == "left" else -3
            rows.append(f"{number}.mp4,{span.label},{span.start},{span.end},{1 + number // 3}")
        coarse = np.random.default_rng(number).integers(256, size=(16, 32, 3), dtype=np.uint8)
        scene = coarse.repeat(4, axis=0).repeat(4, axis=1)
        write_video(
            folder / f"{number}.mp4", (np.roll(scene, at, 1) for at in speeds.cumsum()), RATE
        )
    (folder / "labels.csv").write_text("\n".join(rows))
    build(Request("custom", folder / "labels.csv", background=True), folder / "records", Sampling())
    return Records(folder / "records")


@pytest.fixture(scope="module")
def run(recordings, tmp_path_factory):
    space = workspace(recordings, tmp_path_factory.mktemp("run"))
    train(space, Recipe(bindings=TINY_MODERN), "2")
    return Run(space.run)


def test_evaluate_scores_the_timeline_and_draws_both_ribbons(run, capsys):
    main(["evaluate", "--run", str(run.folder), "--json"])
    timeline = json.loads(capsys.readouterr().out)["timeline"]
    assert (timeline["true_spans"], timeline["f1_at_50"]) == (2, 1)
    assert timeline["frame_accuracy"] > 0.95 and timeline["kappa"] > 0.9
    assert (run.folder / "report.html").read_text().count('<span title="right, ') == 2


def test_the_export_finds_the_spans_that_were_scored(recordings, run, tmp_path, capsys):
    recognizer = Recognizer(export(run, "2", tmp_path))
    assert f"{run.result('2').training_clips} training pieces of" in str(recognizer.card)
    [(_, scored)] = run.result("2").timelines
    found = recognizer.timeline(recordings.folder.parent / "3.mp4").spans
    assert [span.label for span in found] == ["left", "right"]
    for spans, tolerance in ((scored, 0.21), (actions(3), 0.45)):
        times = [[(span.start, span.end) for span in each] for each in (found, spans)]
        np.testing.assert_allclose(*times, atol=tolerance)

    source = [f"--source={recordings.folder.parent}/labels.csv", "--background"]
    main(["evaluate", f"--model={tmp_path}", *source, f"--out={tmp_path}/report", "--json"])
    scores = json.loads(capsys.readouterr().out)
    assert scores["left_out"]["trained_on"] == [f"{n} from 0.0 to 30.0 s" for n in range(3)]
    assert (scores["timeline"]["seconds"], scores["timeline"]["f1_at_50"]) == (30, 1)


def test_a_window_runs_on_across_pieces_and_stops_at_the_recordings_end(recordings, tmp_path):
    job = tiny_job(workspace(recordings, tmp_path), fold="2")
    pieces = job.clips.test[:3]
    feed = feature_feed(job, evaluated_versions(job, pieces))
    [cache] = feed.caches.values()
    stored = cache.split(cache.read_all(feed.versions)[:])["global_appearance"].numpy()
    steps = np.pad(np.concatenate(stored[:, :18]), [(28, 28), (0, 0)], "edge")
    batch = feed.read(np.int32([0, 1, 2]), np.int32([0, 17, 5]))
    expected = [steps[moment : moment + 57] for moment in (0, 35, 41)]
    np.testing.assert_array_equal(batch["views"][0]["global_appearance"], expected)
    classes = recordings.description.classes
    assert [classes[label] for label in batch["label"]] == ["background", "left", "left"]


def test_the_papers_model_learns_from_windows_too_and_a_baseline_is_refused(recordings, tmp_path):
    space = workspace(recordings, tmp_path)
    [result] = train(space, tiny_recipe("training.stages = ('interaction', 'finetune')"), "2")
    [(truth, _)] = result.timelines
    assert [stage.name for stage in result.stages] == ["interaction"]
    assert truth.spans == actions(3) and result.decoding
    with pytest.raises(UserError, match="--no-background"):
        fit_to(space, tiny_settings(variant="lrcn"))


def test_pieces_with_a_rare_class_are_drawn_more_often():
    labels = np.zeros((10, 18), int)
    labels[7] = 1
    assert np.bincount(balanced_rows(labels, np.arange(10))).tolist() == [1] * 7 + [3, 1, 1]
