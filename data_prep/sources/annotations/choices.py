"""Choosing among tiers, videos, codings and labels. What is unclear is asked about."""

import fnmatch
import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from data_prep.sources.annotations.codings import BadAnnotations, Coding, Medium
from data_prep.sources.annotations.videos import VideoFinder, link_path
from data_prep.sources.spelling import bare_label
from drm_tf.data.recordings import LabelledSpan
from drm_tf.errors import UserError
from drm_tf.wording import some

MAX_CHOICES = 60
EXAMPLES = 3


@dataclass(frozen=True)
class CodedVideo:
    """A coding's chosen spans, in seconds of its video.

    Attributes:
        file: The annotation file.
        coding: What `--coding` calls it: its file, and then its own name if it has one.
        link: The video as the file names it.
        video: Where the video is, or else where it should be.
    """

    file: Path
    coding: str
    session: str
    link: str
    video: Path
    spans: Sequence[LabelledSpan]


def matching(patterns: Iterable[str], names: Collection[str]) -> dict[str, list[str]]:
    """The names that each pattern means: itself in any spelling, or else as a wildcard."""
    return {
        pattern: [name for name in names if bare_label(name) == bare_label(pattern)]
        or [name for name in names if fnmatch.fnmatchcase(name.casefold(), pattern.casefold())]
        for pattern in patterns
    }


def choose(flag: str, patterns: Sequence[str], choices: Mapping[str, str]) -> set[str]:
    """The names that a flag's values mean. `choices` has a remark, or nothing, for each name."""
    found = matching(patterns, choices)
    if unknown := [pattern for pattern, names in found.items() if not names]:
        raise UserError(f"{flag} names {unknown[0]!r}. The choices are:{listing(flag, choices)}")
    return {name for names in found.values() for name in names}


def listing(flag: str, choices: Mapping[str, str]) -> str:
    lines = [f"{flag} {shlex.quote(name)}  {remark}".rstrip() for name, remark in choices.items()]
    rest = [f"and {len(lines) - MAX_CHOICES} more"] if len(lines) > MAX_CHOICES else []
    return "".join(f"\n  {line}" for line in lines[:MAX_CHOICES] + rest) or " none"


def choose_tiers(codings: Sequence[Coding], patterns: Sequence[str], root: Path) -> set[str]:
    labels: dict[str, Counter[str]] = defaultdict(Counter)
    for coding in codings:
        for tier, spans in coding.tiers.items():
            labels[tier].update(span.label for span in spans)
    remarks = {
        tier: f"({counts.total()} span(s)"
        + "".join(f", {label[:30]!r}" for label, _ in counts.most_common(EXAMPLES))
        + (", ...)" if len(counts) > EXAMPLES else ")")
        for tier, counts in labels.items()
    }
    if patterns:
        return choose("--tier", patterns, remarks)
    rivals = {t for c in codings if not c.tiers_add_up for t, spans in c.tiers.items() if spans}
    if len(rivals) > 1:
        used = {tier: remark for tier, remark in remarks.items() if labels[tier]}
        raise UserError(
            f"{root} has {len(used)} tiers with annotations. Choose those that hold your classes, "
            f"one flag for each, or all with --tier '*':{listing('--tier', used)}"
        )
    return {tier for tier in labels if labels[tier]} or set(labels)


def choose_media(codings: Sequence[Coding], wanted: str | None) -> list[Sequence[Medium] | None]:
    """The videos that each coding may be of, given `--video`, or None if that rules it out."""
    if wanted is None:
        return [coding.media for coding in codings]
    names = dict.fromkeys((medium.name for coding in codings for medium in coding.media), "")
    [named] = matching([link_path(wanted).name], names).values()
    is_one_video = len({tuple(coding.media) for coding in codings}) == 1 and len(names) <= 1
    if not named and not is_one_video:
        raise UserError(f"--video names {wanted!r}. The choices are:{listing('--video', names)}")
    # A file that exists is taken as it is, and a name or a pattern only picks a link.
    given = (str(Path(wanted).absolute()),) if os.path.isfile(wanted) else ()  # noqa: PTH113
    if not named:
        origins = (coding.media[0].origin if coding.media else 0.0 for coding in codings)
        return [[Medium(given or (wanted,), origin)] for origin in origins]
    chosen = ([m for m in coding.media if m.name in named] for coding in codings)
    return [[Medium(given or m.links, m.origin) for m in media] or None for media in chosen]


def locate(media: Sequence[Medium], file: Path, finder: VideoFinder) -> tuple[Medium, Path | None]:
    """The one video that a coding is of, and where it is, if it is there."""
    if not media:
        if namesake := finder.find([file.stem], file.parent):
            return Medium((namesake.name,)), namesake
        raise BadAnnotations(
            "It links no video. Name one with --video FILE, or give the video its name."
        )
    found = {medium: finder.find(medium.links, file.parent) for medium in media}
    found = {medium: path for medium, path in found.items() if path} or found
    if len(found) > 1:
        choices = dict.fromkeys((medium.name for medium in found), "")
        raise UserError(
            f"{file} links several videos. Choose the wearer's, or use a pattern such as "
            f"--video '*_head.mp4' for many files:{listing('--video', choices)}"
        )
    return next(iter(found.items()))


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
        # A project and its own export say the same.
        alike = {
            tuple(each.spans): each for each in sorted(rivals, key=lambda e: e.coding in named)
        }
        rivals = [each for each in alike.values() if each.spans] or rivals[:1]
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
                f"{video.name} is coded {len(remarks)} times. Choose one, or several to merge:"
                f"{listing('--coding', remarks)}"
            )
    return kept, questions


def _in_full(pattern: str, codings: Collection[str]) -> str:
    """A coding can also be named by its file alone, or without it."""
    forms = (pattern, f"*: {pattern}", f"{pattern}: *")
    return next((form for form, names in matching(forms, codings).items() if names), pattern)
