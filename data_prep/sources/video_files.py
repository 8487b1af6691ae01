"""Finding videos and folders of frames on disk."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path, PurePosixPath

from data_prep.clips import MAX_CLIPS, check_count
from drm_tf import files
from drm_tf.data.video.folders import PICTURE_SUFFIXES, VIDEO_SUFFIXES, visible
from drm_tf.data.video.frames import check_name
from drm_tf.errors import UserError
from drm_tf.progress import say

SYSTEM_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"})


def find_recordings(root: Path, leave_out: Iterable[Path | None]) -> list[Path]:
    """Every video and folder of frames under `root`, except in the folders to leave out."""
    if not root.is_dir():
        raise UserError(f"{root} is not a folder. Unpack it if it is an archive, and name that.")
    passed_over: Counter[str] = Counter()
    closed = {folder.resolve() for folder in leave_out if folder}
    found = list(islice(_walk(root, closed, passed_over), MAX_CLIPS + 1))
    check_count(len(found), root)
    for path in found:
        check_name(path)
    if passed_over:
        kinds = ", ".join(f"{count} {kind}" for kind, count in sorted(passed_over.items()))
        say(f"Passing over files that are not videos: {kinds}")
    return [path for path in found if path != root]


def find_videos(root: Path) -> list[Path]:
    """As `find_recordings`, for a folder that is known to hold other files too."""
    return [path for path in _walk(root, set(), Counter()) if path != root]


def subfolders(folder: Path, closed: Collection[Path]) -> list[Path]:
    """The folders that may hold a user's clips: not the system's, nor our own output."""
    return [
        path
        for path in visible(folder)
        if path.is_dir()
        and path.name not in SYSTEM_FOLDERS
        and path.resolve() not in closed
        and not any(path.glob(f"{files.MARKER}-*"))
    ]


def recording_names(relative_paths: Iterable[str]) -> dict[str, str]:
    """Names each recording by its path, less a video suffix that isn't needed to tell it apart."""
    stems = {path: without_video_suffix(path) for path in relative_paths}
    uses = Counter(stems.values())
    return {path: stem if uses[stem] == 1 else path for path, stem in stems.items()}


def without_video_suffix(path: str) -> str:
    suffix = PurePosixPath(path).suffix
    return path.removesuffix(suffix) if suffix.lower() in VIDEO_SUFFIXES else path


def _walk(folder: Path, closed: set[Path], passed_over: Counter[str]) -> Iterator[Path]:
    closed = closed | {folder.resolve()}  # A link may lead back up.
    entries = [path for path in visible(folder) if not path.is_dir()]
    found = [path for path in entries if path.suffix.lower() in VIDEO_SUFFIXES]
    others = [path.suffix.lower() or path.name for path in set(entries) - set(found)]
    for child in subfolders(folder, closed):
        found += _walk(child, closed, passed_over)
    # Pictures beside clips are thumbnails.
    if not found and PICTURE_SUFFIXES.intersection(others):
        yield folder
    else:
        passed_over.update(others)
        yield from found
