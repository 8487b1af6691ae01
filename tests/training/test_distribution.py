import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest

from drm_tf.runs import weights
from drm_tf.runs.run import Run
from tests.tiny import ROOT, workspace
from tests.training.replica import probe


@pytest.fixture(scope="module")
def on_one_device(records, tmp_path_factory):
    return probe(workspace(records, tmp_path_factory.mktemp("one")))


def run_replicas(records, folders, devices, environments):
    command = [sys.executable, "-m", "tests.training.replica", records.folder]
    processes = [
        subprocess.Popen([*command, folder, str(devices)], cwd=ROOT, env=os.environ | environment)
        for folder, environment in zip(folders, environments, strict=True)
    ]
    try:
        assert [process.wait(600) for process in processes] == [0] * len(processes)
    finally:
        for process in processes:
            process.kill()
    return [weights.load(folder / "found.safetensors") for folder in folders]


def check(replicas, expected, run, records):
    for found in replicas:
        assert found["step_was_skipped"]
        assert np.abs(expected["gradient"]).max() > 0.01
        np.testing.assert_allclose(found["gradient"], expected["gradient"], atol=1e-4)
        np.testing.assert_allclose(found["probabilities"], expected["probabilities"], atol=1e-4)
    first, second = np.concatenate([found["weights"] for found in replicas])
    np.testing.assert_array_equal(first, second)
    first, second = np.concatenate([found["dropout_seeds"] for found in replicas])
    assert first[0] == second[0] and first[1] != second[1]
    result = Run(run).result("1")
    assert result.last_stage_kept != "none"
    assert tuple(each.clip for each in result.predictions) == records.description.fold("1").test


def test_two_devices_act_as_one(records, on_one_device, tmp_path):
    check(run_replicas(records, [tmp_path], 2, [{}]), on_one_device, tmp_path / "run", records)


def test_two_workers_act_as_one_and_only_the_chief_writes(records, on_one_device, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in (a, b)]}
    environments = [
        {"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})}
        for index in range(2)
    ]
    # Each worker is given a run folder of its own, so that any write by the second shows.
    chief, other = tmp_path / "chief", tmp_path / "other"
    replicas = run_replicas(records, [chief, other], 1, environments)
    check(replicas, on_one_device, chief / "run", records)
    assert not (other / "run").exists()
