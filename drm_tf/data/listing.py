"""What labelled video a user's source holds. `data_prep` has the readers, and fills this in."""

import json
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from drm_tf.data.recordings import Recording
from drm_tf.data.video import Span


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
    """Runs `data_prep.listing`, since this package can't import that one.

    Args:
        options: `drm-prep build`'s, by name.
        classes: A label that is one of these, or the source's background, is spelt as they are.
    """
    asked = json.dumps([str(source), options, classes, background])
    command = [sys.executable, "-P", "-m", "data_prep.listing"]
    done = subprocess.run(command, input=asked.encode(), stdout=subprocess.PIPE, check=False)
    if done.returncode:
        sys.exit(done.returncode)  # It has said why.
    return msgspec.convert(json.loads(done.stdout), Listing)
