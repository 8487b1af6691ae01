"""Time and peak memory of whole commands, each in a process of its own."""

import json
import math
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np

import drm_tf
from data_prep.clips import Request
from data_prep.sources import read_source
from drm_tf import files
from drm_tf.config import load_settings
from drm_tf.evaluation.summary import tested_folds
from drm_tf.features.graphs import converted
from drm_tf.hardware import bfloat16_pays
from drm_tf.runs.run import Run
from tests.stand_ins import take, write_video

PEER = [Path(".venv-peer/bin/python").absolute(), Path(__file__).parent / "peer/xclip.py"]
# Emulated bfloat16 takes minutes a clip.
PRECISIONS = ("float32", "bfloat16") if bfloat16_pays(gpus=()) else ("float32",)
# A small backbone keeps large sets affordable, and makes any growth with the data stand out.
TINY_MODERN = ["backbone.architecture = 'tiny'", "backbone.weights = 'random'"]
TINY = [f"--gin_param={each}" for each in TINY_MODERN]

# Linux starts a child's peak at its parent's size, so a small process stands in between.
MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


@dataclass
class Spent:
    seconds: float
    cpu_seconds: float
    gigabytes: float
    output: str

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.cpu_seconds:.1f} s of CPU, {self.gigabytes:.2f} GB"


def run(program, *arguments):
    start = time.perf_counter()
    command = [Path(sys.executable).parent / program, *map(str, arguments)]
    printed = subprocess.check_output([sys.executable, "-c", MEASURED, *command], text=True)
    output, _, used = printed.rstrip().rpartition("\n")
    cpu_seconds, kilobytes = map(float, used.split())
    return Spent(time.perf_counter() - start, cpu_seconds, kilobytes * 1024 / 1e9, output)


def whole_job(folder, source, background):
    """From videos to a report, and again after one label has changed.

    Args:
        source: UT-Interaction's folder, or a list whose columns begin with `path` and `label`.
    """
    copy = shutil.copytree(source if source.is_dir() else source.parent, folder / "source")
    copy.chmod(0o700)
    flags = (
        ["--source", copy / source.name] if source.is_file() else ["--dataset=ut", "--source", copy]
    )
    flags += ["--run", folder / "run", "--cache", folder / "store", *["--background"] * background]
    converted(load_settings("modern"))  # A machine does that once.
    print("With an empty store:", run("drm", "train", *flags))
    print(" ", drm_tf.evaluate(folder / "run").headline)
    shutil.copytree(folder / "run", folder / "first-run")
    if source.is_file():
        header, first, *rows = source.read_text().splitlines()
        other = next(row for row in rows if row.split(",")[1] != first.split(",")[1]).split(",")[1]
        first = ",".join([first.split(",")[0], other, *first.split(",")[2:]])
        files.write_bytes(copy / source.name, "\n".join([header, first, *rows]).encode())
    else:
        clip = min(copy.rglob("*_0.avi"))
        clip.parent.chmod(0o700)
        clip.rename(clip.with_name(clip.name.replace("_0.avi", "_1.avi")))
    print("After changing a label:", run("drm", "train", *flags))
    print(f"The store: {megabytes(folder / 'store'):.1f} MB")


def megabytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*")) / 1e6


def peer_job(folder, source):
    """The peer, on the clips and folds of the run that `whole_job` left in this folder."""
    clips = read_source(Request("custom" if source.is_file() else "ut", source), folder).clips
    tests = [
        [each.clip for each in result.predictions]
        for result in tested_folds(Run(folder / "first-run"))
    ]
    spans = {clip.id: clip.view.span for clip in clips}
    listing = {
        "clips": {
            clip.id: (
                str(clip.view.path),
                None
                if math.isinf((span := spans[clip.id]).end)
                else (span.start, span.end - span.start),
            )
            for clip in clips
        },
        "labels": {clip.id: clip.label for clip in clips},
        "folds": [(sorted(spans.keys() - set(test)), test) for test in tests],
    }
    (folder / "peer.json").write_text(json.dumps(listing))
    for precision in PRECISIONS:
        spent = run(*PEER, precision, "score", folder / "peer.json")
        print(f"Peer, {precision}: {json.loads(spent.output)['accuracy']:.1%} in {spent}")


def scaling(folder, sizes=(1000, 10_000)):
    """Stand-in clips in class folders, ten for each subject."""
    for clips in sizes:
        here = folder / str(clips)
        for n in range(clips):
            write_video(here / f"source/{'ab'[n % 2]}/p{n // 10}/{n}.avi", take(n, 20, scene=n))
        _twice(f"{clips} clips", here, [])


def scaling_of_recordings(folder, sizes=(1, 10)):
    """Stand-in recordings of twelve minutes, of which one part in twenty is an action."""
    for hours in sizes:
        here, rows = folder / str(hours), ["path,label,start,end"]
        for number in range(5 * hours):
            seeds = range(100 * number, 100 * number + 12)
            scenes = np.concatenate([take(seed, 450, scene=seed) for seed in seeds])
            write_video(here / f"source/{number}.mp4", scenes, rate=Fraction(15, 2))
            rows += [f"{number}.mp4,{'ab'[n % 2]},{60 * n + 20},{60 * n + 23}" for n in range(12)]
        (here / "source/labels.csv").write_text("\n".join(rows))
        _twice(f"{hours} hour(s)", here, ["--background"], "source/labels.csv")


def _twice(name, folder, flags, source="source"):
    converted(load_settings("modern", bindings=TINY_MODERN))
    flags += ["--source", folder / source, "--cache", folder / "store", *TINY]
    for state in ("empty", "full"):
        spent = run("drm", "train", *flags, "--run", folder / state)
        print(
            f"{name}, every fold and the final model, with the store {state}: {spent}", flush=True
        )
