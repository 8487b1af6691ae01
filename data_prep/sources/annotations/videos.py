"""Finding the video that an annotation file links by a path from someone else's machine."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PurePosixPath

from data_prep.sources.annotations.codings import BadAnnotations
from data_prep.sources.search import SYSTEM_FOLDERS, VIDEO_SUFFIXES, without_video_suffix
from drm_tf.wording import some

SOUND_SUFFIXES = (".aac", ".aif", ".aiff", ".flac", ".m4a", ".mp3", ".oga", ".opus", ".wav", ".wma")
MAX_FOLDER_DEPTH = 4


def is_sound(link: str) -> bool:
    return link.lower().endswith(SOUND_SUFFIXES)


def link_path(link: str) -> PurePosixPath:
    return PurePosixPath(re.sub(r"^file:/*(?=/)|^file:", "", link.replace("\\", "/")))


class VideoFinder:
    """Looks where a link leads, and then by name under `root`, which it lists only if it must."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def find(self, links: Sequence[str], folder: Path) -> Path | None:
        """The video that a file in `folder` means by these links, if it is there."""
        paths = [link_path(link) for link in links]
        # A copy of a study uses its own videos, though the originals may still be in place.
        beside = [folder / path for path in paths if not path.is_absolute()]
        beside += [folder / Path(*path.parts[-2:]) for path in paths if len(path.parts) > 2]
        absolute = [Path(path) for path in paths if path.is_absolute()]
        for place in (*beside, *absolute):
            if os.path.isfile(place):  # noqa: PTH113 (A link may be too long to be a path.)
                return Path(os.path.normpath(place))
        for path in paths:
            namesakes = self._by_stem.get(_loose(without_video_suffix(path.name)), [])
            if namesakes:
                return self._likeliest(namesakes, path, folder)
        return None

    def all_videos(self) -> list[Path]:
        return [path for paths in self._by_stem.values() for path in paths]

    def _likeliest(self, namesakes: list[Path], link: PurePosixPath, folder: Path) -> Path:
        def shared_folders(path: Path) -> int:
            pairs = zip(reversed(path.parent.parts), reversed(link.parent.parts), strict=False)
            return len(list(takewhile(lambda pair: _loose(pair[0]) == _loose(pair[1]), pairs)))

        merits: list[Callable[[Path], int]] = [
            lambda path: path.is_relative_to(folder),
            shared_folders,
            lambda path: path.suffix.lower() == link.suffix.lower(),
            lambda path: path.name == link.name,
            lambda path: path.parent == folder,
        ]
        for merit in merits:
            best = max(map(merit, namesakes))
            namesakes = [path for path in namesakes if merit(path) == best]
        if len(namesakes) > 1:
            names = [path.relative_to(self._root).as_posix() for path in namesakes]
            raise BadAnnotations(
                f"Its video {link.name} could be any of {some(names)}. Put the right one beside "
                "it, or name it with --video."
            )
        return namesakes[0]

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        videos = defaultdict(list)
        for place, folders, names in os.walk(self._root, followlinks=True):
            deep = len(Path(place).parts) - len(self._root.parts) >= MAX_FOLDER_DEPTH
            folders[:] = [] if deep else sorted(filter(_is_users, folders))
            for path in (Path(place, name) for name in sorted(filter(_is_users, names))):
                if path.suffix.lower() in VIDEO_SUFFIXES:
                    videos[_loose(path.stem)].append(path)
        return videos


def _is_users(name: str) -> bool:
    return not name.startswith(".") and name not in SYSTEM_FOLDERS


def _loose(name: str) -> str:
    """What survives of a name on another system, or once Label Studio has taken it in."""
    return re.sub(r"[^\w.-]", "", unicodedata.normalize("NFC", name).casefold().replace(" ", "_"))
