"""From a data set on disk to a folder of records."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from data_prep.clips import Request
from data_prep.masks import choose_masks
from data_prep.records.extraction import FrameExtractor
from data_prep.records.shards import keep_earlier_records, remove_other_shards, write_shards
from data_prep.selection import Reading, select
from data_prep.splits.pieces import PIECE_SAMPLING
from drm_tf import files
from drm_tf.data.description import FILE_NAME, Description
from drm_tf.data.sampling import Sampling
from drm_tf.errors import UserError
from drm_tf.usage import bare_flag
from drm_tf.wording import some

UNFINISHED = ".unfinished"


def build(
    request: Request,
    out: Path,
    sampling: Sampling,
    *,
    builtin_masks: bool = False,
    segmenter: Path | None = None,
    **selecting: Any,
) -> Description:
    """Writes records to `out`. Earlier ones there stay whole until these are.

    Args:
        builtin_masks: Use the built-in segmenter even where it isn't the default.
        segmenter: Its model file, if it shouldn't be downloaded.
        selecting: The rest of a `Reading`.
    """
    reading = Reading(request, sampling, **selecting)
    with files.own_folder(out, "records"):
        source = reading.read(out)
        if len(source.tiers) > 1:
            raise UserError(
                f"Records and the paper's model take one tier, and these labels have "
                f"{some(list(map(repr, source.tiers)))}. Choose with {bare_flag('--tier')} or "
                f"{bare_flag('--label')}, or make them one with {bare_flag('--merge-tiers')}. The "
                "modern model learns them all, straight from the videos."
            )
        sampling = PIECE_SAMPLING if source.recordings else sampling
        masks = choose_masks(request, builtin_masks, segmenter)
        extractor = FrameExtractor(out / UNFINISHED, sampling, masks)
        chosen = select(reading, source, extractor.run)
        described = chosen.describe()
        shards, places = write_shards(chosen.clips, described.classes, extractor, out)
        entries = tuple(
            replace(clip, shard=shard, offset=offset, size=size)
            for clip, (shard, offset, size) in zip(described.clips, places, strict=True)
        )
        description = replace(
            described, clips=entries, shards=shards, mask_source=masks.description
        )
        keep_earlier_records(out, description)
        files.write_json(out / FILE_NAME, description)
        remove_other_shards(out, shards)
        shutil.rmtree(out / UNFINISHED)
    return description
