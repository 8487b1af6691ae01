"""`drm predict`: labels of clips, and timelines of recordings."""

import argparse
import json
import sys
from collections.abc import Iterable
from contextlib import closing
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from drm_tf import files
from drm_tf.cli import folder_flags, model_flags
from drm_tf.cli.model_flags import reporting_loss, video_path, warn_if_no_background
from drm_tf.cli.summarize import add_table_flags
from drm_tf.errors import UserError
from drm_tf.progress import print_beside_bars, say, warn
from drm_tf.serving.outputs.table_settings import TABLES, TableSettings
from drm_tf.usage import argument, command, option
from drm_tf.wording import clock

DEFAULT_TIMELINES = Path("timelines")

# What was found in one video: the fields for --json, and the same as text.
Result = tuple[dict[str, Any], str]


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "predict",
        parents=[model_flags.for_spans()],
        help="label clips, or find interactions in long recordings",
    )
    parser.add_argument(
        "videos",
        type=video_path,
        nargs="+",
        metavar="VIDEO",
        help="a video file, a folder of videos, or a folder of frames",
    )
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    parser.add_argument("--timeline", action="store_true", help="say what happened when")
    parser.add_argument(
        "--labels",
        type=Path,
        metavar="FILE",
        help="people's labels, for the review pages and the tables (default: those beside a video)",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help=f"for a timeline's review page and other files (default: {DEFAULT_TIMELINES})",
    )
    folder_flags.add_store(parser)
    folder_flags.add_scheduler(parser)
    add_table_flags(parser)
    parser.set_defaults(command=predict)


def predict(flags: argparse.Namespace) -> None:
    if flags.timeline:
        return _predict_timelines(flags)
    for name in (
        "window",
        "threshold",
        "out",
        "labels",
        "label_unfamiliar",
        "bin",
        "within",
        "scheduler",
    ):
        if getattr(flags, name) is not None and getattr(flags, name) is not False:
            flag = argument(name)
            raise UserError(f"{flag} applies to timelines. Add {option('--timeline')}.")
    return _predict_clips(flags)


def _predict_clips(flags: argparse.Namespace) -> None:
    recognizer = model_flags.load(flags)
    from drm_tf.cli.inputs import list_videos
    from drm_tf.data.video import VideoError

    def label(video: Path) -> Result | VideoError:
        try:
            with reporting_loss() as losses:
                found = recognizer.classify(video)
        except VideoError as error:
            return VideoError(video, error.cause)  # Without the frames that its traceback holds.
        text = f"{found.label} ({found.probabilities[found.label]:.0%})"
        if found.familiar is False:
            text += ", but it is unlike the training clips, so this label means little"
        return asdict(found) | ({"loss": losses[0]} if losses else {}), text

    videos = list_videos(flags.videos)
    _refuse(_print_each(((video, label(video)) for video in videos), flags.json), len(videos))


def _predict_timelines(flags: argparse.Namespace) -> None:
    recognizer = model_flags.load(flags)
    from drm_tf.cli.inputs import labels_beside, labels_from, list_videos
    from drm_tf.serving.batch import TimelineBatch

    folder, videos = flags.out or DEFAULT_TIMELINES, list(dict.fromkeys(list_videos(flags.videos)))
    tiers, settings = recognizer.card.tiers, TableSettings.of(flags.bin, flags.within)
    named = labels_from(flags.labels, videos, tiers) if flags.labels else None
    warn_if_no_background(recognizer)
    batch = TimelineBatch(
        recognizer, folder, flags.window, flags.threshold, flags.label_unfamiliar, flags.scheduler
    )
    written = batch.write(videos, named.get if named else partial(labels_beside, tiers=tiers))
    results = ((v, _saved(own) if isinstance(own, Path) else own) for v, own in written)
    with reporting_loss(), closing(written):
        errors = _print_each(results, flags.json)
    is_study = videos != flags.videos or len(videos) > 1 or settings != TableSettings()
    if len(errors) < len(videos) and (is_study or (folder / TABLES).exists()):
        is_timeline = any(each.is_timeline for each in (named or {}).values())
        people = None if is_timeline else flags.labels
        _write_tables(folder, recognizer.card.model_id, people, settings)
    _refuse(errors, len(videos))


def _write_tables(
    folder: Path, model_id: str, labels: Path | None, settings: TableSettings
) -> None:
    """The timelines are whole by now, so labels that need a choice don't fail the command."""
    from drm_tf.experiments.study_labels import tables_of_folder

    try:
        tables = tables_of_folder(folder, model_id, labels, settings)
    except UserError as error:
        warn(f"No tables were written. {command('summarize')} takes the flags for that.\n{error}")
    else:
        say(f"The tables of all the timelines in {folder} are in {tables}.")


def _saved(stem: Path) -> Result:
    from drm_tf.data.recordings import on_tier

    saved = files.read_json(Path(f"{stem}.json"), dict)
    lines = [f"{len(saved['spans'])} span(s), written to {stem}.*. Review them in {stem}.html"]
    for span in saved["spans"]:
        label = on_tier(span["tier"], span["label"]) if "tier" in span else span["label"]
        lines += [
            f"  {clock(span['start'])} to {clock(span['end'])}  {label} ({span['confidence']:.0%})"
        ]
    if saved["unfamiliar_seconds"]:
        lines.append(
            f"  {saved['unfamiliar_seconds']:.1f} s of {saved['seconds']:.1f} s is unlike the "
            "training clips, and left unlabelled. --label-unfamiliar labels it too."
        )
    return saved | {"files": str(stem)}, "\n".join(lines)


def _print_each(results: Iterable[tuple[Path, Result | UserError]], as_json: bool) -> list[str]:
    """Prints each video's result as it comes, and returns the errors of those that have none."""
    errors, printed = [], 0
    for video, result in results:
        if isinstance(result, UserError):
            errors.append(str(result))
            tqdm.write(f"error: {result}", file=sys.stderr)
            continue
        if as_json:
            # One list, which is never all in memory.
            item = json.dumps([{"video": "", **result[0]} | {"video": str(video)}], indent=2)
            print_beside_bars(("," if printed else "[") + item[1:-2], end="")
        else:
            print_beside_bars(f"{video}: {result[1]}")
        printed += 1
    if as_json:
        print("\n]" if printed else "[]")
    return errors


def _refuse(errors: list[str], videos: int) -> None:
    """A bad video fails the command, but only once the others are done."""
    if errors:
        listing = "".join(f"\n  {error}" for error in errors) if videos > 1 else ""
        raise UserError(f"{len(errors)} of {videos} video(s) got no label.{listing}")
