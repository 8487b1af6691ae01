"""Annotations as whole recordings or as clips, with subjects and sides from their folders."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from data_prep.clips import Clip, Footage, Problem, Request, Source, cut_id, whole_recordings
from data_prep.notices import folded, listed
from data_prep.sources.annotations.coded_videos import Annotations, read_coded_videos
from data_prep.sources.annotations.selection import CodedVideo
from data_prep.sources.folder_names import NUMBERED_PERSON, Subjects, read_subjects
from data_prep.sources.recordings import as_recordings, background_class
from data_prep.sources.spelling import bare_label, side_named, tidy, unify_spelling
from data_prep.sources.tiers import lay_out
from data_prep.sources.video_files import recording_names
from data_prep.splits import folds
from drm_tf.data.intervals import Interval
from drm_tf.data.video import Span
from drm_tf.errors import UserError
from drm_tf.progress import say
from drm_tf.wording import some


def read_annotations(request: Request) -> Source | None:
    """None if the source holds no annotation file."""
    if not (found := read_coded_videos(request)):
        return None
    with found.problems_first(request.verbose):
        if questions := [*found.camera_questions, *found.coding_questions]:
            raise UserError("\n".join(folded(questions, request.verbose)))
        coded, problems = _usable(found, request)
        if not coded:
            return Source([], folds.cross_validation(request.folds, request.seed), problems)
        if request.second_view:
            raise UserError("--second-view needs a CSV. `drm-prep labels` writes one to add it to.")
        return _as_source(coded, problems, found, request)


def _usable(found: Annotations, request: Request) -> tuple[list[CodedVideo], list[Problem]]:
    """The codings that can be taught, and what is wrong with the others."""
    unpaired = [(each, problem) for each in found.videos if (problem := found.unpaired_state(each))]
    # The missing spans aren't background, in this coding of the video or in another.
    doubted = {each.video for each, _ in unpaired}
    sure = [each for each in found.videos if each.video not in doubted]
    coded = [each for each in sure if each.coded_seconds]
    if blank := [found.name_of(each.video) for each in sure if not each.coded_seconds]:
        names = listed(blank, request.verbose)
        say(f"Left out {len(blank)} video(s) without spans: {names}")
    absent = [_absent(each, found) for each in coded if not _is_there(each)]
    problems = [*found.problems, *(problem for _, problem in unpaired), *absent]
    return list(filter(_is_there, coded)), list(dict.fromkeys(problems))


def _as_source(
    coded: Sequence[CodedVideo], problems: list[Problem], found: Annotations, request: Request
) -> Source:
    relative = recording_names(found.name_of(each.video) for each in coded)
    names = {each.video: relative[found.name_of(each.video)] for each in coded}
    series = _series(coded, names)
    sides, subjects = _read_folders(coded, found)
    is_whole = request.background is not False
    # One subject's clips can still be split by recording.
    groups = subjects.groups if is_whole or len(set(subjects.groups.values())) > 1 else {}
    if subjects.groups:
        say(subjects.describe(request.verbose))
    labelled = {each.video for each in coded if found.spans_of(each)}
    parts: dict[str, dict[str, list[Interval]]] = defaultdict(lambda: defaultdict(list))
    for each in coded:
        for tier, own in each.coded.items():
            parts[names[each.video]][tier] += own

    clips, homes = [], {}
    idle = background_class(found.labels, request, whole=True) if is_whole else None
    for each in coded:
        name = names[each.video]
        cuts = [
            (span.label, Span(span.start, span.end), span.tier) for span in found.spans_of(each)
        ]
        if idle and not cuts and each.video not in labelled:
            cuts = [(idle, Span(), "")]
        for label, span, tier in cuts:
            view = Footage(each.video, name, span)
            origin = f"{found.name_of(each.file)} ({label!r} at {span.start:g} s of {name})"
            group = groups.get(each.home, series[name])
            clips.append(
                Clip(cut_id(view), label, group, origin, view, tier=tier, coder=each.coding)
            )
            homes[origin] = each.home
    clips, layout = unify_spelling(clips, bool(groups), request.verbose), None
    if is_whole:
        idle = background_class((clip.label for clip in clips), request, whole=True)
        clips, layout = lay_out(clips, idle, request)
    clips, clashes = _without_repeats(clips, is_whole)

    plan = folds.cross_validation(request.folds, request.seed)
    if sides:
        if request.folds:
            raise UserError(f"The folders in {request.root} are a split already. Drop --folds.")
        plan = folds.sided({clip.id: sides[homes[clip.origin]] for clip in clips})
    source = Source(clips, plan, problems + clashes, subjects_known=subjects.known)
    return as_recordings(source, request, series, parts, layout) if layout else source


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
    coded: Sequence[CodedVideo], found: Annotations
) -> tuple[dict[Path, str], Subjects[Path]]:
    """Each file's side of a split, and its subject, where the folders above it give those."""

    def folders_of(path: Path) -> list[str]:
        return [tidy(name) for name in Path(found.name_of(path)).parts[:-1]]

    above = {each.home: folders_of(each.home) for each in coded}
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
    subjects = read_subjects(rest, found.labels)
    # A folder with someone's name, and annotations of videos that are elsewhere, may be a coder's.
    may_be_coders = subjects.known and not all(
        NUMBERED_PERSON.fullmatch(subject := subjects.groups[each.home])
        or bare_label(subject) in bare_label("/".join(folders_of(each.video)))
        for each in coded
    )
    return sides, subjects._replace(known=subjects.known and not may_be_coders)


def _is_there(coded: CodedVideo) -> bool:
    return os.path.exists(coded.video)  # noqa: PTH110 (A link may be too long to be a path.)


def _absent(coded: CodedVideo, found: Annotations) -> Problem:
    return Problem(
        found.name_of(coded.file),
        f"Its video {coded.video.name} was not found. Put it beside this file, or name it with "
        "--video. If the source is meant as class folders, move this file out of it.",
    )
