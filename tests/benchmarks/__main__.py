"""`make bench`: speed, peak memory and cost. docs/performance.md lists the parts."""

import argparse
import tempfile
from functools import cache
from pathlib import Path

from drm_tf.cli import entry
from drm_tf.errors import UserError

QUICK = ("cost", "feed", "steps")
OTHERS = ("records", "job", "peer-job", "clips", "peer-clips", "recordings", "scaling", "hours")


def measure(flags):
    entry.start_tensorflow()
    from tests.benchmarks import commands, serving, speed

    def given(name):
        if not getattr(flags, name):
            raise UserError(f"That part needs --{name}.")
        return getattr(flags, name)

    clock = cache(speed.Clock)
    with tempfile.TemporaryDirectory() as scratch:
        folder = flags.keep or Path(scratch)
        job = cache(lambda: speed.paper_job(folder, flags.records))
        parts = {
            "cost": speed.cost,
            "feed": lambda: speed.feed(job()),
            "steps": lambda: speed.steps(clock(), job()),
            "records": lambda: speed.writing_records(folder / "writing", flags.source),
            "job": lambda: commands.whole_job(folder, given("source"), flags.preset),
            "peer-job": lambda: commands.peer_job(folder, given("source")),
            "clips": lambda: [serving.clips(clock(), folder, each) for each in given("model")],
            "peer-clips": lambda: serving.peer_clips(folder),
            "recordings": lambda: [
                serving.recordings(clock(), folder, each) for each in given("model")
            ],
            "scaling": lambda: commands.scaling(folder / "scaling"),
            "hours": lambda: commands.scaling_of_recordings(folder / "hours"),
        }
        for name in flags.parts or QUICK:
            parts[name]()
        print(f"ResNet-50 on 20 frames of 128x256: {clock().unit():.3f} s")


def part(name):
    if name not in QUICK + OTHERS:
        raise argparse.ArgumentTypeError(f"choose from {', '.join(QUICK + OTHERS)}")
    return name


parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
parser.add_argument("parts", nargs="*", type=part, help=f"{QUICK} by default, and also {OTHERS}")
parser.add_argument("--source", type=Path, help="UT-Interaction's folder, or a list of clips")
parser.add_argument("--preset", default="modern", help="for `job`")
parser.add_argument("--records", type=Path, help="for `feed` and `steps` (default: generated)")
parser.add_argument("--model", type=Path, action="append", help="an export (can be repeated)")
parser.add_argument("--keep", type=Path, metavar="DIR", help="a folder for records and runs")
parser.set_defaults(command=measure)
entry.run(parser)
