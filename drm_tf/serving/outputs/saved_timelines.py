"""Reading timelines back from their JSON files, without their model or their videos."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
from natsort import natsorted

from drm_tf import files
from drm_tf.data.accounts import Account
from drm_tf.data.intervals import Interval
from drm_tf.data.receipts import is_edited
from drm_tf.data.recordings import LabelledSpan, Recording, Tier
from drm_tf.data.video.folders import visible
from drm_tf.errors import UserError
from drm_tf.progress import say, warn
from drm_tf.wording import counted, some

FOLDER_KIND = "timeline"
# Every release's timeline has these near its start, and no annotation tool's file does.
_MARKS, _HEAD_BYTES = (b'"video":', b'"window":', b'"threshold":', b'"warning":'), 10_000


@dataclass(frozen=True)
class Scope:
    """What a timeline's spans are of, as its JSON has it.

    Attributes:
        link: The way from the file to the video, unless that would spell out a whole path.
        tiers: Their classes leave out the background.
        observed: The time that isn't damaged or unfamiliar.
        trained_on: The time that the model was trained on, or None if that wasn't looked for.
        inputs: A hash of all that the timeline was made from.
    """

    link: str | None
    tiers: tuple[Tier, ...]
    background: str | None
    observed: tuple[Interval, ...]
    trained_on: tuple[Interval, ...] | None
    inputs: str


@dataclass(frozen=True)
class SavedTimeline:
    """A timeline's JSON. Its spans stay on the disk until they are asked for."""

    file: Path
    video: Path
    model_id: str
    scope: Scope

    @staticmethod
    def read(file: Path) -> "SavedTimeline":
        header = files.read_json(file, _Header)
        if not header.scope:
            raise UserError(
                f"{file} is from an earlier release, and doesn't say what time it covers. Make "
                "that timeline again."
            )
        link = header.scope.link
        video = os.path.normpath(file.parent.resolve() / link) if link else header.video
        return SavedTimeline(file, Path(video).resolve(), header.model_id, header.scope)

    @property
    def eaf(self) -> Path:
        return self.file.with_suffix(".eaf")

    @property
    def has_edited_table(self) -> bool:
        """Whether its `.csv` is known to be other than we wrote it. Such edits are never read."""
        table = self.file.with_suffix(".csv")
        return table.exists() and not is_edited(self.file) and is_edited(table)

    def account(self) -> Account:
        spans, tiers = files.read_json(self.file, _Spans).spans, {}
        for tier in self.scope.tiers:
            own = (span for span in spans if span.tier in (None, tier.name))
            plain = (LabelledSpan(s.start, s.end, s.label, s.confidence) for s in own)
            tiers[tier.name] = Recording.coded_in(self.video.stem, plain, self.scope.observed)
        classes = {tier.name: tier.classes for tier in self.scope.tiers}
        return Account(self.video, tiers, self.model_id, classes=classes)


class _Header(msgspec.Struct):
    video: str
    model_id: str = ""
    scope: Scope | None = None


class _Span(msgspec.Struct):
    start: float
    end: float
    label: str
    confidence: float
    tier: str | None = None


class _Spans(msgspec.Struct):
    spans: list[_Span]


def is_timelines_folder(path: Path) -> bool:
    return (path / f"{files.MARKER}-{FOLDER_KIND}").exists()


def timeline_files_at(path: Path) -> list[Path]:
    """The JSON files in a folder of timelines, or that of the timeline which a file is part of."""
    if path.is_dir():
        return natsorted(filter(_is_timeline, visible(path)))
    return [file for file in [path.with_suffix(".json")] if path.is_file() and _is_timeline(file)]


def find_timelines(path: Path) -> list[SavedTimeline]:
    """Those at a path, the latest first. One that can't be read is left out, with a warning."""
    found = []
    for file in timeline_files_at(path):
        try:
            found.append(SavedTimeline.read(file))
        except UserError as error:
            warn(f"A timeline is left out: {error}")
    return sorted(found, key=lambda each: -each.file.stat().st_mtime_ns)


def one_for_each_video(
    timelines: Iterable[SavedTimeline], model_id: str = ""
) -> list[SavedTimeline]:
    """Where several models have labelled a video: this model's timeline, or else the first."""
    kept: dict[Path, SavedTimeline] = {}
    others = [
        each.file.stem
        for each in sorted(timelines, key=lambda each: each.model_id != model_id)
        if kept.setdefault(each.video, each).file != each.file
    ]
    if others:
        say(
            f"Left out {counted(len(others), 'timeline')} whose video has a later one, or one by "
            f"this model: {some(others)}"
        )
    return list(kept.values())


def tiers_of(timelines: Iterable[SavedTimeline]) -> tuple[list[Tier], str | None]:
    """Their models' tiers, and the background class."""
    scopes = [each.scope for each in timelines]
    tiers = {tier.name: tier for scope in reversed(scopes) for tier in scope.tiers}
    return list(tiers.values()), scopes[0].background if scopes else None


def _is_timeline(path: Path) -> bool:
    if path.suffix == ".json":
        with suppress(OSError), path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
            return all(mark in head for mark in _MARKS)
    return False
