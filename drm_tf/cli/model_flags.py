"""What the commands that use a trained model share: choosing it, and telling of damage."""

import argparse
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from drm_tf import files, places
from drm_tf.addresses import is_address
from drm_tf.progress import say, warn
from drm_tf.usage import command

if TYPE_CHECKING:
    from drm_tf.serving.recognizer import Recognizer


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dataset", metavar="NAME", help="takes the newer of its run and its export"
    )
    parser.add_argument("--model", type=Path, metavar="DIR", help="a run or an export")


def add_unseen(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--unseen",
        action="append",
        default=[],
        metavar="NAME",
        help="a clip or recording that only looks like the model's own (can hold *, and repeat)",
    )


def for_models() -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(add_help=False)
    add_model(shared)
    shared.add_argument(
        "--window",
        type=float,
        metavar="SECONDS",
        help="how much of a recording the model sees at once (default: a training clip's length)",
    )

    return shared


def for_spans() -> argparse.ArgumentParser:
    spans = argparse.ArgumentParser(add_help=False, parents=[for_models()])
    spans.add_argument(
        "--threshold",
        type=float,
        metavar="P",
        help="the probability that a span's label needs (default: the model's)",
    )
    spans.add_argument(
        "--label-unfamiliar",
        action="store_true",
        help="also give spans to footage that is unlike the training clips",
    )

    return spans


def choose_model(flags: argparse.Namespace) -> Path:
    """The one that was named, or else the newer of the data set's run and its export."""
    from drm_tf.runs.origin import warn_if_outdated
    from drm_tf.runs.run import Run
    from drm_tf.serving.card import CARD_FILE, find_version, holds_export, read_card

    export = places.place(flags.model, flags.dataset, places.EXPORTS, "--model")
    run = None if flags.model else Run.at(places.RUNS / flags.dataset)
    if not (run and run.finished_folds()):
        if not flags.model and holds_export(export):
            say(f"Using the export {find_version(export)}.")
        return export
    if not holds_export(export):
        say(f"Using the run {run.folder}.")
        return run.folder
    version, weights = find_version(export), run.model_file(run.choose_fold(None))
    is_exported = read_card(version).weights_sha256 == files.sha256(weights)
    if not is_exported and weights.stat().st_mtime > (version / CARD_FILE).stat().st_mtime:
        say(f"Using the run {run.folder}, which is newer than the export {version}.")
        return run.folder
    say(f"Using the export {version}, which is newer than the run {run.folder}.")
    warn_if_outdated(run)
    return version


def load(flags: argparse.Namespace) -> "Recognizer":
    from drm_tf.serving.recognizer import Recognizer

    return Recognizer(choose_model(flags), getattr(flags, "cache", None))


def video_path(text: str) -> Path:
    if is_address(text) and not os.path.lexists(text):
        raise argparse.ArgumentTypeError(
            f"{text} is an address. Name a file or a folder, or use {command('watch')}."
        )
    return Path(text)


@contextmanager
def reporting_loss() -> Iterator[list[str]]:
    """Prints once what a damaged video has lost, however often it is read, and lists that."""
    from drm_tf.data.video import LossWarning

    losses: list[str] = []
    show_others = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *details: Any) -> None:
        if category is not LossWarning:
            show_others(message, category, *details)
        elif str(message) not in losses:
            losses.append(str(message))
            warn(str(message))

    with warnings.catch_warnings(action="always", category=LossWarning):
        warnings.showwarning = show  # type: ignore[assignment]
        yield losses


def warn_if_no_background(recognizer: "Recognizer") -> None:
    from drm_tf.serving.timeline import NO_BACKGROUND

    if recognizer.card.background is None:
        warn(NO_BACKGROUND)
