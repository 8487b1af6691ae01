"""What labelled video a source holds, for scoring a model on it or showing it beside one."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from data_prep.clips import Request, refuse
from data_prep.sources import read_source
from data_prep.sources.recordings import describe_coded
from data_prep.sources.spans import spans_by_video
from data_prep.sources.spelling import bare_label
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
    request: Request, skip_bad: bool, classes: Sequence[str], background: str | None
) -> Listing:
    """A label that is one of the `classes`, or the source's background, is spelt as they are."""
    request = replace(request, for_training=False)
    source = read_source(request, Path())
    if not (skip_bad and (source.clips or source.recordings)):
        refuse(source.problems, request.verbose)
    known = {bare_label(name): name for name in classes}
    if source.background and background:
        known[bare_label(source.background)] = background

    def spelt(label: str) -> str:
        return known.get(bare_label(label), label)

    clips = tuple(
        ListedClip(clip.id, spelt(clip.label), clip.origin, str(clip.view.path), clip.view.span)
        for clip in source.clips
    )
    recordings = []
    for video in source.recordings:
        spans = tuple(replace(span, label=spelt(span.label)) for span in video.recording.spans)
        recordings.append((str(video.path), replace(video.recording, spans=spans)))
    idle = source.background and spelt(source.background)
    notes = (*source.notes, *describe_coded(source.recordings))
    return Listing(clips, tuple(recordings), idle, tuple(map(str, source.problems)), notes)


def list_labels(path: Path) -> dict[Path, list[LabelledSpan]]:
    """Each video's spans, by where a list or an annotation file says it is. It needn't be there."""
    request = Request("custom", path)
    if not request.root.is_file():
        raise UserError(f"There is no file {path}. Name a list or an annotation file.")
    try:
        return {video.resolve(): spans for video, spans in spans_by_video(request).items() if spans}
    except UserError as error:
        raise UserError(
            f"{error}\nTo use such flags, or to check it: drm-prep labels {shlex.quote(str(path))} "
            "> labels.csv, and give that CSV."
        ) from error
