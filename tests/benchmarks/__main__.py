"""`make bench`: speed, peak memory and cost. docs/performance.md lists the parts."""

import argparse
import tempfile
from functools import cache, partial
from pathlib import Path

from drm_tf import places
from drm_tf.cli import entry
from drm_tf.errors import UserError
from drm_tf.native_output import start_tensorflow
from tests.benchmarks import accuracy, commands, serving, studies

QUICK = ("cost", "feed", "steps")
OTHERS = ("records", "job", "peer-job", "clips", "peer-clips", "recordings", "scaling", "hours")
OTHERS += ("few-clips", "timelines", "peer-timelines")
OTHERS += ("1080p", "many")


def measure(flags):
    def given(name):
        if not getattr(flags, name):
            raise UserError(f"That part needs --{name}.")
        return getattr(flags, name)

    @cache
    def speed():
        start_tensorflow()
        from tests.benchmarks import speed

        return speed

    with tempfile.TemporaryDirectory() as scratch:
        folder = flags.keep or Path(scratch)
        job = cache(lambda: speed().paper_job(folder, flags.records))
        data = cache(partial(accuracy.analyzed, folder, store=flags.cache))
        parts = {
            "few-clips": lambda: accuracy.few_clips(data(given("source"))),
            "timelines": lambda: accuracy.timeline_parts(data(given("source"), background=True)),
            "peer-timelines": lambda: accuracy.timeline_peer(
                folder, data(given("source"), background=True)
            ),
            "cost": lambda: speed().cost(),
            "feed": lambda: speed().feed(job()),
            "steps": lambda: speed().steps(speed().Clock(), job()),
            "records": lambda: speed().writing_records(folder / "writing", flags.source),
            "job": lambda: commands.whole_job(folder, given("source"), flags.background),
            "peer-job": lambda: commands.peer_job(folder, given("source")),
            "clips": lambda: [serving.clips(folder, each) for each in given("model")],
            "peer-clips": lambda: serving.peer_clips(folder),
            "recordings": lambda: [serving.recordings(folder, each) for each in given("model")],
            "scaling": lambda: commands.scaling(folder / "scaling"),
            "hours": lambda: commands.scaling_of_recordings(folder / "hours"),
            "1080p": lambda: studies.hour_of_1080p(folder / "hd", *given("model"), given("source")),
            "many": lambda: studies.many_recordings(folder / "many", *given("model")),
        }
        for name in flags.parts or QUICK:
            parts[name]()


def part(name):
    if name not in QUICK + OTHERS:
        raise argparse.ArgumentTypeError(f"choose from {', '.join(QUICK + OTHERS)}")
    return name


parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
parser.add_argument("parts", nargs="*", type=part, help=f"{QUICK} by default, and also {OTHERS}")
parser.add_argument(
    "--source", type=Path, help="UT-Interaction's folder, a list, or for `1080p` a video"
)
parser.add_argument(
    "--background", action="store_true", help="for `job`: the list is of recordings"
)
parser.add_argument("--records", type=Path, help="for `feed` and `steps` (default: generated)")
parser.add_argument(
    "--model", type=Path, action="append", help="a run or an export (can be repeated)"
)
parser.add_argument("--cache", type=Path, default=places.FEATURES, help="the store of features")
parser.add_argument("--keep", type=Path, metavar="DIR", help="a folder for records and runs")
parser.set_defaults(command=measure)
entry.run(parser)
