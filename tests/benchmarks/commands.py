"""Time and peak memory of whole commands, each in a process of its own."""

import subprocess
import sys
import time
from pathlib import Path

from drm_tf.errors import UserError
from tests.stand_ins import write_pev

# A small model keeps 1,226 clips affordable, and makes any growth with the data stand out.
SMALL = [
    "backbone.architecture = 'tiny'",
    "backbone.weights = 'random'",
    "input.height = 64",
    "input.width = 128",
    "training.cached_clips = 1",
    *(f"{name}_stage.max_steps = 60" for name in ("attention", "motion", "interaction")),
    "finetune_stage.max_steps = 10",
]

# Linux starts a child's peak at its parent's size, so a small process stands in between.
MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run(program, *arguments):
    """Seconds, and the peak resident set in GB."""
    start = time.perf_counter()
    command = [Path(sys.executable).with_name(program), *arguments]
    kilobytes = subprocess.check_output([sys.executable, "-c", MEASURED, *command])
    return time.perf_counter() - start, int(kilobytes) * 1024 / 1e9


def memory(folder):
    for clips in (120, 1226):
        here = folder / str(clips)
        source, records = write_pev(here / "source", clips), here / "records"
        _, preparing = run(
            "drm-prep", "build", "--dataset=pev", "--source", source, "--out", records
        )
        _, training = run(*_train(records, here), *(f"--gin_param={each}" for each in SMALL))
        print(f"Peak at {clips} clips: preparing {preparing:.2f} GB, training {training:.2f} GB")


def fold(clock, folder, ut):
    if ut is None:
        raise UserError("Say where UT-Interaction is, with --ut.")
    run("drm-prep", "build", "--dataset=ut", "--source", ut, "--out", folder / "records")
    spent, peak = run(*_train(folder / "records", folder))
    print(
        f"One UT-Interaction fold, empty cache: {spent:.0f} s, {spent / clock.unit():.0f} B "
        f"(target 2,500 B), peak memory {peak:.1f} GB (target 6)"
    )


def _train(records, folder):
    return "drm", "train", "--records", records, "--run", folder / "run", "--fold=1", "--preset=cpu"
