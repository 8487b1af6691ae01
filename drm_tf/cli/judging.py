"""The commands that judge models: evaluate, compare and tensorboard."""

import argparse
import errno
import os
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from drm_tf import files
from drm_tf.cli import places
from drm_tf.cli.entry import start_tensorflow
from drm_tf.cli.source_flags import add_label_flags, given_label_flags
from drm_tf.errors import UserError
from drm_tf.usage import command, option

if TYPE_CHECKING:
    from drm_tf.evaluation.summary import Tested


def add_commands(commands: Any) -> None:
    parser = commands.add_parser(
        "evaluate", help="score a run on its test folds, or an export on other labelled video"
    )
    places.add_places(parser, run=places.RUNS, model=places.EXPORTS)
    add = parser.add_argument
    add("--records", type=Path, metavar="DIR", help="check that the run's scores are of these")
    add("--source", type=Path, metavar="PATH", help="class folders, a list, or annotation files")
    add(
        "--out",
        type=Path,
        metavar="DIR",
        help=f"for report.html (default: the run, or for an export a folder in {places.REPORTS})",
    )
    add("--json", action="store_true", help="print the scores as JSON")
    add(
        "--show-frames",
        action="store_true",
        help="put frames of the mistakes in the report (default: only for built-in data sets)",
    )
    add(
        "--unseen",
        action="append",
        default=[],
        metavar="NAME",
        help="a clip or recording that only looks like the model's own (can hold *, and repeat)",
    )
    add_label_flags(parser)
    parser.set_defaults(command=evaluate)

    parser = commands.add_parser("compare", help="show how runs differ, and test each on the first")
    parser.add_argument(
        "runs", type=Path, nargs="+", metavar="RUN", help="a run, or a folder of one for each seed"
    )
    parser.add_argument("--json", action="store_true", help="print the comparison as JSON")
    parser.set_defaults(command=compare)

    parser = commands.add_parser(
        "tensorboard",
        help=f"watch one run, or all in {places.RUNS}; other flags go to TensorBoard",
        allow_abbrev=False,
    )
    places.add_places(parser, run=places.RUNS)
    parser.set_defaults(command=tensorboard, other_flags=[])


def evaluate(flags: argparse.Namespace) -> None:
    from drm_tf.evaluation.report import write_report
    from drm_tf.evaluation.summary import summarize

    if flags.out:
        files.claim_folder(flags.out, "report")
    tested, folder = _test_export(flags) if flags.source else _test_run(flags)
    summary = summarize(tested)
    _print(summary, flags.json)
    try:
        report = write_report(tested, summary, flags.out or folder, flags.show_frames)
    except OSError as error:
        if flags.out or error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise
        folder = Path(tempfile.mkdtemp(prefix="drm-report-"))
        report = write_report(tested, summary, folder, flags.show_frames)
    print(f"Report: {report}", file=sys.stderr)


def compare(flags: argparse.Namespace) -> None:
    from drm_tf.experiments.comparison import compare

    _print(compare(flags.runs), flags.json)


def tensorboard(flags: argparse.Namespace) -> None:
    folder = places.place(flags, "run", places.RUNS) if flags.run or flags.dataset else places.RUNS
    program = [sys.executable, "-m", "tensorboard.main", f"--logdir={folder}", *flags.other_flags]
    del os.environ["TF_ENABLE_ONEDNN_OPTS"]  # It would only print a notice.
    os.execv(sys.executable, program)


def _test_run(flags: argparse.Namespace) -> tuple["Tested", Path]:
    from drm_tf.data.description import read_description
    from drm_tf.evaluation.summary import tested
    from drm_tf.runs.run import Run

    for name in ("model", "unseen", *given_label_flags(flags)):
        if getattr(flags, name) not in (None, []):
            raise UserError(
                f"{option('--' + name.replace('_', '-'))} is for scoring an export on other video. "
                f"Name that with {option('--source')}."
            )
    run = Run(places.place(flags, "run", places.RUNS))
    own = run.description.data.fingerprint
    if flags.records and read_description(flags.records).fingerprint != own:
        raise UserError(
            f"{run.folder} was not trained and tested on {option('--records', flags.records)}, so "
            f"its scores aren't of those. To score it on other video, run {command('export')}, "
            f"and then name that video with {option('--source')}."
        )
    return tested(run), run.folder


def _test_export(flags: argparse.Namespace) -> tuple["Tested", Path]:
    from drm_tf.data.listing import list_source
    from drm_tf.serving.card import find_version, read_card

    for name in ("run", "records"):
        if getattr(flags, name):
            raise UserError(
                f"{option('--source')} scores an export, and not {option(f'--{name}')}. Run "
                f"{command('export')}, and name what it wrote with {option('--model')}."
            )
    version = find_version(places.place(flags, "model", places.EXPORTS))
    card = read_card(version)
    listing = list_source(flags.source, given_label_flags(flags), card.classes, card.background)
    start_tensorflow()
    from drm_tf.experiments.rescoring import Rescoring
    from drm_tf.serving.recognizer import Recognizer

    rescoring = Rescoring(Recognizer(version), listing, flags.skip_bad, flags.unseen)
    tested = rescoring.run(str(version), flags.source)
    # Named by all that was asked, so that only the same question replaces a report.
    asked = [os.fsencode(path.resolve()) for path in (version, flags.source)]
    key = files.fingerprint(asked, given_label_flags(flags), flags.unseen)[:6]
    return tested, places.REPORTS / f"{flags.source.resolve().stem[:100]}-{key}"


def _print(result: object, as_json: bool) -> None:
    import msgspec

    print(msgspec.json.format(msgspec.json.encode(result)).decode() if as_json else result)
