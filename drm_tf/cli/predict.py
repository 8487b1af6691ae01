"""`drm predict`: labels of clips, and timelines of recordings."""

import argparse
import json
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from drm_tf import files
from drm_tf.cli import folder_flags, model_flags
from drm_tf.cli.model_flags import reporting_loss, video_path, warn_if_no_background
from drm_tf.errors import UserError
from drm_tf.usage import option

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
        help="a list or an annotation file, to show on the review page (default: the video's own)",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help=f"for a timeline's review page and other files (default: {DEFAULT_TIMELINES})",
    )
    folder_flags.add_store(parser)
    parser.set_defaults(command=predict)


def predict(flags: argparse.Namespace) -> None:
    if flags.timeline:
        return _predict_timelines(flags)
    for name in ("window", "threshold", "out", "labels", "label_unfamiliar"):
        if getattr(flags, name) is not None and getattr(flags, name) is not False:
            flag = option(f"--{name.replace('_', '-')}")
            raise UserError(f"{flag} applies to timelines. Add {option('--timeline')}.")
    return _predict_clips(flags)


def _predict_clips(flags: argparse.Namespace) -> None:
    recognizer = model_flags.load(flags)
    from drm_tf.cli.inputs import list_videos

    def label(video: Path) -> Result:
        found = recognizer.classify(video)
        text = f"{found.label} ({found.probabilities[found.label]:.0%})"
        if found.familiar is False:
            text += ", but it is unlike the training clips, so this label means little"
        return asdict(found), text

    _report_each(list_videos(flags.videos), label, flags.json)


def _predict_timelines(flags: argparse.Namespace) -> None:
    recognizer = model_flags.load(flags)
    from drm_tf.cli.inputs import labels_beside, labels_from, list_videos
    from drm_tf.serving.outputs.timeline_files import clock, summarize, write_timeline

    folder, videos = flags.out or DEFAULT_TIMELINES, list_videos(flags.videos)
    tiers = recognizer.card.tiers
    named = labels_from(flags.labels, videos, tiers) if flags.labels else None

    def label(video: Path) -> Result:
        timeline = recognizer.timeline(
            video, flags.window, flags.threshold, label_unfamiliar=flags.label_unfamiliar
        )
        annotation = labels_beside(video, tiers) if named is None else named.get(video)
        stem = write_timeline(timeline, video, folder, annotation)
        lines = [f"{len(timeline.spans)} span(s), written to {stem}.*. Review them in {stem}.html"]
        lines += [
            f"  {clock(span.start)} to {clock(span.end)}  {span.label} ({span.confidence:.0%})"
            for span in timeline.named_spans
        ]
        if timeline.unfamiliar_seconds:
            lines.append(
                f"  {timeline.unfamiliar_seconds:.1f} s of {timeline.seconds:.1f} s is unlike the "
                "training clips, and left unlabelled. --label-unfamiliar labels it too."
            )
        return {**summarize(timeline), "files": str(stem)}, "\n".join(lines)

    warn_if_no_background(recognizer)
    # Each video's files have names of their own and appear whole, so jobs can share the folder.
    files.claim_folder(folder, "timeline")
    _report_each(videos, label, flags.json)


def _report_each(videos: list[Path], label: Callable[[Path], Result], as_json: bool) -> None:
    """Prints each video's result. A bad video fails the command, but doesn't stop the others."""
    from drm_tf.data.video import VideoError

    results = []
    for video in videos:
        try:
            with reporting_loss() as losses:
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
