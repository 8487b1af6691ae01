"""The flags that say how labelled video is read, which `drm-prep` and `drm` share."""

import argparse
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any


def add_source_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("sampling and folds").add_argument
    add("--masks", metavar="DIR|builtin", help="label maps from JPPNet or SCHP")
    add("--lists", type=Path, metavar="DIR", help="the authors' labels and splits")
    add("--samplings", type=whole(1, 64), default=4, metavar="K", help="of 20 frames (default 4)")
    add("--max-step", type=whole(1), metavar="N", help="cap the gap between sampled frames")
    add("--folds", type=whole(2, 1000), metavar="N", help="how many folds to draw")
    add(
        "--distinct",
        nargs=2,
        action="append",
        default=[],
        metavar="ID",
        help="two clips or recordings that look like copies, and are not (can be repeated)",
    )
    add("--second-view", action="store_true", help="store the other person's view too")
    add("--subjects", type=whole(2), metavar="N", help="synthetic: how many people")
    add("--takes", type=whole(1), metavar="N", help="synthetic: clips a class for each person")
    add_label_flags(parser)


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
    add("--merge-tiers", action="store_true", help="learn all as one tier, one label at a time")
    repeated("--label", help="keep only the labels that are named")
    repeated("--coding", help="the observation, rater or file to use where a video has several")
    repeated("--video", metavar="FILE", help="the video, where a file links none or several")
    add(
        "--class-from",
        choices=("value", "tier", "modifier"),
        help="what names the class (default: an annotation's value, or a BORIS behaviour)",
    )
    add(
        "--points",
        type=_points,
        metavar="SECONDS|changes",
        help="learn each point event as a span of this length, or as the start of a state",
    )
    repeated("--ignore", metavar="LABEL", help="a code, as `out of view`, whose time isn't coded")
    repeated("--coded", help="the label or tier that marks the windows that were coded")
    add("--time-unit", choices=("seconds", "ms", "frames"), help="of the numbers in a list")
    add("--frame-rate", type=_rate, metavar="R", help="for labels that count frames")
    add("--verbose", action="store_true", help="list every notice, where many are of one kind")


def given_flags(
    flags: argparse.Namespace, add_flags: Callable[[argparse.ArgumentParser], None]
) -> dict[str, Any]:
    """Those that this function adds, where they differ from their defaults."""
    parser = argparse.ArgumentParser()
    add_flags(parser)
    defaults = vars(parser.parse_args([]))
    return {name: own for name in defaults if (own := getattr(flags, name)) != defaults[name]}


def whole(lowest: int, highest: int = 2**31) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not lowest <= int(text) <= highest:
            raise argparse.ArgumentTypeError(f"{text} is not from {lowest} to {highest}")
        return int(text)

    return whole_number


def _points(text: str) -> float | str:
    if text == "changes":
        return text
    with suppress(ValueError):
        if 0.001 <= (seconds := float(text.replace(",", ".").removesuffix("s"))) <= 3600:
            return seconds
    raise argparse.ArgumentTypeError(f"{text} is neither `changes` nor seconds, such as 0.5")


def _rate(text: str) -> float:
    with suppress(ValueError, ZeroDivisionError):
        if 0.01 <= (rate := Fraction(text.replace(",", "."))) <= 10_000:
            return float(rate)
    raise argparse.ArgumentTypeError(f"{text} is not a rate such as 24, 29.97 or 30000/1001")
