"""The documented commands on stand-in PEV clips, as real processes that get killed."""

import os
import re
import signal
import subprocess
import time
from contextlib import suppress

import numpy as np

from drm_tf.runs import weights
from drm_tf.runs.run import Run
from tests.stand_ins import write_pev
from tests.tiny import ROOT, TINY_GIN

STAGES = ("attention", "motion", "interaction", "finetune")
# Long enough to be caught between two checkpoints, and impatient enough to lower the rate.
LONGER = "\n".join(
    [f"{name}_stage.{key} = 18" for name in STAGES for key in ("min_steps", "max_steps")]
    + [f"{name}_stage.validations = 3" for name in STAGES]
    + ["schedule.plateau_patience = 1"]
)


def kill_after_a_later_checkpoint(process, run, stage):
    while process.poll() is None:
        for path in run.glob(f"stages/{stage}-*/checkpoint.safetensors"):
            with suppress(FileNotFoundError):
                if weights.load(path)["optimizer/0"] > 0:
                    os.killpg(process.pid, signal.SIGKILL)
                    return
        time.sleep(0.005)


def test_a_run_killed_in_every_stage_ends_with_the_weights_of_an_unbroken_one(tmp_path):
    make = ["make", "-C", ROOT, "DATASET=pev", f"RECORDS={tmp_path / 'records'}"]
    source = tmp_path / "my 'clips' $(here)"
    write_pev(source)
    subprocess.run([*make, "tfrecords", f"SOURCE={source}"], check=True)
    train = [*make, "train", "FOLD=1", f"GIN_FILE={TINY_GIN}", f"GIN={LONGER}", "DEVICE=cpu"]
    unbroken, broken = tmp_path / "unbroken", tmp_path / "broken"
    subprocess.run([*train, f"RUN={unbroken}"], check=True)

    with (tmp_path / "log").open("w") as log:
        for stage in STAGES:
            command = [*train, f"RUN={broken}"]
            with subprocess.Popen(command, stderr=log, start_new_session=True) as process:
                kill_after_a_later_checkpoint(process, broken, stage)
            assert process.returncode == -signal.SIGKILL
        subprocess.run([*train, f"RUN={broken}"], stderr=log, check=True)

    resumed = re.findall(r"(\w+): going on from step [1-9]", (tmp_path / "log").read_text())
    assert tuple(resumed) == STAGES
    first, second = Run(unbroken), Run(broken)
    np.testing.assert_equal(
        weights.load(second.model_file("1")), weights.load(first.model_file("1"))
    )
    histories = [[stage.history for stage in run.result("1").stages] for run in (first, second)]
    assert histories[0] == histories[1]
