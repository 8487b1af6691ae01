"""Finding the video that an annotation file links by a path from someone else's machine."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PurePosixPath

from data_prep.sources.annotations.codings import BadAnnotations
from data_prep.sources.folder_names import is_storage
from data_prep.sources.video_files import SYSTEM_FOLDERS, VIDEO_SUFFIXES, without_video_suffix
from drm_tf.usage import bare_flag
from drm_tf.wording import some

SOUND_SUFFIXES = (".aac", ".aif", ".aiff", ".flac", ".m4a", ".mp3", ".oga", ".opus", ".wav", ".wma")
MAX_FOLDER_DEPTH = 4
# `file:///C:/a.mp4` leaves a slash before the drive.
DRIVE_SLASH = re.compile(r"^/(?=[A-Za-z]:/)")


def is_sound(link: str) -> bool:
    return link.lower().endswith(SOUND_SUFFIXES)


def link_path(link: str) -> PurePosixPath:
    return PurePosixPath(re.sub(r"^file:/*(?=/)|^file:", "", link.replace("\\", "/")))


class VideoFinder:
    """Looks where a link leads, and then by name under `root`, which it lists only if it must."""

    def __init__(self, root: Path) -> None:
        self._root = root
        # For each folder in a link, the names of the videos under each of its subfolders.
        self._linked: dict[PurePosixPath, dict[str, set[str]]] = defaultdict(
            lambda: defaultdict(set)
        )

    def expect(self, links: Iterable[str]) -> None:
        """Takes note of the source's links, which show the folders on the coder's machine."""
        for path in map(link_path, links):
            for folder in (each for each in path.parents if each.name and ":" not in each.name):
                self._linked[folder.parent][_loose(folder.name)].add(path.name)

    def find(self, links: Sequence[str], folder: Path) -> Path | None:
        """The video that a file in `folder` means by these links, if it is there."""
        paths = [link_path(link) for link in links]
        # A copy of a study uses its own videos, though the originals may still be in place.
        beside = [folder / path for path in paths if not path.is_absolute()]
        beside += [folder / Path(*path.parts[-2:]) for path in paths if len(path.parts) > 2]
        absolute = [Path(DRIVE_SLASH.sub("", str(path))) for path in paths if path.is_absolute()]
        for place in (*beside, *absolute):
            if os.path.isfile(place):  # noqa: PTH113 (A link may be too long to be a path.)
                return Path(os.path.normpath(place))
        for path in paths:
            namesakes = self._by_stem.get(_loose(without_video_suffix(path.name)), [])
            if namesakes := [each for each in namesakes if self._may_be(each, paths, folder)]:
                return self._likeliest(namesakes, path, folder)
        return None

    def expected(self, links: Sequence[str], folder: Path) -> Path:
        """Where an absent video should go: where a relative link leads, or beside the file."""
        link, name = link_path(links[0]), link_path(links[-1]).name
        place = PurePosixPath(name)
        if not link.is_absolute() and ":" not in str(link) and link.name == name:
            place = link
        elif sum(name in names for names in self._linked[link.parent.parent].values()) > 1:
            # Only their folders tell such videos apart.
            is_here = _loose(link.parent.name) in map(_loose, folder.parts)
            place = place if is_here else link.parent.name / place
        return Path(os.path.normpath(folder / str(place).replace("\0", "")))

    def all_videos(self) -> list[Path]:
        return [path for paths in self._by_stem.values() for path in paths]

    def _may_be(self, video: Path, links: Sequence[PurePosixPath], folder: Path) -> bool:
        """Whether a namesake can be the linked video, and not that of another subject or visit."""
        ours, theirs = (
            {_loose(name) for name in place.relative_to(self._root).parts if not is_storage(name)}
            for place in (folder, video.parent)
        )
        link = max(links, key=lambda link: (_shared_folders(video, link), len(link.parts)))
        shared = _shared_folders(video, link)
        theirs -= {_loose(name) for name in link.parent.parts[len(link.parent.parts) - shared :]}
        if not theirs - ours:
            return True
        if ours - {_loose(name) for name in video.parent.relative_to(self._root).parts}:
            return False
        # The file's own folder doesn't say whose it is, but the folder that it links may.
        linked = link.parents[min(shared, len(link.parents) - 1)] if link.parents else link
        name = _loose(linked.name)
        if not name.strip(".") or name in ours or is_storage(linked.name):
            return True
        beside_it = self._linked[linked.parent].keys() - {name}
        is_numbered_alike = any(_unnumbered(name) == _unnumbered(other) for other in theirs)
        return not (name in self._folder_names or is_numbered_alike or beside_it & theirs)

    def _likeliest(self, namesakes: list[Path], link: PurePosixPath, folder: Path) -> Path:
        merits: list[Callable[[Path], int]] = [
            lambda path: path.is_relative_to(folder),
            lambda path: _shared_folders(path, link),
            lambda path: len({*path.parent.parts} & {*folder.relative_to(self._root).parts}),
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
                f"it, or name it with {bare_flag('--video')}."
            )
        return namesakes[0]

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        videos = defaultdict(list)
        for path in (folder / name for folder, names in self._contents.items() for name in names):
            if path.suffix.lower() in VIDEO_SUFFIXES:
                videos[_loose(path.stem)].append(path)
        return videos

    @cached_property
    def _folder_names(self) -> set[str]:
        return {_loose(folder.name) for folder in self._contents if folder != self._root}

    @cached_property
    def _contents(self) -> dict[Path, list[str]]:
        contents = {}
        for place, folders, names in os.walk(self._root, followlinks=True):
            deep = len(Path(place).parts) - len(self._root.parts) >= MAX_FOLDER_DEPTH
            folders[:] = [] if deep else sorted(filter(_is_users, folders))
            contents[Path(place)] = sorted(filter(_is_users, names))
        return contents


def _shared_folders(video: Path, link: PurePosixPath) -> int:
    """How many of the folders above a video its link has too, counted from the innermost."""
    pairs = zip(reversed(video.parent.parts), reversed(link.parent.parts), strict=False)
    return len(list(takewhile(lambda pair: _loose(pair[0]) == _loose(pair[1]), pairs)))


def _unnumbered(name: str) -> str:
    return re.sub(r"\d+", "0", name)


def _is_users(name: str) -> bool:
    return not name.startswith(".") and name not in SYSTEM_FOLDERS


def _loose(name: str) -> str:
    """What survives of a name on another system, or once Label Studio has taken it in."""
    return re.sub(r"[^\w.-]", "", unicodedata.normalize("NFC", name).casefold().replace(" ", "_"))
