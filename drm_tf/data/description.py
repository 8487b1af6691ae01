"""`records.json`: what a folder of records holds. Reading it needs no TensorFlow."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from drm_tf import files
from drm_tf.data.recordings import Recording, Tier
from drm_tf.data.sampling import Sampling
from drm_tf.errors import UserError
from drm_tf.usage import command

FORMAT_VERSION = 3
FILE_NAME = "records.json"
FINAL = "final"
EARLIER = "earlier"
NO_MASKS = "none"


@dataclass(frozen=True)
class Shard:
    name: str
    size: int
    count: int
    sha256: str


@dataclass(frozen=True)
class ClipEntry:
    """One clip, or one piece of a whole recording, and where its record lies.

    Attributes:
        label: An index into the classes.
        group: Clips of one group (a subject, or a recording) stay on one side of a split.
        recording: The name of the file, or folder of frames, that it was taken from.
        start: The second in that recording at which its first frame comes.
        frames: Its length as decoded.
        digest: A hash of its pictures, which is the same under any name or sampling.
        empty_masks: The share of its stored frames with nobody in the mask.
        shard: An index into the shards.
        offset: Where the serialised example starts in that shard.
        size: The length of the serialised example.
    """

    id: str
    label: int
    group: str
    recording: str
    start: float
    frames: int
    seconds: float
    digest: str
    empty_masks: float
    shard: int = 0
    offset: int = 0
    size: int = 0


@dataclass(frozen=True)
class Fold:
    """Clip ids on each side of one split."""

    train: tuple[str, ...]
    validation: tuple[str, ...]
    test: tuple[str, ...]


@dataclass(frozen=True)
class Description:
    """A data set's classes, clips and folds, and how its records were made.

    A field with a default can be added, here or to a clip, without a new format.

    Attributes:
        format_version: The format on disk. An earlier one is migrated as it is read.
        dataset: The reader's name, such as `pev` or `custom`.
        final: The split of the final model: all clips but a validation share, and no test.
        mask_source: Where the reference masks came from, in words for a report.
        subjects_known: Whether the folds are known to keep each person on one side.
        background: The class that means "no interaction", if there is one.
        relation_classes: Classes that differ from another only in how the two people relate.
        skipped: What the user asked to leave out, with the reason for each.
        notes: Caveats to show beside every score.
        recordings: The labels of whole recordings, whose pieces the clips then are. Frame n of a
            piece shows its `start + n * step`, and the next piece starts `PIECE_STEPS` later.
        step: The seconds between a piece's frames, or None for clips.
        contents: For video that is read where it lies, and so has no shards: a hash of its
            footage and its labels.
        tiers: Those of whole recordings. Records have one, and earlier records don't name it.
        tier_recordings: Where there are several, each one's labels. `recordings` then has them
            merged, which serves only to draw the folds.
    """

    format_version: int
    dataset: str
    classes: tuple[str, ...]
    clips: tuple[ClipEntry, ...]
    folds: tuple[Fold, ...]
    final: Fold
    shards: tuple[Shard, ...]
    sampling: Sampling
    mask_source: str
    subjects_known: bool
    second_view: bool = False
    true_motion: bool = False
    background: str | None = None
    relation_classes: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    recordings: tuple[Recording, ...] = ()
    step: float | None = None
    contents: str = ""
    tiers: tuple[Tier, ...] = ()
    tier_recordings: tuple[tuple[Recording, ...], ...] = ()

    def by_tier(self) -> list["Description"]:
        """Each tier as a data set of its own, with the same pieces and folds."""
        return [
            replace(self, classes=tier.classes, recordings=own, tiers=(tier,), tier_recordings=())
            for tier, own in zip(self.tiers, self.tier_recordings, strict=False)
        ] or [self]

    @property
    def fingerprint(self) -> str:
        """Changes with the stored pictures, masks, labels or folds."""
        shards = [shard.sha256 for shard in self.shards] or self.contents
        recordings = [recording.fingerprinted for recording in self.recordings]
        timing = (recordings, self.step, self.background) if recordings else ()
        return files.fingerprint(shards, self.classes, self.folds, self.final, *timing)

    def fold(self, name: str) -> Fold:
        """The fold with this number, counted from 1, or the `final` split."""
        folds = {str(number): fold for number, fold in enumerate(self.folds, 1)}
        folds[FINAL] = self.final
        if name not in folds:
            raise UserError(f"There is no fold {name}. These data have {', '.join(folds)}.")
        return folds[name]

    def fold_names(self, asked: list[str]) -> list[str]:
        """Those asked for, which must exist, or else all that have test clips."""
        for name in asked:
            self.fold(name)
        return asked or [str(number + 1) for number in range(len(self.folds))]


def read_description(folder: Path) -> Description:
    if not (folder / FILE_NAME).is_file():
        raise UserError(
            f"There are no records in {folder}. Write them with {command('tfrecords')}."
        )
    return files.read_versioned_json(folder / FILE_NAME, Description, FORMAT_VERSION, _migrate)


def _migrate(stored: dict[str, Any]) -> None:
    """Format 1 has a cut's recording and start only in its id."""
    for clip in stored["clips"] if stored["format_version"] == 1 else ():
        cut = re.fullmatch(r"(.+)@([\d.]+(?:e-\d+)?)-[\d.]+", clip["id"])
        clip["recording"], clip["start"] = (cut[1], float(cut[2])) if cut else (clip["id"], 0.0)


def earlier_folder(folder: Path, fingerprint: str) -> Path:
    """Where a rebuild keeps the records with this fingerprint, if a run may need them."""
    return folder / EARLIER / fingerprint


def mark_used(folder: Path, fingerprint: str) -> None:
    """Tells a later rebuild that a run needs these records. A read-only folder is left as it is."""
    with suppress(OSError):
        used_mark(folder, fingerprint).touch()


def used_mark(folder: Path, fingerprint: str) -> Path:
    return folder / f".used-{fingerprint}"


def check_shards(folder: Path, description: Description) -> None:
    """Names every damaged shard. A TFRecord cut at a record's edge would read without error."""
    damaged = [
        str(path)
        for shard in description.shards
        if not (path := folder / shard.name).is_file()
        or path.stat().st_size != shard.size
        or files.sha256(path) != shard.sha256
    ]
    if damaged:
        raise UserError(
            f"Missing or damaged shards: {', '.join(damaged)}. Restore them, or rerun "
            f"{command('tfrecords')}."
        )
