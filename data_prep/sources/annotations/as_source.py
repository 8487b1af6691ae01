"""Annotations as whole recordings or as clips, with subjects and sides from their folders."""

import os
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path

from data_prep import folds
from data_prep.clips import Clip, Footage, Problem, Request, Source, cut_id, whole_recordings
from data_prep.sources.annotations.choices import CodedVideo
from data_prep.sources.annotations.gathering import Annotations, gather
from data_prep.sources.search import recording_names
from data_prep.sources.spelling import side_named, tidy, unify_spelling
from data_prep.sources.whole import as_recordings, background_class
from drm_tf.data.video import Span
from drm_tf.errors import UserError
from drm_tf.wording import some


def read_annotations(request: Request) -> Source | None:
    """None if the source holds no annotation file."""
    if not (found := gather(request)):
        return None
    if request.second_view:
        raise UserError("--second-view needs a CSV. `drm-prep labels` writes one to add it to.")
    if found.questions:
        raise UserError(some(found.questions, "\n"))
    # Only the user can say that a recording without annotations has no interactions.
    coded = [each for each in found.videos if each.spans or request.background]
    if blank := [
        found.name_of(e.video) for e in found.videos if not (e.spans or request.background)
    ]:
        print(f"Left out {len(blank)} video(s) without spans: {some(blank)}", file=sys.stderr)
    problems = [*found.problems, *(_absent(each, found) for each in coded if not _is_there(each))]
    coded = list(filter(_is_there, coded))
    relative = recording_names(found.name_of(each.video) for each in coded)
    names = {each.video: relative[found.name_of(each.video)] for each in coded}
    series = _series(coded, names)
    sides, subjects = _read_folders([each.file for each in coded], found)
    is_whole = request.background is not False
    labelled = {each.video for each in coded if found.spans_of(each)}
    parts = {} if request.background else _coded_parts(coded, names)

    clips, files = [], {}
    idle = background_class(found.labels, request, whole=True) if is_whole else None
    for each in coded:
        name = names[each.video]
        cuts = [(span.label, Span(span.start, span.end)) for span in found.spans_of(each)]
        if idle and not cuts and each.video not in labelled:
            cuts = [(idle, parts.get(name, Span()))]
        for label, span in cuts:
            view = Footage(each.video, name, span)
            origin = f"{found.name_of(each.file)} ({label!r} at {span.start:g} s of {name})"
            group = subjects.get(each.file, series[name])
            clips.append(Clip(cut_id(view), label, group, origin, view))
            files[cut_id(view)] = each.file
    clips, clashes = _without_repeats(unify_spelling(clips, bool(subjects)), is_whole)

    plan = folds.cross_validation(request.folds, request.seed)
    if sides:
        if request.folds:
            raise UserError(f"The folders in {request.root} are a split already. Drop --folds.")
        plan = folds.sided({clip.id: sides[files[clip.id]] for clip in clips})
    known = bool(subjects) and all(each.file in subjects for each in coded)
    source = Source(clips, plan, list(dict.fromkeys(problems + clashes)), subjects_known=known)
    return as_recordings(source, request, series, parts) if is_whole else source


def _coded_parts(coded: Sequence[CodedVideo], names: Mapping[Path, str]) -> dict[str, Span]:
    """People often code only a part of a video: from its first annotation to its last."""
    times: dict[str, list[float]] = defaultdict(list)
    for each in coded:
        times[names[each.video]] += [time for span in each.spans for time in (span.start, span.end)]
    return {name: Span(min(its_own), max(its_own)) for name, its_own in times.items()}


def _without_repeats(clips: Sequence[Clip], is_whole: bool) -> tuple[list[Clip], list[Problem]]:
    """Two people may do one thing at once. But which of two labels on one span is the class?"""
    by_id: dict[str, Clip] = {}
    clashes = {}
    for clip in clips:
        if (first := by_id.setdefault(clip.id, clip)).label != clip.label:
            clashes[clip] = Problem(
                clip.origin,
                f"One span has two labels, {first.label!r} and {clip.label!r}. Choose with --tier "
                "or --label, or change one.",
            )
    # What such a span covers isn't background, so its whole recording is in doubt.
    doubted = {clip.view.name if is_whole else clip.id for clip in clashes}
    kept = [c for c in by_id.values() if (c.view.name if is_whole else c.id) not in doubted]
    return kept, list(clashes.values())


def _series(coded: Sequence[CodedVideo], names: Mapping[Path, str]) -> dict[str, str]:
    """For each video, the first of its recording: a camera's chapters, or those played in turn."""
    series = whole_recordings(sorted(names.values()))
    sessions = defaultdict(list)
    for each in coded:
        sessions[each.file, each.session or each.video].append(names[each.video])
    for in_turn in (videos for videos in sessions.values() if len(set(videos)) > 1):
        first, joined = series[in_turn[0]], {series[name] for name in in_turn}
        series = {name: first if own in joined else own for name, own in series.items()}
        for name in in_turn:
            series[name] = series.pop(name)
    return series


def _read_folders(
    files: Sequence[Path], found: Annotations
) -> tuple[dict[Path, str], dict[Path, str]]:
    """Each file's side of a split, and its subject, where the folders above it give those."""
    above = {file: [tidy(name) for name in Path(found.name_of(file)).parts[:-1]] for file in files}
    sides = {
        file: side for file, folders in above.items() for side in map(side_named, folders) if side
    }
    if len(set(sides.values())) < 2 or "train" not in sides.values():
        sides = {}
    elif astray := [found.name_of(file) for file in above if file not in sides]:
        raise UserError(f"Move {some(astray)} into a train, val or test folder, like the others.")
    rest = {
        f: [n for n in folders if not (sides and side_named(n))] for f, folders in above.items()
    }
    levels = zip(*rest.values(), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    subjects = {file: folders[shared] for file, folders in rest.items() if folders[shared:]}
    if subjects:
        print(f"Taking folders as subjects: {some(sorted({*subjects.values()}))}", file=sys.stderr)
    return sides, subjects


def _is_there(coded: CodedVideo) -> bool:
    return os.path.isfile(coded.video)  # noqa: PTH113 (A link may be too long to be a path.)


def _absent(coded: CodedVideo, found: Annotations) -> Problem:
    return Problem(
        found.name_of(coded.file),
        f"Its video {coded.video.name} was not found. Put it beside this file, or name it with "
        "--video. If the source is meant as class folders, move this file out of it.",
    )
