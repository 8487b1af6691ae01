"""`drm watch`: events from a camera, a stream or a file, as they happen."""

import argparse
import json
import re
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from drm_tf.cli import model_flags
from drm_tf.cli.model_flags import reporting_loss, warn_if_no_background
from drm_tf.wording import clock


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "watch",
        parents=[model_flags.for_spans()],
        help="print interactions as they start and end, live",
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


def watch(flags: argparse.Namespace) -> None:
    from drm_tf.data.recordings import on_tier
    from drm_tf.serving import watching
    from drm_tf.serving.opening import LiveSettings
    from drm_tf.serving.stream import TierEvent

    stop = threading.Event()
    live = LiveSettings(
        flags.reconnect,
        flags.certificate,
        not flags.no_verify,
        flags.camera_size,
        flags.camera_rate,
    )
    source = watching.find_source(flags.source, stop, live)
    recognizer = model_flags.load(flags)
    warn_if_no_background(recognizer)
    settings = flags.delay, flags.window, flags.threshold
    new_stream = partial(recognizer.stream, *settings, label_unfamiliar=flags.label_unfamiliar)
    with _stopping_gently(stop), reporting_loss():
        for event in watching.watch(source, new_stream):
            until = "starts         " if event.end is None else f"to {clock(event.end)}"
            name = on_tier(event.tier, event.label) if isinstance(event, TierEvent) else event.label
            text = f"{clock(event.start)} {until}  {name} ({event.confidence:.0%})"
            print(json.dumps(asdict(event)) if flags.json else text, flush=True)
    # A live source has no other end, while a file is left unfinished.
    if stop.is_set() and isinstance(source, watching.FileSource):
        sys.exit(130)


def _size(text: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"([1-9]\d{0,3})[xX]([1-9]\d{0,3})", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is no width and height, such as 640x480")
    return int(sides[1]), int(sides[2])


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
