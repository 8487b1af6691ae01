"""Writing files so that they appear whole or not at all, and only in folders that are ours."""

import errno
import hashlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import filelock
import msgspec

from drm_tf.errors import UserError
from drm_tf.usage import option

T = TypeVar("T")

MARKER = ".drm-folder"
PARTIAL = ".drm-partial"
LOCK = ".lock"
READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)


@contextmanager
def scratch_beside(target: Path) -> Iterator[Path]:
    """Yields an unused path on the target's disk, and removes whatever is left there."""
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.parent / f"{PARTIAL}-{secrets.token_hex(4)}-{target.name[-100:]}"
    try:
        yield scratch
    finally:
        remove(scratch)


@contextmanager
def publish(target: Path) -> Iterator[Path]:
    """Yields a scratch path for a file or a folder, and moves it to `target` on success.

    A file replaces an earlier one. A folder never does: the rename fails instead.
    """
    with scratch_beside(target) as scratch:
        yield scratch
        # Without this, a power cut can leave the new name pointing at unwritten data.
        for path in (scratch, *scratch.rglob("*")):
            _sync(path)
        scratch.replace(target)


def _sync(path: Path) -> None:
    """Windows syncs only what is open for writing, and opens no folder."""
    with suppress(PermissionError):
        descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def claim_folder(folder: Path, kind: str) -> None:
    """Makes or reopens an output folder of this kind, and refuses any other."""
    marker = folder / f"{MARKER}-{kind}"
    # Listed before the marker is looked for, in case another job is making the folder right now.
    is_used = folder.exists() and (folder.is_file() or any(folder.iterdir()))
    if marker.exists():
        return
    if is_used:
        raise UserError(
            f"{folder} exists and is not a {kind} folder that drm-tf made, so it is left alone. "
            "Choose a new or empty folder."
        )
    folder.mkdir(parents=True, exist_ok=True)
    marker.touch()


@contextmanager
def own_folder(folder: Path, kind: str) -> Iterator[None]:
    """Claims an output folder, and keeps other jobs out meanwhile."""
    claim_folder(folder, kind)
    lock = filelock.FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(_in_use(folder, kind)) from None
    try:
        for leftover in list(folder.rglob(f"{PARTIAL}-*")):
            remove(leftover)
        yield
    finally:
        lock.release()


def write_bytes(target: Path, content: bytes) -> None:
    with publish(target) as scratch:
        scratch.write_bytes(content)


def write_json(target: Path, value: Any) -> None:
    """Publishes a dataclass, or plain containers, as indented JSON."""
    write_bytes(target, msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def read_json(path: Path, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except msgspec.DecodeError as error:
        raise _damaged(path, error) from error


def read_versioned_json(
    path: Path, kind: type[T], version: int, migrate: Callable[[dict[str, Any]], None] | None = None
) -> T:
    """Reads a description, unless its `format_version` is later than `version`.

    Args:
        migrate: Brings the plain contents of an earlier version up to date, in place.
    """
    stored = read_json(path, dict)
    found = stored.get("format_version")
    if isinstance(found, int) and found > version:
        raise UserError(
            f"{path} has format version {found}, and this drm-tf reads up to {version}. "
            "Upgrade drm-tf."
        )
    if migrate is None or found == version:
        return read_json(path, kind)
    try:
        migrate(stored)
        return msgspec.convert(stored, kind)
    except (msgspec.ValidationError, LookupError, TypeError) as error:
        raise _damaged(path, error) from error


def fingerprint(*values: Any) -> str:
    """A short, stable hash of dataclasses and plain values."""
    return hashlib.sha256(msgspec.json.encode(values, order="sorted")).hexdigest()[:16]


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamp(path: Path) -> str:
    """Changes when a file, or any under a folder, is added, removed, replaced or written to."""
    paths = filter(Path.is_file, sorted(path.rglob("*"))) if path.is_dir() else [path]
    found = [(os.fsencode(each.resolve()), each.stat()) for each in paths if each.exists()]
    return fingerprint([(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in found])


def relative(path: Path | str, folder: Path | str = ".") -> str:
    """The way from a folder, with `/` on every system. To another drive, it is the whole path."""
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:
        return Path(path).absolute().as_posix()


def size(path: Path) -> int:
    """The bytes of a file, or of all under a folder. What isn't there has none."""
    return sum(each.stat().st_size for each in (path, *path.rglob("*")) if each.is_file())


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """For a large file that is never written to again."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def user_cache() -> Path:
    """For what is fetched or converted once on a machine."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "drm-tf"


def spreadsheet_text(text: str) -> str:
    """Marks a CSV cell as text where a spreadsheet would make it a formula, number or date."""
    start = text.lstrip()[:1]
    converted = start in tuple("=+-@.") or start.isdigit() or text.upper() in ("TRUE", "FALSE")
    return f"'{text}" if converted else text


def _damaged(path: Path, error: Exception) -> UserError:
    return UserError(f"{path} is damaged ({error}). Restore it, or make it again.")


def _in_use(folder: Path, kind: str) -> str:
    flag = {"run": "--run", "videos": "--source"}.get(kind, "--out")
    advice = f"Wait for it, or choose another folder ({option(flag)})."
    # On a disk without locks, filelock leaves a file that names its process and its machine.
    # Only that machine can tell when the process has died.
    with suppress(OSError, ValueError):
        process, machine = (folder / LOCK).read_text().splitlines()[:2]
        return (
            f"{folder} is in use by process {process} on the machine {machine}. {advice} If that "
            f"job is no longer running, delete {folder / LOCK} and rerun."
        )
    return f"{folder} is in use by another job. {advice}"


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
