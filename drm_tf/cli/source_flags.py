"""The flags that say how labelled video is read, which `drm-prep` and `drm evaluate` share."""

import argparse
from contextlib import suppress
from fractions import Fraction
from functools import partial
from typing import Any


def add_label_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("your own labels").add_argument
    add(
        "--background",
        action=argparse.BooleanOptionalAction,
        help="every interaction is labelled, so take whole recordings with the rest as background "
        "(by default, annotation files get that between their first and last annotations)",
    )
    add("--background-class", metavar="NAME", help="your own label for no interaction, as `idle`")
    add("--skip-bad", action="store_true", help="leave out, and list, clips with problems")
    add_reading_flags(parser)


def add_reading_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading labels (names can hold * and ?)").add_argument
    add(
        "--columns",
        action="append",
        default=[],
        metavar="ROLE=NAME,...",
        help="what a list's columns hold, as in label=verb",
    )
    repeated = partial(add, action="append", default=[], metavar="NAME")
    repeated("--tier", help="an ELAN tier, BORIS subject, VIA attribute or Label Studio control")
    repeated("--label", help="keep only the labels that are named")
    repeated("--coding", help="the observation, rater or file to use where a video has several")
    repeated("--video", metavar="FILE", help="the video, where a file links none or several")
    add("--frame-rate", type=_rate, metavar="R", help="for Label Studio tasks that have none")
    add("--verbose", action="store_true", help="list every notice, where many are of one kind")


def given_label_flags(flags: argparse.Namespace) -> dict[str, Any]:
    """Those of `add_label_flags` that differ from their defaults."""
    parser = argparse.ArgumentParser()
    add_label_flags(parser)
    defaults = vars(parser.parse_args([]))
    return {name: own for name in defaults if (own := getattr(flags, name)) != defaults[name]}


def _rate(text: str) -> float:
    with suppress(ValueError, ZeroDivisionError):
        if 0.01 <= (rate := Fraction(text.replace(",", "."))) <= 10_000:
            return float(rate)
    raise argparse.ArgumentTypeError(f"{text} is not a rate such as 24, 29.97 or 30000/1001")
