"""Lists a user's source for `drm evaluate`, which runs this module and talks JSON with it."""

import argparse
import json
import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from data_prep.clips import Request, refuse
from data_prep.sources import read_source
from data_prep.sources.spelling import bare_label
from drm_tf.cli import entry
from drm_tf.data.listing import ListedClip, Listing


def make_listing(
    request: Request, classes: Sequence[str], background: str | None, skip_bad: bool
) -> Listing:
    source = read_source(request, Path())
    if not (skip_bad and (source.clips or source.recordings)):
        refuse(source.problems)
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


def _answer(flags: argparse.Namespace) -> None:
    source, options, classes, background = json.load(sys.stdin)
    skip_bad = options.pop("skip_bad", False)
    request = Request("custom", Path(source), **options, for_training=False)
    print(json.dumps(asdict(make_listing(request, classes, background, skip_bad))))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.set_defaults(command=_answer)
    entry.run(parser)
