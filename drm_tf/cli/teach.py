"""`drm teach`: a local page on which a person teaches a model, starting from no labels."""

import argparse
import os
import sys
import webbrowser
from pathlib import Path
from typing import Any

from drm_tf.cli import folder_flags
from drm_tf.cli.source_flags import add_label_flags, given_flags, whole
from drm_tf.progress import say


def add_command(commands: Any) -> None:
    parser = commands.add_parser("teach", help="teach a model in the browser, from no labels")
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER", help="your videos, and any annotation files")
    add("--classes", default="", metavar="A,B,C", help="or name them on the page")
    add("--port", type=whole(1, 65535), default=0, metavar="N", help="default: any that is free")
    add("--run", type=Path, metavar="DIR", help="for the model (default: runs/ and FOLDER's name)")
    add("--out", type=Path, metavar="DIR", help="for the results (default: FOLDER/timelines)")
    add("--gin_param", action="append", default=[], metavar="NAME=VALUE")
    folder_flags.add_store(parser)
    add_label_flags(parser)
    parser.set_defaults(command=teach)


def teach(flags: argparse.Namespace) -> None:
    from drm_tf.teaching.server import LOOPBACK, Teacher
    from drm_tf.teaching.study import Study

    own = {name: getattr(flags, name) for name in ("cache", "run", "out", "gin_param")}
    reading = given_flags(flags, add_label_flags)
    teacher = Teacher(Study(flags.folder, flags.classes, **own, **reading))
    try:
        server = teacher.listen(flags.port)
        address = f"http://{LOOPBACK}:{server.port}"
        say("Open this address in a browser, and keep it to yourself. Ctrl-C stops teaching.")
        print(f"{address}/{teacher.token}/", flush=True)
        if _has_screen():
            webbrowser.open(f"{address}/{min(teacher.tickets)}/")
        server.serve_forever()
    finally:
        teacher.stop()
    say("Stopped. Your answers are saved: run the same command to go on.")


def _has_screen() -> bool:
    """Without one, a browser would take over the terminal."""
    is_desktop = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    return bool(is_desktop) and sys.stdout.isatty() and "SSH_CONNECTION" not in os.environ
