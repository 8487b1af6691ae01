"""What release 0.2.0 stored still opens: records, runs and exports of both models."""

import json

import numpy as np
import pytest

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
