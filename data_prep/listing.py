"""Lists a user's labels for `drm`, which runs this module and talks JSON with it."""

import json
import shlex
import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from data_prep.clips import Request, refuse
from data_prep.sources import read_source
from data_prep.sources.spans import spans_by_video
from data_prep.sources.spelling import bare_label
from drm_tf.data.listing import ListedClip, Listing
from drm_tf.data.recordings import LabelledSpan
from drm_tf.errors import UserError


def _source(
    path: str, options: dict[str, Any], classes: Sequence[str], background: str | None
) -> Listing:
    skip_bad = options.pop("skip_bad", False)
    request = Request("custom", Path(path), **options, for_training=False)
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
    return Listing(clips, tuple(recordings), idle, tuple(map(str, source.problems)), source.notes)


def _labels(path: str) -> dict[str, list[LabelledSpan]]:
    request = Request("custom", Path(path))
    if not request.root.is_file():
        raise UserError(f"There is no file {path}. Name a list or an annotation file.")
    try:
        return {str(video): spans for video, spans in spans_by_video(request).items() if spans}
    except UserError as error:
        raise UserError(
            f"{error}\nTo use such flags, or to check it: drm-prep labels {shlex.quote(path)} > "
            "labels.csv, and give that CSV."
        ) from error


if __name__ == "__main__":
    kind, *question = json.load(sys.stdin)
    try:
        answer = {"found": _source(*question) if kind == "source" else _labels(*question)}
        print(json.dumps(answer, default=asdict))
    except (UserError, OSError) as error:
        print(json.dumps({"error": str(error)}))
