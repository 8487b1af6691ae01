"""What release 0.1.0 stored still opens: records, a finished run, a killed run and an export."""

import json

import pytest

from data_prep.cli import main as prepare
from tests.formats.stored import among, assert_holds, stored

TRAIN = "train --records records --gin_file tiny.gin --device cpu --fold 1 --run"


@pytest.fixture
def drm(real_data, tmp_path, monkeypatch, capsys):
    return among(real_data / "format-1.tar.gz", tmp_path, monkeypatch, capsys)


def test_the_records_train(drm):
    drm(f"{TRAIN} new")
    [fold] = json.loads(drm("evaluate --run new --json").out)["folds"]
    assert fold["predictions"].keys() == stored("evaluate.json")["folds"][0]["predictions"].keys()


def test_the_run_evaluates_and_exports_as_it_did(drm):
    assert_holds(json.loads(drm("evaluate --run run --json").out), stored("evaluate.json"))
    assert "already finished" in drm(f"{TRAIN} run").err
    drm("export --run run --out export")
    [found] = json.loads(drm("predict --model export/2 clip.mp4 --json").out)
    expected = stored("predict.json")[0]["probabilities"]
    assert found["probabilities"] == pytest.approx(expected, abs=0.005)


def test_the_killed_run_goes_on_from_its_checkpoint(drm):
    said = drm(f"{TRAIN} unfinished-run").err
    assert "interaction: going on from step" in said
    assert "attention: validation" not in said and "motion: validation" not in said
    resumed, whole = (stored(f"{run}/folds/1/result.json") for run in ("unfinished-run", "run"))
    assert [stage["key"] for stage in resumed["stages"]] == [s["key"] for s in whole["stages"]]
    assert_holds(resumed["stages"][2]["history"][0], whole["stages"][2]["history"][0])


def test_rebuilding_the_records_does_not_strand_the_killed_run(drm):
    build = "build --dataset synthetic --source videos --subjects 4 --takes 1 --out records"
    prepare([*build.split(), "--samplings=1"])
    said = drm(f"{TRAIN} unfinished-run").err
    assert "goes on with the records that it was started on" in said
    assert "interaction: going on from step" in said


def test_the_export_predicts_as_it_did(drm):
    found = json.loads(drm("predict --model export clip.mp4 --json").out)
    assert_holds(found, stored("predict.json"))
