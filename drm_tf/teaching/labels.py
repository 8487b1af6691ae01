"""All of a study's labels: those of its annotation files, with hers laid over them."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from natsort import natsorted

from data_prep.clips import Request
from data_prep.sources.annotations import read_annotations
from data_prep.sources.answers import journal
from data_prep.sources.answers.codings import describe_lost
from data_prep.sources.answers.journal import Answered, Line, Marked, Named
from data_prep.sources.answers.labels import Taught
from data_prep.sources.recordings import BACKGROUND
from data_prep.sources.spelling import bare_label, tidy
from drm_tf import files
from drm_tf.data.recordings import UNNAMED_TIER, Recording, Tier
from drm_tf.errors import UserError
from drm_tf.teaching.survey import Moment
from drm_tf.teaching.videos import StudyVideo
from drm_tf.wording import some

MAX_NAME, MAX_CLASSES = 100, 100
# The page's word for the background.
NOTHING = "nothing"


@dataclass(frozen=True, eq=False)
class Labels:
    """A study's labels at one time.

    Attributes:
        annotated: What annotation files say, by tier and then by video.
        unusable: What is wrong with any of those files.
    """

    folder: Path
    videos: Sequence[StudyVideo]
    annotated: Mapping[str, Mapping[Path, Recording]]
    unusable: Sequence[str]
    lines: Sequence[Line]
    _truths: dict[tuple[StudyVideo, str], Recording] = field(default_factory=dict, init=False)

    @cached_property
    def taught(self) -> Taught:
        return Taught.of(self.lines, self.annotated)

    @cached_property
    def tiers(self) -> list[Tier]:
        """Those that have a class. The background comes first in each."""
        classes: dict[str, dict[str, None]] = defaultdict(dict)
        for tier, recordings in self.annotated.items():
            names = natsorted({span.label for own in recordings.values() for span in own.spans})
            classes[tier] |= dict.fromkeys(self.taught.name_for(tier, name) for name in names)
        for tier, names in self.taught.classes.items():
            classes[tier] |= dict.fromkeys(names)
        listed = {tier: tuple({BACKGROUND: None} | own) for tier, own in classes.items()}
        return [Tier(tier, own, tier) for tier, own in listed.items() if len(own) > 1]

    @property
    def problems(self) -> list[str]:
        """Labels that don't count, and why."""
        found = {video.signature for video in self.videos}
        return [*self.unusable, *map(str, describe_lost(self.taught.videos, found, self.folder))]

    def truth(self, video: StudyVideo, tier: str) -> Recording:
        if (video, tier) not in self._truths:
            own = self.annotated.get(tier, {}).get(video.path)
            given = (own.spans, own.coded) if own else ()
            spans, coded = self.taught.over((video.signature, tier), *given)
            self._truths[video, tier] = Recording.coded_in(video.name, spans, coded)
        return self._truths[video, tier]

    def answers(self, video: StudyVideo, tier: str) -> list[Answered]:
        return list(self.taught.answers.get((video.signature, tier), {}).values())

    def has_any(self, video: StudyVideo) -> bool:
        return any(self.truth(video, tier.name).coded for tier in self.tiers)

    def known_moments(self, videos: Iterable[StudyVideo]) -> list[Moment]:
        """One for each answer, each span, and each other coded stretch."""
        return [
            (video, (start + end) / 2)
            for video in videos
            for truth in (self.truth(video, tier.name) for tier in self.tiers)
            for start, end in sorted({*truth.coded, *(span.times for span in truth.spans)})
        ]

    def up_to(self, answers: int, tier: str) -> "Labels":
        """As they would be without what she said after so many answers on this tier."""
        counted = {each.id for each in self.taught.all_answers if each.tier == tier}
        kept = []
        for line in self.lines:
            kept += [line] if answers > 0 or not isinstance(line, Answered | Marked) else []
            answers -= line.id in counted
        return replace(self, lines=kept)

    def tier(self, name: str) -> Tier:
        """Where there is only one, it needs no name."""
        found = [each for each in self.tiers if bare_label(each.name) == bare_label(name)]
        if len(found := found if name else self.tiers) == 1:
            return found[0]
        if not self.tiers:
            raise UserError("The study has no classes yet. Name some first.")
        raise UserError(f"Name one of the tiers: {some([repr(t.name) for t in self.tiers])}.")

    def class_of(self, tier: str, label: str) -> str:
        """A class in its own spelling."""
        classes, wanted = self.tier(tier).classes, bare_label(self.checked_name(label))
        if found := [name for name in classes if bare_label(name) == wanted]:
            return found[0]
        raise UserError(f"There is no class {label!r}. They are {some(list(map(repr, classes)))}.")

    def naming(self, names: Iterable[str], tier: str, anew: bool) -> list[Named]:
        """The lines that add those of these classes that the tier lacks."""
        if not (names := [self.checked_name(name) for name in names if name.strip()]):
            return []
        tier = self._tier_for_new_classes(tier)
        own = next((each.classes for each in self.tiers if each.name == tier), (BACKGROUND,))
        known, new = set(map(bare_label, own)), []
        for name in names:
            if bare_label(name if anew else self.taught.name_for(tier, name)) not in known:
                new.append(Named(tier, name))
                known.add(bare_label(name))
        if new and len(known) > MAX_CLASSES:
            raise UserError(f"A tier can have up to {MAX_CLASSES} classes. Merge some first.")
        return new

    def checked_name(self, name: str) -> str:
        name = tidy(" ".join(name.encode(errors="replace").decode().split()))
        if not bare_label(name) or len(name) > MAX_NAME:
            raise UserError(f"A name needs from 1 to {MAX_NAME} characters.")
        return BACKGROUND if bare_label(name) in (BACKGROUND, NOTHING) else name

    def _tier_for_new_classes(self, name: str) -> str:
        known = [*(each.name for each in self.tiers), *self.annotated]
        if not name.strip():
            return known[0] if known else UNNAMED_TIER
        name = self.checked_name(name)
        return next((each for each in known if bare_label(each) == bare_label(name)), name)


class StudyLabels:
    """Reads the annotation files once, and her answers whenever their file has changed."""

    def __init__(self, request: Request, videos: Sequence[StudyVideo]) -> None:
        whole = replace(request, with_answers=False, background=request.background or None)
        source = read_annotations(whole)
        annotated = {
            tier: {each.path: each.tiers.get(tier, each.recording) for each in source.recordings}
            for tier in (source.tiers if source else ())
            if source
        }
        problems = list(map(str, source.problems)) if source else []
        self._labels = Labels(request.root, videos, annotated, problems, [])
        self._stamp, self._lock = "", threading.Lock()
        self.now()

    def now(self) -> Labels:
        with self._lock:
            folder = self._labels.folder
            if (stamp := files.stamp(folder / journal.FILE_NAME)) != self._stamp:
                # Starting a second file where the folder used to be would divide her work.
                if self._labels.lines and not (folder / journal.FILE_NAME).exists():
                    raise FileNotFoundError(
                        f"{folder}, or the answers in it, has been moved or deleted. Put it back, "
                        "or start again with its new place."
                    )
                self._labels = replace(self._labels, lines=journal.read_lines(folder))
                self._stamp = stamp
            return self._labels

    def add(self, lines: Sequence[Line]) -> None:
        if lines:
            journal.add_lines(self._labels.folder, lines)
