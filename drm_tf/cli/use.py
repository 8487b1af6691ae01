"""`drm predict` and `drm overlay`, which need only an exported model."""

import argparse
import json
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from drm_tf import files
from drm_tf.cli import entry
from drm_tf.errors import UserError

if TYPE_CHECKING:
    from drm_tf.serving.recognizer import Recognizer

DEFAULT_TIMELINES = Path("timelines")

# What was found in one video: the fields for --json, and the same as text.
Result = tuple[dict[str, Any], str]


def add_commands(subparsers: argparse._SubParsersAction) -> None:
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument(
        "--model", type=Path, required=True, metavar="DIR", help="an export, or one of its versions"
    )
    shared.add_argument(
        "--window",
        type=float,
        metavar="SECONDS",
        help="how much of a recording the model sees at once (default: a training clip's length)",
    )

    parser = subparsers.add_parser(
        "predict", parents=[shared], help="label clips, or find interactions in long recordings"
    )
    parser.add_argument(
        "videos", type=Path, nargs="+", metavar="VIDEO", help="a video file or a folder of frames"
    )
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    parser.add_argument("--timeline", action="store_true", help="say what happened when")
    parser.add_argument(
        "--threshold",
        type=float,
        metavar="P",
        help="the probability that a timeline's labels need (default: the export's)",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help=f"for a timeline's CSV, JSON, subtitles and plot (default: {DEFAULT_TIMELINES})",
    )
    parser.set_defaults(command=predict)

    parser = subparsers.add_parser(
        "overlay", parents=[shared], help="render the mask, motion and probabilities as a video"
    )
    parser.add_argument("video", type=Path, metavar="VIDEO", help="a file or a folder of frames")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="a new .mp4, .webm or .gif file"
    )
    parser.set_defaults(command=overlay)


def predict(flags: argparse.Namespace) -> None:
    if flags.timeline:
        _predict_timelines(flags)
    elif (flags.window, flags.threshold, flags.out) != (None, None, None):
        raise UserError("--window, --threshold and --out apply to timelines. Add --timeline.")
    else:
        _predict_clips(flags)


def overlay(flags: argparse.Namespace) -> None:
    recognizer = _load(flags.model)
    from drm_tf.serving.overlay import write_overlay

    _warn_if_no_background(recognizer)
    with _reporting_loss():
        write_overlay(recognizer, flags.video, flags.out, flags.window)
    print(f"Wrote {flags.out}")


def _predict_clips(flags: argparse.Namespace) -> None:
    recognizer = _load(flags.model)

    def label(video: Path) -> Result:
        found = recognizer.classify(video)
        return asdict(found), f"{found.label} ({found.probabilities[found.label]:.0%})"

    _report_each(flags.videos, label, flags.json)


def _predict_timelines(flags: argparse.Namespace) -> None:
    recognizer = _load(flags.model)
    from drm_tf.serving.timeline_files import clock, summarize, write_timeline

    folder = flags.out or DEFAULT_TIMELINES

    def label(video: Path) -> Result:
        timeline = recognizer.timeline(video, flags.window, flags.threshold)
        stem = write_timeline(timeline, video, folder)
        lines = [f"{len(timeline.spans)} span(s), written to {stem}.{{csv,json,vtt,png}}"] + [
            f"  {clock(span.start)} to {clock(span.end)}  {span.label} ({span.confidence:.0%})"
            for span in timeline.spans
        ]
        return {**summarize(timeline), "files": str(stem)}, "\n".join(lines)

    _warn_if_no_background(recognizer)
    # Each video's files have names of their own and appear whole, so jobs can share the folder.
    files.claim_folder(folder, "timeline")
    _report_each(flags.videos, label, flags.json)


def _report_each(videos: list[Path], label: Callable[[Path], Result], as_json: bool) -> None:
    """Prints each video's result. A bad video fails the command, but doesn't stop the others."""
    from drm_tf.data.video import VideoError

    results = []
    for video in videos:
        try:
            with _reporting_loss() as losses:
                fields, text = label(video)
        except VideoError as error:
            print(f"error: {error}", file=sys.stderr)
            continue
        results.append({"video": str(video), **fields, **({"loss": losses[0]} if losses else {})})
        if not as_json:
            print(f"{video}: {text}", flush=True)
    if as_json:
        print(json.dumps(results, indent=2))
    if len(results) < len(videos):
        raise UserError(f"{len(videos) - len(results)} of {len(videos)} video(s) got no label.")


@contextmanager
def _reporting_loss() -> Iterator[list[str]]:
    """Prints once what a damaged video has lost, however often it is read, and lists that."""
    from drm_tf.data.video import LossWarning

    losses: list[str] = []
    show_others = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *details: Any) -> None:
        if category is not LossWarning:
            show_others(message, category, *details)
        elif str(message) not in losses:
            losses.append(str(message))
            print(f"warning: {message}", file=sys.stderr)

    with warnings.catch_warnings(action="always", category=LossWarning):
        warnings.showwarning = show  # type: ignore[assignment]
        yield losses


def _load(export: Path) -> "Recognizer":
    entry.start_tensorflow()
    from drm_tf.serving.recognizer import Recognizer

    return Recognizer(export)


def _warn_if_no_background(recognizer: "Recognizer") -> None:
    from drm_tf.serving.timeline import NO_BACKGROUND

    if recognizer.card.background is None:
        print(f"warning: {NO_BACKGROUND}", file=sys.stderr)
