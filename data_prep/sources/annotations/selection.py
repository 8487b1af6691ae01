"""Choosing among tiers, videos, codings and labels. What is unclear is asked about."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from data_prep.sources.annotations.codings import BadAnnotations, Coding, Medium
from data_prep.sources.annotations.video_links import VideoFinder, link_path
from data_prep.sources.choices import choose, listing, matching
from drm_tf.data.intervals import Interval, seconds_of
from drm_tf.data.recordings import TierSpan
from drm_tf.errors import UserError
from drm_tf.usage import bare_flag
from drm_tf.wording import some

EXAMPLES = 3


@dataclass(frozen=True)
class CodedVideo:
    """A coding's chosen spans, in seconds of its video.

    Attributes:
        file: The annotation file.
        coding: What `--coding` calls it: its file, and then its own name if it has one.
        link: The video as the file names it.
        video: Where the video is, or else where it should be.
        unpaired: The labels whose starts and stops don't pair up, and so have no spans.
        coded: For each tier, the time in which what has no span is background.
        home: The file whose folders say whose video it is.
    """

    file: Path
    coding: str
    session: str
    link: str
    video: Path
    spans: Sequence[TierSpan]
    unpaired: frozenset[str]
    coded: Mapping[str, Sequence[Interval]]
    home: Path

    @property
    def coded_seconds(self) -> float:
        return sum(map(seconds_of, self.coded.values()))


class Link(NamedTuple):
    """A video that a coding may be of, and where that is, if it is there."""

    coding: Coding
    medium: Medium
    video: Path | None


def choose_tiers(
    codings: Sequence[Coding],
    labels: Mapping[str, Counter[str]],
    patterns: Sequence[str],
    root: Path,
) -> set[str]:
    """`labels` counts the values in each tier that could be classes."""
    remarks = {
        tier: f"({counts.total()} span(s)"
        + "".join(f", {label[:30]!r}" for label, _ in counts.most_common(EXAMPLES))
        + (", ...)" if len(counts) > EXAMPLES else ")")
        for tier, counts in labels.items()
    }
    if patterns:
        return choose("--tier", patterns, remarks)
    rivals = {t for c in codings if not c.tiers_add_up for t in c.tiers if c.tiers[t] and labels[t]}
    if len(rivals) > 1:
        used = {tier: remark for tier, remark in remarks.items() if labels[tier]}
        raise UserError(
            f"{root} has {len(used)} tiers with annotations. Choose those that hold your classes, "
            f"one flag for each, or all with {bare_flag('--tier', '*')}:{listing('--tier', used)}"
        )
    in_doubt = {tier for coding in codings for tier, _ in coding.unpaired}
    return {tier for tier in labels if labels[tier]} | in_doubt or set(labels)


def choose_media(
    files: Mapping[Path, Sequence[Coding]], patterns: Sequence[str]
) -> list[Sequence[Medium] | None]:
    """The videos that each coding may be of, given `--video`, or None if that rules it out."""
    codings = [(file, coding) for file, its_own in files.items() for coding in its_own]
    if not patterns:
        return [coding.media for _, coding in codings]
    linked = list(dict.fromkeys(medium for _, coding in codings for medium in coding.media))
    names = dict.fromkeys((medium.name for medium in linked), "")
    is_one_video = len({tuple(coding.media) for _, coding in codings}) == 1 and len(names) <= 1
    named: dict[Medium, Medium] = {}
    for wanted in patterns:
        # A file that exists is taken as it is, and a name or a pattern only picks a link.
        given = (str(Path(wanted).absolute()),) if os.path.isfile(wanted) else ()  # noqa: PTH113
        if meant := _named_media(wanted, linked):
            named |= {medium: Medium(given or medium.links, medium.origin) for medium in meant}
        elif is_one_video and len(patterns) == 1:
            origin = linked[0].origin if linked else 0.0
            return [[Medium(given or (wanted,), origin)] for _ in codings]
        else:
            choices = listing("--video", names)
            raise UserError(f"{bare_flag('--video')} names {wanted!r}. The choices are:{choices}")

    cameras, picked = defaultdict(set), set()
    for file, coding in codings:
        cameras[file, coding.session].add(coding.camera)
        if named.keys() & set(coding.media):
            picked.add((file, coding.session, coding.camera))
    chosen: list[Sequence[Medium] | None] = []
    for file, coding in codings:
        media = [named[medium] for medium in coding.media if medium in named]
        # Among several cameras, one of a camera's videos stands for all that it plays.
        is_picked = (file, coding.session, coding.camera) in picked
        has_rivals = len(cameras[file, coding.session]) > 1
        chosen.append(media or (coding.media if is_picked and has_rivals else None))
    return chosen


def _named_media(wanted: str, media: Sequence[Medium]) -> set[Medium]:
    """Those with that name. If only some are in the folder that goes with it, then those."""
    path = link_path(wanted)
    [names] = matching([path.name], {medium.name for medium in media}).values()
    named = {medium for medium in media if medium.name in names}
    [folders] = matching([path.parent.name], {_folder(medium) for medium in named}).values()
    return {m for m in named if path.parent.name and _folder(m) in folders} or named


def locate(coding: Coding, media: Sequence[Medium], file: Path, finder: VideoFinder) -> list[Link]:
    if media:
        return [Link(coding, medium, finder.find(medium.links, file.parent)) for medium in media]
    if namesake := finder.find([file.stem], file.parent):
        return [Link(coding, Medium((namesake.name,)), namesake)]
    raise BadAnnotations(
        f"It links no video. Name one with {bare_flag('--video', 'FILE')}, or give the video its "
        "name."
    )


def settle_cameras(links: Sequence[Link]) -> tuple[list[Link], str]:
    """The links of the one camera that a coding or an observation can be of, or else a question."""
    by_camera: dict[Hashable, list[Link]] = defaultdict(list)
    for link in links:
        by_camera[link.coding.camera or link.medium].append(link)
    cameras = list(by_camera.values())
    cameras = [own for own in cameras if any(link.video for link in own)] or cameras
    if len(cameras) == 1:
        return cameras[0], ""
    media = [own[0].medium for own in cameras]
    names = [medium.name for medium in media]
    if len(set(names)) < len(names):
        names = [f"{_folder(medium)}/{medium.name}" for medium in media]
    return [], (
        "It links several videos. Choose the wearer's camera, or use a pattern such as "
        f"{bare_flag('--video', '*_head.mp4')} for "
        f"many:{listing('--video', dict.fromkeys(names, ''))}"
    )


def _folder(medium: Medium) -> str:
    return link_path(medium.links[-1]).parent.name


def settle_rivals(
    coded: Sequence[CodedVideo], patterns: Sequence[str]
) -> tuple[list[CodedVideo], list[str]]:
    """Where a video has several codings, keeps those that are named.

    Returns:
        What is kept, and a question for each video that is still in doubt.
    """
    names = dict.fromkeys((each.coding for each in coded), "")
    named = choose("--coding", [_in_full(pattern, names) for pattern in patterns], names)
    by_video = defaultdict(list)
    for each in coded:
        by_video[each.video].append(each)
    kept, questions = [], []
    for video, rivals in by_video.items():
        # A project and its own export have the same spans, but only the project has its interval.
        last_if_named = sorted(rivals, key=lambda e: (e.coding in named, -e.coded_seconds))
        alike = {
            (tuple((span.times, span.label) for span in each.spans), each.unpaired): each
            for each in last_if_named
        }
        rivals = [each for each in alike.values() if each.spans or each.unpaired] or rivals[:1]
        chosen = [each for each in rivals if each.coding in named]
        kept += chosen or rivals
        links = {(each.file, each.coding, each.link) for each in chosen or rivals}
        if len(links) > len({link[:2] for link in links}):
            raise UserError(
                f"{rivals[0].file} links {some(sorted({link for *_, link in links}))}, and each "
                f"could be {video}. Give the videos the names or the folders that it has for them."
            )
        if not chosen and len({each.coding for each in rivals}) > 1:
            remarks = {each.coding: f"({len(each.spans)} span(s))" for each in rivals}
            questions.append(
                f"{video.name}: It is coded {len(remarks)} times. Choose one, or several to merge:"
                f"{listing('--coding', remarks)}"
            )
    return kept, questions


def codings_named(patterns: Sequence[str], codings: Collection[str]) -> set[str]:
    in_full = (_in_full(pattern, codings) for pattern in patterns)
    return {name for names in matching(in_full, codings).values() for name in names}


def _in_full(pattern: str, codings: Collection[str]) -> str:
    """A coding can also be named by its file alone, or without it."""
    forms = (pattern, f"*: {pattern}", f"{pattern}: *")
    return next((form for form, names in matching(forms, codings).items() if names), pattern)
