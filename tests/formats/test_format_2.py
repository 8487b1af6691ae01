"""What release 0.2.0 stored still opens: records, runs and exports of both models."""

import json
from pathlib import Path

import numpy as np
import pytest

import drm_tf
from drm_tf.config import Recipe
from drm_tf.runs.run import Run
from tests.formats.stored import among, assert_holds, stored

TINY_MODERN = "--gin_param=backbone.architecture='tiny' --gin_param=backbone.weights='random'"
# The stored answers came from a bfloat16 backbone, which not every CPU runs.
BFLOAT16_ERROR = 0.03


@pytest.fixture
def drm(real_data, tmp_path, monkeypatch, capsys):
    return among(real_data / "format-2.tar.gz", tmp_path, monkeypatch, capsys)


def assert_predicts_as_it_did(drm, name, model):
    if name != "recording":
        found = json.loads(drm(f"predict --model {model} clip.mp4 --json").out)
        return assert_holds(found, stored(f"{name}-predict.json"), BFLOAT16_ERROR)
    line = f"predict --model {model} recording.mp4 --timeline --json --out {model}-timelines"
    [found], [expected] = json.loads(drm(line).out), stored("recording-predict.json")
    assert [span["label"] for span in found["spans"]] == [s["label"] for s in expected["spans"]]
    tables = (f"{found['files']}.probabilities.tsv", "recording-probabilities.tsv")
    ours, theirs = (np.loadtxt(each, skiprows=1, encoding="utf-8-sig") for each in tables)
    assert np.abs(ours - theirs).mean() < 0.002
    return None


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("paper", "--records clip-records --gin_file paper.gin"),
        ("clip", f"--records clip-records --preset modern {TINY_MODERN}"),
        ("recording", f"--records recording-records --preset modern {TINY_MODERN}"),
    ],
)
def test_the_records_train(drm, name, flags):
    drm(f"train {flags} --device cpu --fold 1 --run new")
    [fold] = json.loads(drm("evaluate --run new --json").out)["folds"]
    [before] = stored(f"{name}-evaluate.json")["folds"]
    assert fold["predictions"].keys() == before["predictions"].keys()


@pytest.mark.parametrize("name", ["paper", "clip", "recording"])
def test_a_run_evaluates_and_exports_as_it_did(drm, name):
    found = json.loads(drm(f"evaluate --run {name}-run --json").out)
    assert_holds(found, stored(f"{name}-evaluate.json"))
    drm(f"export --run {name}-run --out again")
    assert_predicts_as_it_did(drm, name, "again")


@pytest.mark.parametrize("name", ["paper", "clip", "recording"])
def test_an_export_predicts_as_it_did(drm, name):
    assert_predicts_as_it_did(drm, name, f"{name}-export")


def test_a_killed_run_keeps_its_finished_fold(drm):
    found = json.loads(drm("evaluate --run unfinished-clip-run --json").out)
    assert_holds(found["folds"], stored("clip-evaluate.json")["folds"])
    again = "train --records clip-records --gin_file modern.gin --run unfinished-clip-run"
    assert "already finished" in drm(f"{again} --fold 1").err
    with pytest.raises(SystemExit, match=r"lacks fold.s. 2, .*Train afresh, with --run"):
        drm(again)


def test_a_modern_run_loads_and_is_a_model(drm):
    assert_predicts_as_it_did(drm, "clip", "clip-run")
    assert len(drm_tf.load_model("clip-run").head.members) == 3


def test_a_modern_run_on_new_data_is_kept_as_an_earlier_version(drm):
    drm(f"train --records recording-records {TINY_MODERN} --fold 1 --run clip-run")
    found = json.loads(drm("evaluate --run clip-run/earlier/1 --json").out)
    assert_holds(found, stored("clip-evaluate.json"))
    drm_tf.load_model("clip-run/earlier/1")


def test_the_papers_run_goes_on_and_its_config_still_gives_its_settings(drm):
    assert "already finished" in drm("train --records clip-records --run paper-run --fold 1").err
    settings = Recipe(files=[Path("paper-run/config.gin")]).settings()
    assert settings == Run(Path("paper-run")).description.settings
