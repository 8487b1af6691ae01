"""`drm-prep`: flags in, one library call, text out. Heavy imports wait for a command."""

import argparse
import io
import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from data_prep.notices import folded
from drm_tf import api, files, places, usage
from drm_tf.cli import entry, folder_flags
from drm_tf.cli.source_flags import (
    add_reading_flags,
    add_source_flags,
    given_flags,
    whole,
)
from drm_tf.errors import UserError
from drm_tf.native_output import start_tensorflow

CONTACT_SHEET = "contact-sheet.png"


def main(argv: Sequence[str] | None = None) -> None:
    parser = entry.Parser(prog="drm-prep", description="Prepare video for training.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    build = commands.add_parser("build", help="write TFRecords of frames and masks")
    _add_build_flags(build, places.RECORDS)
    build.add_argument("--segmenter", type=Path, metavar="FILE", help="the built-in model, offline")
    build.set_defaults(command=_build)

    frames = commands.add_parser("frames", help="export the frames that need JPPNet's masks")
    _add_build_flags(frames, places.MASK_FRAMES)
    frames.set_defaults(command=_frames)

    labels = commands.add_parser("labels", help="print the spans that are read, as a CSV")
    labels.add_argument(
        "source", type=Path, metavar="FILE", help="a list, or from ELAN, BORIS, VIA or Label Studio"
    )
    add_reading_flags(labels)
    labels.set_defaults(command=_labels)

    inspect = commands.add_parser("inspect", help="check records and write a contact sheet")
    inspect.add_argument("records", type=Path, nargs="?", help=f"default: {places.RECORDS}/NAME")
    folder_flags.add_places(inspect)
    inspect.add_argument("--json", action="store_true", help="print every clip and fold as JSON")
    inspect.add_argument(
        "--sheet", type=Path, metavar="PNG", help=f"default: {CONTACT_SHEET} with the records"
    )
    inspect.add_argument("--verbose", action="store_true", help="list all that was skipped")
    inspect.set_defaults(command=_inspect)
    entry.run(parser, argv)


def _add_build_flags(parser: argparse.ArgumentParser, out: Path) -> None:
    add = parser.add_argument
    add(
        "--dataset",
        required=True,
        metavar="NAME",
        help="a data set of docs/datasets.md, such as pev, or any other name for your own video",
    )
    add(
        "--source",
        type=Path,
        metavar="PATH",
        help=f"class folders, a list, or annotation files (default: {places.SOURCES}/NAME)",
    )
    add("--out", type=Path, metavar="DIR", help=f"the folder to write (default: {out}/NAME)")
    add("--seed", type=whole(0), default=0, help="for folds and generated clips (default 0)")
    add_source_flags(parser)


def _source(flags: argparse.Namespace) -> Path | None:
    # Given only a folder to write, the command keeps generated videos inside it.
    if flags.dataset == "synthetic" and flags.out and not usage.target():
        return flags.source
    return folder_flags.place(flags, "source", places.SOURCES)


def _build(flags: argparse.Namespace) -> None:
    from data_prep.records.inspection import summary

    options = given_flags(flags, add_source_flags) | {"seed": flags.seed}
    records = api.prepare(
        _source(flags), flags.out, dataset=flags.dataset, segmenter=flags.segmenter, **options
    )
    print(f"Wrote {records.folder}: {summary(records.description, flags.verbose)}")


def _frames(flags: argparse.Namespace) -> None:
    from data_prep.options import to_reading

    options = given_flags(flags, add_source_flags) | {"seed": flags.seed}
    asked = to_reading(_source(flags), flags.dataset, options)
    flags.out = folder_flags.place(flags, "out", places.MASK_FRAMES)
    start_tensorflow()
    from data_prep.records.mask_frames import IMAGES, LIST, export_frames

    count, skipped = export_frames(
        asked.request, flags.out, asked.sampling, skip_bad=asked.skip_bad
    )
    for problem in folded(skipped, flags.verbose):
        print(f"Skipped {problem}")
    folder = flags.out.absolute()
    print(
        f"Wrote {count} frames to {flags.out / IMAGES}. For JPPNet, set:\n"
        f"  DATA_DIRECTORY = {str(folder)!r}\n"
        f"  DATA_LIST_PATH = {str(folder / LIST)!r}\n"
        f"  NUM_STEPS = {count}\n"
        f"Then name its output folder with {usage.option('--masks')}. docs/datasets.md has the "
        "steps, and SCHP's."
    )


def _labels(flags: argparse.Namespace) -> None:
    from data_prep.clips import Request
    from data_prep.sources.spans import labels_as_csv

    table = labels_as_csv(Request("custom", flags.source, **given_flags(flags, add_reading_flags)))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # It is a file to keep, whatever the locale.
    print(table, end="")


def _inspect(flags: argparse.Namespace) -> None:
    if not (flags.records or flags.dataset):
        raise UserError(
            f"Name the records, or a data set as in {usage.option('--dataset', 'pev')}."
        )
    flags.records = folder_flags.place(flags, "records", places.RECORDS)
    start_tensorflow()
    from data_prep.records.contact_sheet import write_contact_sheet
    from data_prep.records.inspection import class_counts, findings, summary
    from drm_tf.data.records import Records

    records = Records(flags.records)
    if flags.json:
        print(json.dumps(findings(records.description), indent=2))
    else:
        print(summary(records.description, flags.verbose), end="\n\n")
        print(class_counts(records.description))
    sheet = flags.sheet or flags.records / CONTACT_SHEET
    try:
        write_contact_sheet(records, sheet)
    except OSError as error:
        if flags.sheet or error.errno not in files.READ_ONLY:
            raise
        sheet = Path(tempfile.mkdtemp(prefix="drm-")) / CONTACT_SHEET
        write_contact_sheet(records, sheet)
    print(f"Wrote the contact sheet to {sheet}", file=sys.stderr)
