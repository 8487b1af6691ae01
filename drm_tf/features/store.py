"""The store of features. An entry is named by the footage, its moments and the extractor.

Entries appear whole or not at all, so jobs can share a store, and a kill loses only what was in
hand. Anything in it can be deleted, and is then made again.
"""

import os
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from drm_tf import files
from drm_tf.data.video import VideoError
from drm_tf.data.video.folders import visible

Facts = TypeVar("Facts")
Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class IdentifiedVideo:
    """A video file or a folder of frames as it is now.

    Attributes:
        content: A hash of its bytes, so its features outlive a new name or place.
    """

    path: Path
    stamp: str
    content: str

    def check_unchanged(self) -> None:
        if files.stamp(self.path) != self.stamp:
            raise VideoError(self.path, "It changed while it was being read. Try again.")


class Store:
    """A folder of entries. It holds no names, and one that can't be written to is only read."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def known(self, path: Path) -> IdentifiedVideo | None:
        """Unless it is new to the store, or its size or its times have changed."""
        found = self.read(f"videos/{(stamp := files.stamp(path))}", str)
        return IdentifiedVideo(path, stamp, found[0]) if found else None

    def identify(self, path: Path) -> IdentifiedVideo:
        """Reads a video's bytes only if it isn't known."""
        try:
            if known := self.known(path):
                return known
            stamp = files.stamp(path)
            parts = filter(Path.is_file, visible(path)) if path.is_dir() else [path]
            content = files.fingerprint([(each.suffix, files.sha256(each)) for each in parts])
        except FileNotFoundError:
            raise VideoError(path, "There is no such file. Check its name and folder.") from None
        except PermissionError:
            raise VideoError(path, "You have no permission to read it. Change that.") from None
        self.write(f"videos/{stamp}", content, {})
        return IdentifiedVideo(path, stamp, content)

    @property
    def is_writable(self) -> bool:
        folder = self.folder.absolute()
        return os.access(next(filter(Path.exists, (folder, *folder.parents)), folder), os.W_OK)

    def has(self, name: str) -> bool:
        """The entry may still prove damaged when it is read."""
        return self._path(name).exists()

    def read(self, name: str, kind: type[Facts]) -> tuple[Facts, Arrays] | None:
        """An entry's facts and arrays, unless it is missing or damaged."""
        try:
            with np.load(self._path(name)) as stored:
                arrays = dict(stored)
            return msgspec.msgpack.decode(arrays.pop("facts").tobytes(), type=kind), arrays
        except (OSError, EOFError, KeyError, ValueError, NotImplementedError, zipfile.BadZipFile):
            return None

    def write(self, name: str, facts: object, arrays: Arrays) -> None:
        stored: dict[str, Any] = {**arrays}
        stored["facts"] = np.frombuffer(msgspec.msgpack.encode(facts), np.uint8)
        try:
            # It doesn't wait for the disk: an entry that a power cut damages fails its checksum.
            with files.scratch_beside(self._path(name)) as scratch:
                np.savez(scratch, **stored)
                scratch.replace(self._path(name))
        except OSError as error:
            if error.errno not in files.READ_ONLY:
                raise

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.npz"


def entry_name(extractor_key: str, *footage_and_moments: object) -> str:
    return f"extractor-{extractor_key}/{files.fingerprint(*footage_and_moments)}"
