"""Telling which videos of two sources are the same, where a source has copies of them or none."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

from data_prep.sources.folder_names import NUMBERED_PERSON, is_storage
from data_prep.sources.spelling import bare_label
from data_prep.sources.video_files import without_video_suffix
from drm_tf.data.accounts import below_shared_folder, shared_start


def same_videos(ones: Collection[Path], others: Collection[Path]) -> dict[Path, Path]:
    """For each of `ones` that has one, its video among `others`: by path, or else by name.

    A name that could mean two videos means none, and so does one in another subject's folder.
    """
    by_path = {other.resolve(): other for other in others}
    same = {one: by_path[one.resolve()] for one in ones if one.resolve() in by_path}
    taken, places = set(same.values()), below_shared_folder(ones)
    other_places, by_name = below_shared_folder(others), defaultdict(list)
    for other in (other for other in others if other not in taken):
        by_name[_name(other)].append(other)
    fitting = {
        one: [
            other
            for other in by_name[_name(one)]
            if _may_be(one, other) and _end_alike(places[one], other_places[other])
        ]
        for one in ones
        if one not in same
    }
    suitors = defaultdict(list)
    for one, own in fitting.items():
        for other in own:
            suitors[other].append(one)
    for one, own in fitting.items():
        if (best := _nearest(one, own)) and _nearest(best, suitors[best]) == one:
            same[one] = best
    return same


def _name(video: Path) -> str:
    return bare_label(without_video_suffix(video.name))


def _may_be(one: Path, other: Path) -> bool:
    if os.path.isfile(one) and os.path.isfile(other):  # noqa: PTH113 (A link may be too long.)
        return one.stat().st_size == other.stat().st_size
    people = [NUMBERED_PERSON.search(path.resolve().parent.name) for path in (one, other)]
    return len({bare_label(each[0]) for each in people if each}) < 2


def _folders(path: Path | PurePosixPath) -> list[str]:
    """The innermost first."""
    return [bare_label(name) for name in path.parent.parts[::-1] if not is_storage(name)]


def _end_alike(one: str, other: str) -> bool:
    pairs = zip(_folders(PurePosixPath(one)), _folders(PurePosixPath(other)), strict=False)
    return all(first == second for first, second in pairs)


def _nearest(video: Path, candidates: Iterable[Path]) -> Path | None:
    """The one that shares most of the folders above it, unless two do."""
    folders = _folders(video.resolve())
    shared = {each: shared_start([folders, _folders(each.resolve())]) for each in candidates}
    best = [each for each, count in shared.items() if count == max(shared.values())]
    return best[0] if len(best) == 1 else None
