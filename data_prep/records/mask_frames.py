"""Exporting the frames that need masks, for a human parser that runs elsewhere."""

from pathlib import Path

import numpy as np

from data_prep.clips import Footage, Problem, Request, refuse
from data_prep.masks.imported import EXPORTED_STEM, exported_stem
from data_prep.selection import failed_clips, failed_recordings
from data_prep.sources import read_source
from data_prep.splits.pieces import PIECE_SAMPLING, cut_pieces
from data_prep.workers import for_each_sample
from drm_tf import files
from drm_tf.data.sampling import Sampling
from drm_tf.data.storage import encode_frame
from drm_tf.data.video import Sample

IMAGES, LIST = "images", "list.txt"


def export_frames(
    request: Request, out: Path, sampling: Sampling, *, skip_bad: bool = False
) -> tuple[int, list[Problem]]:
    """Writes full-size JPEGs and a list of them. Returns their count, and what was skipped."""
    names: set[str] = set()

    def save(view: Footage, sample: Sample) -> None:
        for picture in sample.pictures:
            name = f"{exported_stem(view, picture)}.jpg"
            files.write_bytes(out / IMAGES / name, picture.image.tobytes())
            names.add(name)

    with files.own_folder(out, "frames"):
        source = read_source(request, out)
        clips, failed = source.clips, failed_clips
        if source.recordings:
            clips, sampling, failed = cut_pieces(source), PIECE_SAMPLING, failed_recordings
        failures = for_each_sample([clip.view for clip in clips], sampling, _to_jpeg, save)
        problems = [*source.problems, *failed(clips, failures).values()]
        if not skip_bad or not names:
            refuse(problems, request.verbose)
        listing = "".join(f"/{IMAGES}/{name}\n" for name in sorted(names))
        files.write_bytes(out / LIST, listing.encode())
        for path in (out / IMAGES).glob("*.jpg"):
            if EXPORTED_STEM.fullmatch(path.stem) and path.name not in names:
                path.unlink()
    return len(names), problems


def _to_jpeg(image: np.ndarray) -> np.ndarray:
    return np.frombuffer(encode_frame(image).numpy(), np.uint8)
