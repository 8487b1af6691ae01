"""Her answers as one more coding of a folder's videos, so that training reads them as any other."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from data_prep.clips import Problem, Request
from data_prep.sources.annotations.selection import CodedVideo
from data_prep.sources.answers.journal import FILE_NAME, read_lines, signature
from data_prep.sources.answers.labels import Taught
from data_prep.sources.choices import matching
from data_prep.sources.recordings import BACKGROUND
from data_prep.sources.spelling import bare_label
from data_prep.sources.tiers import Layout, name_tiers
from data_prep.sources.video_files import find_videos, subfolders
from drm_tf.data import intervals
from drm_tf.data.intervals import Interval
from drm_tf.data.recordings import Recording, TierSpan, spans_within


def folders_with_answers(source: Path) -> list[Path]:
    if not source.is_dir():
        return [source.parent] if source.name == FILE_NAME else []
    below = [each for each in subfolders(source, ()) if not each.is_symlink()]
    own = [source] if (source / FILE_NAME).is_file() else []
    return [*own, *(each for child in below for each in folders_with_answers(child))]


def with_answers(
    annotated: Sequence[CodedVideo], folder: Path, request: Request
) -> tuple[list[CodedVideo], list[Problem]]:
    """The codings of annotation files with hers laid over them, and the videos that she lost."""
    idle = bare_label(request.background_class or BACKGROUND)
    acts = ([span for span in each.spans if bare_label(span.label) != idle] for each in annotated)
    layout = Layout.of(acts, request)
    annotated = [_laid_out(each, layout) for each in annotated]
    known = {tier for each in annotated for tier in each.coded}
    taught = Taught.of(read_lines(folder), known)
    videos, problems = locate(taught.videos, folder)
    tiers = known | taught.classes.keys()
    # With annotation files, the flag has chosen among theirs, and all of hers are kept.
    if request.tier and not known:
        tiers = {tier for own in matching(request.tier, tiers).values() for tier in own}
    signatures = {video: own for own, video in videos.items()}
    kept = [_overlaid(each, taught, signatures.get(each.video, "")) for each in annotated]
    for video in sorted(signatures.keys() - {each.video for each in annotated}):
        blank = CodedVideo(
            folder / FILE_NAME, "", "", video.name, video, [], frozenset(), {}, video
        )
        kept.append(_overlaid(blank, taught, signatures[video]))
    names = name_tiers(tiers, request, are_clips=request.background is False)
    return [_on_tiers(each, names, request.background is False) for each in kept], problems


def locate(videos: Mapping[str, str], folder: Path) -> tuple[dict[str, Path], list[Problem]]:
    """Where each video is, by its signature: under its name, or else anywhere in the folder."""

    def signed(paths: Iterable[Path]) -> dict[str, Path]:
        found: dict[str, Path] = {}
        for path in paths:
            with suppress(OSError):
                found.setdefault(signature(path), path)
        return found

    named = (folder / name for name in videos.values() if _stays_inside(name))
    found = signed(named)
    if videos.keys() - found.keys():
        found = signed(find_videos(folder)) | found
    located = {own: found[own] for own in videos if own in found}
    return located, describe_lost(videos, located, folder)


def describe_lost(videos: Mapping[str, str], found: Collection[str], folder: Path) -> list[Problem]:
    return [
        Problem(
            f"{FILE_NAME} ({name})",
            "The video that was labelled "
            + ("has been changed or replaced" if (folder / name).exists() else "is gone")
            + ". Put it back in the folder, under any name, and its labels count again.",
        )
        for own, name in videos.items()
        if own not in found
    ]


def _stays_inside(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts


def _laid_out(coding: CodedVideo, layout: Layout) -> CodedVideo:
    """On the tiers that a model learns, which are those that she was asked about."""
    given = layout.given_tiers()
    for tier in coding.coded:
        given[layout.tier_of(tier, BACKGROUND)].add(tier)
    coded = {
        tier: intervals.union(each for name in names for each in coding.coded.get(name, ()))
        for tier, names in given.items()
        if names & coding.coded.keys()
    }
    spans = [replace(span, tier=layout.tier_of(span.tier, span.label)) for span in coding.spans]
    return replace(coding, spans=spans, coded=coded)


def _overlaid(coding: CodedVideo, taught: Taught, signature: str) -> CodedVideo:
    spans, coded = [], {}
    for tier in sorted({*coding.coded, *taught.tiers_of(signature)}):
        own = (span for span in coding.spans if span.tier == tier)
        found, coded[tier] = taught.over((signature, tier), own, coding.coded.get(tier, ()))
        spans += [TierSpan(span.start, span.end, span.label, tier=tier) for span in found]
    return replace(coding, spans=spans, coded=coded)


def _on_tiers(coding: CodedVideo, names: Mapping[str, str], are_clips: bool) -> CodedVideo:
    """Where tiers are merged, nothing happens only where all of them say so."""
    spans: list[TierSpan] = []
    times: dict[str, list[list[Interval]]] = defaultdict(list)
    for tier, name in names.items():
        own = Recording.coded_in(tier, (), coding.coded.get(tier, ()))
        times[name].append((own.without_answers() if are_clips else own).coded)
        acts = (replace(span, tier=name) for span in coding.spans if span.tier == tier)
        spans += spans_within(acts, times[name][-1])
    coded = {}
    for name, (shared, *others) in times.items():
        for other in others:
            shared = intervals.within(shared, other)
        if own_time := intervals.union([*shared, *(s.times for s in spans if s.tier == name)]):
            coded[name] = own_time
    return replace(coding, spans=sorted(spans, key=lambda span: span.times), coded=coded)
