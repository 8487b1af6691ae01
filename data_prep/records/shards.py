"""Writing shards under names that follow their content, so a rebuild never harms the old ones."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from data_prep.clips import Clip
from data_prep.records.extraction import FrameExtractor
from drm_tf import files
from drm_tf.data.description import (
    FILE_NAME,
    Description,
    Shard,
    earlier_folder,
    mark_used,
    read_description,
    used_mark,
)
from drm_tf.data.tfrecord import ClipRecord, serialize, write_shard
from drm_tf.errors import UserError
from drm_tf.progress import say

CLIPS_PER_SHARD = 32
SHARD_NAME = re.compile(r"clips-\d{5}-[0-9a-f]{12}\.tfrecord")


def write_shards(
    clips: Sequence[Clip], classes: Sequence[str], extractor: FrameExtractor, out: Path
) -> tuple[tuple[Shard, ...], list[tuple[int, int, int]]]:
    """Returns the shards, and each clip's shard number, offset and size."""
    shards, places = [], []
    for number, start in enumerate(range(0, len(clips), CLIPS_PER_SHARD)):
        batch = clips[start : start + CLIPS_PER_SHARD]
        # The name isn't known until the shard is written. The next job clears this one away.
        unnamed = out / f"{files.PARTIAL}-shard"
        with files.publish(unnamed) as scratch:
            examples = (serialize(_record(clip, classes, extractor)) for clip in batch)
            places += [(number, *place) for place in write_shard(scratch, examples)]
        digest = files.sha256(unnamed)
        path = unnamed.replace(out / f"clips-{number:05d}-{digest[:12]}.tfrecord")
        shards.append(Shard(path.name, path.stat().st_size, len(batch), digest))
    return tuple(shards), places


def keep_earlier_records(out: Path, new: Description) -> None:
    """Sets aside the records that `new` is about to replace, if a run may need them."""
    try:
        old = read_description(out)
    except UserError:
        return  # There are none, or none that a run could open.
    if old.format_version == 1:  # Its runs left no mark.
        mark_used(out, old.fingerprint)
    target = earlier_folder(out, old.fingerprint)
    names = [FILE_NAME, *(shard.name for shard in old.shards)]
    is_needed = old.fingerprint != new.fingerprint and used_mark(out, old.fingerprint).exists()
    if not is_needed or not all((out / name).is_file() for name in names):
        return
    if not target.exists():
        with files.publish(target) as scratch:
            scratch.mkdir()
            for name in names:
                try:
                    (scratch / name).hardlink_to(out / name)
                except OSError:  # A memory card or a network share may have no links.
                    shutil.copyfile(out / name, scratch / name)
    say(
        f"Kept the earlier records ({sum(shard.size for shard in old.shards) / 1e6:,.1f} MB) in "
        f"{target}, for the runs that were made from them. Delete that folder once you no longer "
        "resume or add to those runs."
    )


def remove_other_shards(out: Path, current: Sequence[Shard]) -> None:
    names = {shard.name for shard in current}
    for path in out.iterdir():
        if SHARD_NAME.fullmatch(path.name) and path.name not in names:
            path.unlink()


def _record(clip: Clip, classes: Sequence[str], extractor: FrameExtractor) -> ClipRecord:
    extract = extractor.load(clip.view)
    second_images = []
    if clip.second_view:
        # The two cameras may differ in rate, so frames are paired by their place in a sampling.
        second = extractor.load(clip.second_view)
        _, places = np.unique(extract.samplings, return_index=True)
        second_images = [second.images[index] for index in np.ravel(second.samplings)[places]]
    camera_poses = None
    if clip.view.truth:
        with np.load(clip.view.truth) as truth:
            camera_poses = truth["camera_poses"][extract.numbers]
    return ClipRecord(
        id=clip.id,
        label=classes.index(clip.label),
        label_name=clip.label,
        images=extract.images,
        masks=extract.masks,
        samplings=np.array(extract.samplings),
        second_images=second_images,
        camera_poses=camera_poses,
    )
