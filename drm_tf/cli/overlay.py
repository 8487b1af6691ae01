"""`drm overlay`: a video of what the model sees."""

import argparse
from pathlib import Path
from typing import Any

from drm_tf.cli import folder_flags, model_flags
from drm_tf.cli.model_flags import reporting_loss, video_path, warn_if_no_background


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "overlay",
        parents=[model_flags.for_models()],
        help="render the mask, motion and probabilities as a video",
    )
    parser.add_argument(
        "video", type=video_path, metavar="VIDEO", help="a file or a folder of frames"
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("overlay.mp4"),
        metavar="FILE",
        help="a new .mp4, .webm or .gif file (default: overlay.mp4)",
    )
    folder_flags.add_store(parser)
    parser.set_defaults(command=overlay)


def overlay(flags: argparse.Namespace) -> None:
    recognizer = model_flags.load(flags)
    from drm_tf.serving.overlay import write_overlay

    warn_if_no_background(recognizer)
    with reporting_loss():
        write_overlay(recognizer, flags.video, flags.out, flags.window)
    print(f"Wrote {flags.out}")
