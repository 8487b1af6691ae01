"""`make bench`: speed in units of B, peak memory and cost. docs/performance.md has the method."""

import argparse
import tempfile
from pathlib import Path

from drm_tf.cli import entry

QUICK = ("cost", "speed", "records")
SLOW = ("memory", "fold")


def measure(flags):
    entry.start_tensorflow()
    from tests.benchmarks import commands, speed

    clock = speed.Clock()
    print(f"B = {clock.unit():.3f} s")
    parts = {
        "cost": lambda folder: speed.cost(),
        "speed": lambda folder: speed.steps_and_serving(clock, folder),
        "records": lambda folder: speed.writing_records(folder, flags.ut),
        "memory": commands.memory,
        "fold": lambda folder: commands.fold(clock, folder, flags.ut),
    }
    for name in flags.parts or QUICK:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name]((flags.keep or Path(scratch)) / name)


def part(name):
    if name not in QUICK + SLOW:
        raise argparse.ArgumentTypeError(f"choose from {', '.join(QUICK + SLOW)}")
    return name


parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
parser.add_argument("parts", nargs="*", type=part, help=f"{QUICK} by default, and also {SLOW}")
parser.add_argument("--ut", type=Path, metavar="DIR", help="UT-Interaction, which `fold` needs")
parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder, for records and runs")
parser.set_defaults(command=measure)
entry.run(parser)
