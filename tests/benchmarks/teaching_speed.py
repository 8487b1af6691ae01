"""How long `drm teach` makes a person wait.

python -m tests.benchmarks.teaching_speed page --source FOLDER     # of videos, which is copied
python -m tests.benchmarks.teaching_speed refit --source ur-fall/actions.csv
"""

import argparse
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from drm_tf.cli import entry
from drm_tf.features.extractor import Steps
from drm_tf.modern.looks import STEPS_PER_LOOK
from drm_tf.progress import silenced
from tests.benchmarks.teaching import Simulation
from tests.browser import Page, chromium

ANSWERS, SECONDS_TO_ANSWER = 40, 2.0
RECORDINGS, RECORDING_SECONDS, REFIT_ANSWERS = 50, 720, 500
STOPWATCH = """
window.waits = [];
byId("clip").addEventListener("playing", () => {
  if (window.pressed) waits.push(performance.now() - window.pressed);
  window.pressed = null;
}, true);
const saveItself = save;
save = (...given) => ((window.pressed = performance.now()), saveItself(...given));
"""


def page(flags):
    """From the key to the next question playing, for a person who takes two seconds over each."""
    with tempfile.TemporaryDirectory() as scratch, chromium() as driver:
        folder, cache = shutil.copytree(flags.source, Path(scratch) / "study"), flags.cache
        folder.chmod(0o700)
        command = [Path(sys.executable).with_name("drm"), "teach", folder, "--classes=a,b"]
        began = time.monotonic()
        server = subprocess.Popen([*command, f"--cache={cache or scratch}"], stdout=-1, text=True)
        try:
            driver.get(server.stdout.readline())
            shown = Page(driver)
            while not shown.run("return document.querySelector('#clip video')?.paused === false"):
                time.sleep(0.1)
            print(f"The first question plays after {time.monotonic() - began:.1f} s.")
            shown.run(STOPWATCH)
            while_analysing = 0
            for number in range(ANSWERS):
                time.sleep(SECONDS_TO_ANSWER)
                while_analysing += shown.run("return study.is_analysing")
                shown.press("012"[number % 3])
                shown.wait(f"waits.length > {number}")
            median, high, most = np.quantile(shown.run("return waits"), [0.5, 0.95, 1]) / 1000
        finally:
            server.terminate()
    print(
        f"{ANSWERS} answers, {while_analysing} of them during the analysis: the median wait is "
        f"{median:.3f} s, 95% are under {high:.3f} s, and the longest is {most:.3f} s."
    )


def refit(flags):
    """Ten hours are made by joining the features and labels of short recordings at random."""
    world, random = Simulation(flags), np.random.default_rng(0)
    with silenced(), world.study(list(world.folds)[:RECORDINGS]) as study:
        short = [(video.steps, world.spans[video.name]) for video in study.analysis.ready]
        for video in study.analysis.ready:
            parts, spans, start = [], [], 0.0
            while start < RECORDING_SECONDS:
                steps, own = short[random.integers(len(short))]
                looks = len(steps) // STEPS_PER_LOOK
                rows = {
                    k: looks if "appearance" in k else looks * STEPS_PER_LOOK for k in steps.arrays
                }
                parts.append(Steps({name: steps.arrays[name][:n] for name, n in rows.items()}))
                end = start + len(parts[-1]) * study.step
                spans += [
                    replace(s, start=start + s.start, end=min(start + s.end, end)) for s in own
                ]
                start = end
            video.steps, video.seconds, world.spans[video.name] = Steps.joined(parts), start, spans
            video.extent = replace(video.extent, end=start)
        hours, times = sum(video.seconds for video in study.analysis.ready) / 3600, []
        for count in (25, 200, REFIT_ANSWERS - 1):
            world.answer(study, count, "chosen", random, at_once=count)
        for count in range(REFIT_ANSWERS, REFIT_ANSWERS + 5):
            world.answer(study, count, "chosen", random)
            times.append(timed(study.refit))
        choosing = timed(lambda: study.questions(1))
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print(
            f"{REFIT_ANSWERS} answers in {hours:.1f} hours: a refit takes up to {max(times):.2f} s,"
        )
        print(f"and choosing a question {choosing:.3f} s. The peak memory is {memory:.2f} GB.")
        print(f"The curve takes {timed(study.curve):.1f} s,", end=" ")
        print(f"and a recording's timeline {timed(lambda: study.timeline(video.path)):.1f} s.")


def timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("page", "refit"))
    parser.add_argument("--source", type=Path, required=True)
    parser.add_argument("--cache", type=Path)
    parser.set_defaults(command=lambda flags: {"page": page, "refit": refit}[flags.what](flags))
    parser.set_defaults(wrong=0)
    entry.run(parser)
