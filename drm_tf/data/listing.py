"""What labelled video a user's source holds. `data_prep` has the readers, and fills this in."""

import json
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from drm_tf.data.recordings import LabelledSpan, Recording
from drm_tf.data.video import Span
from drm_tf.errors import UserError


@dataclass(frozen=True)
class ListedClip:
    """`origin` is its file or row, for messages."""

    id: str
    label: str
    origin: str
    path: str
    span: Span


@dataclass(frozen=True)
class Listing:
    """Clips, or else whole recordings with their videos' paths. Nothing is decoded yet."""

    clips: tuple[ListedClip, ...]
    recordings: tuple[tuple[str, Recording], ...]
    background: str | None
    problems: tuple[str, ...]
    notes: tuple[str, ...]


def list_source(
    source: Path, options: Mapping[str, Any], classes: tuple[str, ...], background: str | None
) -> Listing:
    """Reads a source as `drm-prep build` does.

    Args:
        options: That command's, by name.
        classes: A label that is one of these, or the source's background, is spelt as they are.
    """
    return msgspec.convert(_ask("source", str(source), options, classes, background), Listing)


def list_labels(file: Path) -> dict[Path, list[LabelledSpan]]:
    """Each video's spans, by where a list or an annotation file says it is. It needn't be there."""
    found = msgspec.convert(_ask("labels", str(file)), dict[str, list[LabelledSpan]])
    return {Path(video).resolve(): spans for video, spans in found.items()}


def _ask(*question: object) -> Any:
    """Runs `data_prep.listing`, since this package can't import that one."""
    command = [sys.executable, "-P", "-m", "data_prep.listing"]
    answer = json.loads(subprocess.check_output(command, input=json.dumps(question).encode()))
    if "error" in answer:
        raise UserError(answer["error"])
    return answer["found"]
