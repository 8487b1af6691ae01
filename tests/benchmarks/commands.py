"""Time and peak memory of whole commands, each in a process of its own."""

import json
import math
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from data_prep.clips import Request
from data_prep.sources import read_source
from drm_tf.data.description import read_description
from drm_tf.hardware import bfloat16_pays
from tests.stand_ins import clip_frames, write_pev, write_video

PEER = [Path(".venv-peer/bin/python").absolute(), Path(__file__).parent / "peer/xclip.py"]
# Emulated bfloat16 takes minutes a clip.
PRECISIONS = ("float32", "bfloat16") if bfloat16_pays() else ("float32",)
# A small backbone keeps large sets affordable, and makes any growth with the data stand out.
TINY = ["--gin_param=backbone.architecture='tiny'", "--gin_param=backbone.weights='random'"]
SMALL_PAPER = [
    "input.height = 64",
    "input.width = 128",
    "training.cached_clips = 1",
    *(f"{name}_stage.max_steps = 60" for name in ("attention", "motion", "interaction")),
    "finetune_stage.max_steps = 10",
]

# Linux starts a child's peak at its parent's size, so a small process stands in between.
MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass
class Spent:
    seconds: float
    gigabytes: float
    output: str

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.gigabytes:.2f} GB"


def run(program, *arguments):
    start = time.perf_counter()
    command = [Path(sys.executable).parent / program, *map(str, arguments)]
    printed = subprocess.check_output([sys.executable, "-c", MEASURED, *command], text=True)
    output, _, kilobytes = printed.rstrip().rpartition("\n")
    return Spent(time.perf_counter() - start, int(kilobytes) * 1024 / 1e9, output)


def whole_job(folder, source, preset):
    """From videos to a report. `source` is UT-Interaction's folder, or a list of your own."""
    records, out = folder / "records", folder / preset
    dataset = "custom" if source.is_file() else "ut"
    spent = {
        "records": run(
            "drm-prep", "build", "--dataset", dataset, "--source", source, "--out", records
        ),
        "training": run("drm", "train", "--records", records, "--run", out, "--preset", preset),
        "report": run("drm", "evaluate", "--run", out, "--json"),
    }
    accuracy, total = (
        json.loads(spent["report"].output)["accuracy"],
        sum(each.seconds for each in spent.values()),
    )
    print(
        f"{preset}: {accuracy:.1%} in {total:.0f} s",
        *(f"{k}: {v}" for k, v in spent.items()),
        sep="\n  ",
    )


def peer_job(folder, source):
    """The peer, on the clips and folds that `whole_job` left in this folder."""
    clips = read_source(Request("custom" if source.is_file() else "ut", source), folder).clips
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
        "folds": [
            (fold.train + fold.validation, fold.test)
            for fold in read_description(folder / "records").folds
        ],
    }
    (folder / "peer.json").write_text(json.dumps(listing))
    for precision in PRECISIONS:
        spent = run(*PEER, precision, "score", folder / "peer.json")
        print(f"Peer, {precision}: {json.loads(spent.output)['accuracy']:.1%} in {spent}")


def scaling(folder, sizes=(120, 1200)):
    """Both models on stand-in clips under PEV's names."""
    for clips in sizes:
        here = folder / str(clips)
        source, records = write_pev(here / "source", clips), here / "records"
        print(
            f"{clips} clips: preparing",
            run(
                "drm-prep",
                "build",
                "--dataset=pev",
                "--source",
                source,
                "--out",
                records,
                "--samplings=1",
            ),
        )
        for preset, bindings in (("modern", []), ("cpu", SMALL_PAPER)):
            flags = [*TINY, *(f"--gin_param={each}" for each in bindings)]
            print(
                f"{clips} clips: one fold of {preset}",
                _train(records, here / preset, preset, flags),
                flush=True,
            )


def scaling_of_recordings(folder, sizes=(10, 50)):
    """Five stand-in recordings, of which one part in twenty is an action."""
    for minutes in sizes:
        here, rows = folder / str(minutes), ["path,label,start,end"]
        seconds = minutes * 60 // 5
        for number in range(5):
            scenes = [clip_frames([number, start], 300) for start in range(0, seconds, 60)]
            write_video(here / f"{number}.mp4", np.concatenate(scenes), rate=5)
            rows += [
                f"{number}.mp4,{'ab'[at // 60 % 2]},{at},{at + 3}" for at in range(20, seconds, 60)
            ]
        (here / "labels.csv").write_text("\n".join(rows))
        flags = ["--dataset=custom", "--source", here / "labels.csv", "--background"]
        print(
            f"{minutes} minutes: preparing",
            run("drm-prep", "build", *flags, "--out", here / "records"),
        )
        print(
            f"{minutes} minutes: one fold",
            _train(here / "records", here / "run", "modern", TINY),
            flush=True,
        )


def _train(records, out, preset, flags):
    return run(
        "drm", "train", "--records", records, "--run", out, "--fold=1", "--preset", preset, *flags
    )
