"""Where a run's data lie and what they were, so that it can tell when they have changed."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from drm_tf import files, places
from drm_tf.data.description import read_description
from drm_tf.data.receipts import is_edited
from drm_tf.data.video.folders import PICTURE_SUFFIXES, VIDEO_SUFFIXES
from drm_tf.errors import UserError
from drm_tf.progress import warn
from drm_tf.runs.run import Run
from drm_tf.usage import command
from drm_tf.wording import counted, some

ORIGIN_FILE = "origin.json"
LABEL_SUFFIXES = {".boris", ".csv", ".eaf", ".gz", ".json", ".jsonl", ".tsv", ".txt", ".xlsx"}


@dataclass(frozen=True)
class Item:
    """One clip or whole recording. `labels` and `footage` are hashes.

    Attributes:
        video: Its file, from the source's folder. Records have none.
    """

    labels: str
    footage: str
    video: str | None = None
    start: float = 0.0
    seconds: float = 0.0


@dataclass(frozen=True)
class Origin:
    """`origin.json`. A run in format 1 or 2 has none, and its records are sought by its name.

    Attributes:
        path: The records or the source, from the run's folder, so that both can move together.
        options: How a source was read, as `drm_tf.train` takes them. Records have None.
        stamp: Of a source's files, as they were read.
        items: A modern run's, by name.
    """

    path: str
    options: dict[str, Any] | None = None
    stamp: str = ""
    items: dict[str, Item] = field(default_factory=dict)

    @staticmethod
    def of(run: Path) -> "Origin | None":
        path = run / ORIGIN_FILE
        return files.read_json(path, Origin) if path.exists() else None

    def save(self, run: Path) -> None:
        files.write_json(run / ORIGIN_FILE, self)

    def place(self, run: Path) -> Path:
        return Path(files.relative(run.resolve() / self.path))

    def video(self, run: Path, item: Item) -> Path:
        return folder_of(self.place(run)) / str(item.video)


def path_from(folder: Path, path: Path) -> str:
    return files.relative(path.resolve(), folder.resolve())


def folder_of(source: Path) -> Path:
    return source if source.is_dir() else source.parent


def source_stamp(source: Path, videos: Iterable[Path]) -> str:
    """Changes with the name, the size or the time of any file that reading the source may read."""
    paths = {each.resolve() for root in {source, *videos} for each in _files_in(root)}
    found = [(path_from(folder_of(source), each), each.stat()) for each in paths]
    return files.fingerprint(
        sorted((os.fsencode(name), status.st_size, status.st_mtime_ns) for name, status in found)
    )


def open_run(folder: Path) -> Run:
    warn_if_outdated(run := Run(folder))
    return run


def warn_if_outdated(run: Run) -> None:
    """Says so if the run's data are still there, and are no longer what it was trained on."""
    origin, folder = Origin.of(run.folder), run.folder.resolve()
    if not origin and folder.parent != places.RUNS.resolve():
        return
    place = origin.place(folder) if origin else places.RECORDS / folder.name
    if not place.exists():
        return
    with suppress(UserError, OSError):
        if origin and origin.options is not None:
            videos = {origin.video(run.folder, item) for item in origin.items.values()}
            has_changed = source_stamp(place, videos) != origin.stamp
        else:
            has_changed = read_description(place).fingerprint != run.description.data.fingerprint
        if has_changed:
            fitted = run.description.settings.is_fitted
            warn(
                f"{run.folder} is older than its data: {place} has changed since it was trained. "
                + (f"Rerun {command('train')}." if fitted else "Train a new run to use them.")
            )


def describe_changes(before: Mapping[str, Item], after: Mapping[str, Item], unit: str) -> str:
    """A sentence. Footage that has only moved, as to another class's folder, is the same item."""
    gone = {name: item for name, item in before.items() if name not in after}
    moved = {item.footage: name for name, item in gone.items()}
    found: dict[str, list[str]] = {"relabelled": [], "with other video": [], "added": []}
    for name, item in after.items():
        old = before.get(name) or gone.pop(moved.pop(item.footage, ""), None)
        if old is None:
            found["added"].append(name)
        elif old.footage != item.footage:
            found["with other video"].append(name)
        elif old.labels != item.labels:
            found["relabelled"].append(name)
    found["removed"] = list(gone)
    parts = [
        f"{counted(len(names), unit)} {kind} ({some(names)})"
        for kind, names in found.items()
        if names
    ]
    return "; ".join(parts) if parts else "the names, tiers, subjects, folds or sampling"


def _files_in(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for folder, folders, names in os.walk(path):
        folders[:] = [name for name in folders if not name.startswith(".")]
        if any(name.startswith(files.MARKER) for name in names) and Path(folder) != path:
            folders.clear()  # It is one of our own outputs, where only a correction counts.
            yield from filter(is_edited, Path(folder).glob("*.eaf"))
            continue
        read = LABEL_SUFFIXES | VIDEO_SUFFIXES | PICTURE_SUFFIXES
        own = (Path(folder, name) for name in names if not name.startswith("."))
        yield from (each for each in own if each.suffix.lower() in read and each.is_file())
