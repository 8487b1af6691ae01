"""Runs that share a cache, and what a job says of its cost."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from drm_tf.runs import weights
from drm_tf.runs.run import Run
from drm_tf.training import stored_stages
from drm_tf.training.forecast import SETUP, Forecast
from drm_tf.training.job import Training
from drm_tf.training.preflight import fit_to
from drm_tf.training.stages import stage_keys
from drm_tf.training.train import train
from drm_tf.training.workload import describe_job
from tests.tiny import tiny_job, tiny_recipe, tiny_settings


@pytest.fixture
def sharing(space, tiny_run):
    """A new run, with a copy of a finished one's cache."""
    shutil.copytree(tiny_run.folder / "cache", space.run.parent / "cache")
    return replace(space, cache=space.run.parent / "cache")


def test_another_alpha_retrains_only_the_fine_tuning(sharing, tiny_run, capsys):
    [result] = train(sharing, tiny_recipe("segmentation.weight = 3"), "1")
    before, said = tiny_run.result("1").stages, capsys.readouterr().err
    assert result.stages[:3] == before[:3] and result.stages[3].key != before[3].key
    assert "holds 1 training: fold 1. Stages to train: 1, and to reuse: 3." in said
    assert "will take about" in said
    assert list(sharing.run.glob("tensorboard/fold-1/motion/events.*"))


def test_a_damaged_shared_stage_is_trained_again(sharing, tiny_run):
    [path] = sharing.cache.glob("stages/interaction-*")
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    [result] = train(sharing, tiny_recipe(), "1")
    reused = [a == b for a, b in zip(result.stages, tiny_run.result("1").stages, strict=True)]
    assert reused == [True, True, False, True]
    shutil.rmtree(sharing.cache)
    np.testing.assert_equal(
        *(weights.fold_arrays(run, "1") for run in (Run(sharing.run), tiny_run))
    )


def test_changed_code_shares_no_stage(sharing, tiny_run, monkeypatch):
    job, key = tiny_job(sharing), tiny_run.result("1").stages[0].key
    assert stored_stages.exists(job, "attention", key)
    monkeypatch.setattr(stored_stages, "code_digest", lambda package: "edited")
    assert not stored_stages.exists(job, "attention", key)


@pytest.mark.parametrize(
    ("file", "matters"),
    [("evaluation/decoding.py", True), ("data/video/new/pixels.py", True), ("cli/main.py", False)],
)
def test_all_code_counts_unless_it_only_uses_a_trained_model(tmp_path, file, matters):
    for version in ("before", "after"):
        (tmp_path / version / file).parent.mkdir(parents=True)
        (tmp_path / version / file).write_text(version)
    digests = {stored_stages.code_digest(tmp_path / each) for each in ("before", "after")}
    assert (len(digests) == 2) == matters


def test_a_run_stored_before_keeps_weighing_its_lone_losses():
    before = tiny_settings("segmentation.weight = 3", "training.weigh_lone_losses = True")
    assert before.loss_weights(before.attention_stage) == {"segmentation": 3}
    assert stage_keys(before)["attention"] != stage_keys(tiny_settings())["attention"]


def test_a_job_counts_each_shared_stage_once(space):
    heads = [fit_to(space, tiny_settings(variant=name)) for name in ("full", "concat", "ego")]
    trainings = [Training(space, each, fold, 0, "") for fold in "12" for each in heads]
    forecast = Forecast()
    assert describe_job(trainings, forecast, "some") == (
        "This job holds 6 trainings: some. Stages to train: 16, and to reuse: 8."
    )
    before = forecast.seconds_left
    forecast.revise(SETUP, spared=99)
    assert before - forecast.seconds_left == pytest.approx(16 * 5)


def test_only_a_stage_that_segments_is_expected_to_run_the_masks_decoder(space):
    def expected(losses):
        binding = f"interaction_stage.losses = {losses}"
        settings = fit_to(space, tiny_settings(binding, variant="no_segmentation"))
        describe_job([Training(space, settings, "1", 0, "")], forecast := Forecast(), "")
        return forecast.seconds_left

    assert expected(("classification",)) < expected(("classification", "segmentation"))


def test_the_forecast_follows_the_machines_pace_and_then_each_kinds_own(capsys):
    now = [0.0]
    forecast = Forecast(lambda: now[0])
    forecast.expect("first", 1000, usual_seconds=1)
    forecast.expect("second", 1000, usual_seconds=10)
    now[0] += 20
    forecast.advance("first", 10)
    assert forecast.seconds_left == 990 * 2 + 1000 * 20
    now[0] += 20
    forecast.advance("first", 10)
    now[0] += 1
    forecast.advance("second", 1)
    assert forecast.seconds_left == 980 * 2 + 999
    told = capsys.readouterr().err.splitlines()
    assert [line.split("about ")[1] for line in told] == ["6 hours more.", "49 minutes more."]
