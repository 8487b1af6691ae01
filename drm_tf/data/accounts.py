"""What one coder, a person or a model, says happened in one video."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from drm_tf.data.recordings import LabelledSpan, Recording

LABEL_SUFFIXES = (".eaf", ".boris", ".csv", ".tsv", ".xlsx", ".json")


@dataclass(frozen=True)
class Account:
    """One coder's labels of one video.

    Attributes:
        video: Where it is, or else where it should be.
        tiers: By each tier's name, its spans and its coded time. The background has no spans.
        subject: Who is in the video, if the coder said.
        classes: By each tier's name, those that the coder could have used and may not have.
    """

    video: Path
    tiers: Mapping[str, Recording]
    coder: str = ""
    subject: str = ""
    classes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class Annotation:
    """What a review page shows beside the model's spans.

    Attributes:
        spans: With several tiers, each has one. Any that are of the background count as coded.
        is_sparse: Whether only the spans themselves are coded, and not the time between them.
        is_timeline: Whether they come from a model's timeline, and so may be nobody's labels.
    """

    spans: Sequence[LabelledSpan]
    is_sparse: bool = False
    is_timeline: bool = False


def files_beside(video: Path) -> list[Path]:
    """The files under a video's name that may hold its labels, the likeliest first."""
    video = video.absolute()
    names = (f"{stem}{suffix}" for suffix in LABEL_SUFFIXES for stem in (video.stem, video.name))
    beside = (video.parent / name for name in dict.fromkeys(names))
    return list(filter(os.path.isfile, beside))


def shared_start(paths: Iterable[Sequence[str]]) -> int:
    """How many names at their start are the same in all of them."""
    return len(list(takewhile(lambda names: len(set(names)) == 1, zip(*paths, strict=False))))


def below_shared_folder(videos: Iterable[Path]) -> dict[Path, str]:
    """Each video's path from the innermost folder that holds them all, which names no home."""
    parts = {video: video.resolve().parts for video in videos}
    shared = shared_start(own[:-1] for own in parts.values())
    return {video: "/".join(own[max(shared, 1) :]) for video, own in parts.items()}
