"""What release 0.1.0 stored still opens: records, a finished run, a killed run and an export."""

import json
import tarfile
from pathlib import Path

import pytest

from data_prep.cli import main as prepare
from drm_tf.cli.main import main

TRAIN = "train --records records --gin_file tiny.gin --device cpu --fold 1 --run"


@pytest.fixture
def drm(real_data, tmp_path, monkeypatch, capsys):
    """Runs a command among the stored folders, and returns what it printed."""
    with tarfile.open(real_data / "format-1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)

    def drm(line):
        main(line.split())
        return capsys.readouterr()

    return drm


def stored(name):
    return json.loads(Path(name).read_text())


def assert_holds(found, expected):
    """Later versions may say more, but not otherwise."""
    if isinstance(expected, dict):
        for name in expected:
            assert_holds(found[name], expected[name])
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_holds(*pair)
    else:
        assert found == pytest.approx(expected, abs=1e-4)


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
