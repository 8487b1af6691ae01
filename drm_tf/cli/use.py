"""`drm predict`, `drm watch` and `drm overlay`, which need only an exported model."""

import argparse
import json
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from drm_tf import files
from drm_tf.addresses import is_address
from drm_tf.cli import entry, places
from drm_tf.errors import UserError
from drm_tf.usage import command, option

if TYPE_CHECKING:
    from drm_tf.serving.recognizer import Recognizer

DEFAULT_TIMELINES = Path("timelines")

# What was found in one video: the fields for --json, and the same as text.
Result = tuple[dict[str, Any], str]


def add_commands(subparsers: argparse._SubParsersAction) -> None:
    shared = argparse.ArgumentParser(add_help=False)
    places.add_places(shared, model=places.EXPORTS)
    shared.add_argument(
        "--window",
        type=float,
        metavar="SECONDS",
        help="how much of a recording the model sees at once (default: a training clip's length)",
    )

    spans = argparse.ArgumentParser(add_help=False, parents=[shared])
    spans.add_argument(
        "--threshold",
        type=float,
        metavar="P",
        help="the probability that a span's label needs (default: the export's)",
    )
    spans.add_argument(
        "--label-unfamiliar",
        action="store_true",
        help="also give spans to footage that is unlike the training clips",
    )

    parser = subparsers.add_parser(
        "predict", parents=[spans], help="label clips, or find interactions in long recordings"
    )
    parser.add_argument(
        "videos",
        type=_video,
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
    parser.set_defaults(command=predict)

    parser = subparsers.add_parser(
        "watch", parents=[spans], help="print interactions as they start and end, live"
    )
    parser.add_argument(
        "source",
        nargs="?",
        metavar="SOURCE",
        help="a camera's number or device, a stream's address, or a file (default: camera 0)",
    )
    parser.add_argument(
        "--delay",
        type=float,
        metavar="SECONDS",
        help="how late an event may be told; longer is more accurate (default: 1)",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    parser.add_argument(
        "--reconnect",
        type=float,
        default=30.0,
        metavar="SECONDS",
        help="for how long a source that drops is tried again; 0 is never (default: 30)",
    )
    trust = parser.add_mutually_exclusive_group()
    trust.add_argument(
        "--certificate",
        type=Path,
        metavar="FILE",
        help="trust this TLS certificate, such as a camera's own, as a PEM file",
    )
    trust.add_argument(
        "--no-verify",
        action="store_true",
        help="accept any TLS certificate, which lets others on the network pose as the camera",
    )
    parser.add_argument(
        "--camera-size", type=_size, metavar="WxH", help="such as 640x480 (default: its last)"
    )
    parser.add_argument(
        "--camera-rate", type=float, metavar="FPS", help="frames a second (default: its last)"
    )
    parser.set_defaults(command=watch)

    parser = subparsers.add_parser(
        "overlay", parents=[shared], help="render the mask, motion and probabilities as a video"
    )
    parser.add_argument("video", type=_video, metavar="VIDEO", help="a file or a folder of frames")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("overlay.mp4"),
        metavar="FILE",
        help="a new .mp4, .webm or .gif file (default: overlay.mp4)",
    )
    parser.set_defaults(command=overlay)


def predict(flags: argparse.Namespace) -> None:
    if flags.timeline:
        return _predict_timelines(flags)
    for name in ("window", "threshold", "out", "labels", "label_unfamiliar"):
        if getattr(flags, name) is not None and getattr(flags, name) is not False:
            flag = option(f"--{name.replace('_', '-')}")
            raise UserError(f"{flag} applies to timelines. Add {option('--timeline')}.")
    return _predict_clips(flags)


def watch(flags: argparse.Namespace) -> None:
    entry.start_tensorflow()
    from drm_tf.serving import watching
    from drm_tf.serving.opening import LiveSettings
    from drm_tf.serving.outputs.timeline_files import clock

    stop = threading.Event()
    live = LiveSettings(
        flags.reconnect,
        flags.certificate,
        not flags.no_verify,
        flags.camera_size,
        flags.camera_rate,
    )
    source = watching.find_source(flags.source, stop, live)
    recognizer = _load(flags)
    _warn_if_no_background(recognizer)
    settings = flags.delay, flags.window, flags.threshold
    new_stream = partial(recognizer.stream, *settings, label_unfamiliar=flags.label_unfamiliar)
    with _stopping_gently(stop), _reporting_loss():
        for event in watching.watch(source, new_stream):
            until = "starts         " if event.end is None else f"to {clock(event.end)}"
            text = f"{clock(event.start)} {until}  {event.label} ({event.confidence:.0%})"
            print(json.dumps(asdict(event)) if flags.json else text, flush=True)
    # A live source has no other end, while a file is left unfinished.
    if stop.is_set() and isinstance(source, watching.FileSource):
        sys.exit(130)


def overlay(flags: argparse.Namespace) -> None:
    recognizer = _load(flags)
    from drm_tf.serving.overlay import write_overlay

    _warn_if_no_background(recognizer)
    with _reporting_loss():
        write_overlay(recognizer, flags.video, flags.out, flags.window)
    print(f"Wrote {flags.out}")


def _video(text: str) -> Path:
    if is_address(text) and not os.path.lexists(text):
        raise argparse.ArgumentTypeError(
            f"{text} is an address. Name a file or a folder, or use {command('watch')}."
        )
    return Path(text)


def _size(text: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"([1-9]\d{0,3})[xX]([1-9]\d{0,3})", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is no width and height, such as 640x480")
    return int(sides[1]), int(sides[2])


def _predict_clips(flags: argparse.Namespace) -> None:
    recognizer = _load(flags)
    from drm_tf.cli.inputs import list_videos

    def label(video: Path) -> Result:
        found = recognizer.classify(video)
        text = f"{found.label} ({found.probabilities[found.label]:.0%})"
        if found.familiar is False:
            text += ", but it is unlike the training clips, so this label means little"
        return asdict(found), text

    _report_each(list_videos(flags.videos), label, flags.json)


def _predict_timelines(flags: argparse.Namespace) -> None:
    recognizer = _load(flags)
    from drm_tf.cli.inputs import labels_beside, labels_from, list_videos
    from drm_tf.serving.outputs.timeline_files import clock, summarize, write_timeline

    folder, videos = flags.out or DEFAULT_TIMELINES, list_videos(flags.videos)
    annotation_of = labels_from(flags.labels, videos).get if flags.labels else labels_beside

    def label(video: Path) -> Result:
        timeline = recognizer.timeline(
            video, flags.window, flags.threshold, label_unfamiliar=flags.label_unfamiliar
        )
        stem = write_timeline(timeline, video, folder, annotation_of(video))
        lines = [f"{len(timeline.spans)} span(s), written to {stem}.*. Review them in {stem}.html"]
        lines += [
            f"  {clock(span.start)} to {clock(span.end)}  {span.label} ({span.confidence:.0%})"
            for span in timeline.spans
        ]
        if timeline.unfamiliar_seconds:
            lines.append(
                f"  {timeline.unfamiliar_seconds:.1f} s of {timeline.seconds:.1f} s is unlike the "
                "training clips, and left unlabelled. --label-unfamiliar labels it too."
            )
        return {**summarize(timeline), "files": str(stem)}, "\n".join(lines)

    _warn_if_no_background(recognizer)
    # Each video's files have names of their own and appear whole, so jobs can share the folder.
    files.claim_folder(folder, "timeline")
    _report_each(videos, label, flags.json)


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
def _stopping_gently(stop: threading.Event) -> Iterator[None]:
    """Ctrl-C sets `stop`, where an exception could leave a stream half updated. A second quits."""

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def handle(*_: object) -> None:
        stop.set()
        restore()

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        restore()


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


def _load(flags: argparse.Namespace) -> "Recognizer":
    export = places.place(flags, "model", places.EXPORTS)
    entry.start_tensorflow()
    from drm_tf.serving.recognizer import Recognizer

    return Recognizer(export)


def _warn_if_no_background(recognizer: "Recognizer") -> None:
    from drm_tf.serving.timeline import NO_BACKGROUND

    if recognizer.card.background is None:
        print(f"warning: {NO_BACKGROUND}", file=sys.stderr)
