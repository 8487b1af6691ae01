"""`drm-answers.jsonl`: a line for each thing that she said. Lines are added, and never changed."""

import hashlib
import os
import secrets
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import filelock
import msgspec
from msgspec import Meta, Struct, field

from drm_tf.data.video.folders import visible
from drm_tf.errors import UserError

FILE_NAME = "drm-answers.jsonl"
FORMAT_VERSION = 1
SIGNED_BYTES = 2**18

Seconds = Annotated[float, Meta(ge=0, le=1e7)]


class Line(Struct, tag_field="kind", tag=str.lower, kw_only=True, frozen=True, omit_defaults=True):
    id: str = field(default_factory=lambda: secrets.token_hex(5))


class Header(Line, frozen=True):
    format_version: int


class Named(Line, frozen=True):
    """A new class."""

    tier: str
    label: str


class Renamed(Line, frozen=True):
    """If the tier has the `new` class already, the two are merged."""

    tier: str
    old: str
    new: str


class Pool(Line, frozen=True):
    """The time, by each video's signature, that a random question was drawn from."""

    time: dict[str, list[tuple[Seconds, Seconds]]]


class OnVideo(Line, frozen=True):
    """`video` is its path from the folder, and `signature` finds it under another."""

    video: str
    signature: str
    tier: str


class Answered(OnVideo, frozen=True):
    """The class of one moment, or None if she can't tell. A random question has a `pool`."""

    seconds: Seconds
    label: str | None
    pool: str | None = None


class Marked(OnVideo, frozen=True):
    """Spans that don't overlap. A label of None takes back what she marked there before."""

    spans: list[tuple[Seconds, Seconds, str | None]]


class Undone(Line, frozen=True):
    line: str


_DECODER = msgspec.json.Decoder(Header | Named | Renamed | Pool | Answered | Marked | Undone)


def read_lines(folder: Path) -> list[Line]:
    """All that the folder's file holds, less a last line that a crash cut short."""
    path = folder / FILE_NAME
    try:
        *whole, last = path.read_bytes().removeprefix(b"\xef\xbb\xbf").split(b"\n")
    except FileNotFoundError:
        return []
    lines = []
    for number, text in enumerate([*whole, last] if _is_whole(last) else whole, 1):
        try:
            lines += [_DECODER.decode(text)] if text.strip() else []
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise UserError(
                f"Line {number} of {path} is damaged ({error}). Restore the file from a backup, "
                "or delete that line."
            ) from error
        if lines and isinstance(header := lines[-1], Header):
            _check_version(header, path)
    return lines


def add_lines(folder: Path, lines: Sequence[Line]) -> None:
    """Returns once they are on the disk. After an `OSError`, the file is as it was."""
    with (
        filelock.FileLock(folder / f".{FILE_NAME}.lock"),
        (folder / FILE_NAME).open("a+b", buffering=0) as file,
    ):
        file.seek(0)
        kept = file.readall()
        last = kept.rpartition(b"\n")[2]
        length = len(kept) if _is_whole(last) else len(kept) - len(last)
        header = [] if length else [Header(FORMAT_VERSION)]
        text = b"\n" * _is_whole(last) + msgspec.json.Encoder().encode_lines([*header, *lines])
        try:
            file.truncate(length)
            while text:
                text = text[file.write(text) :]
            os.fsync(file.fileno())
        except OSError:
            with suppress(OSError):
                file.truncate(length)
            raise


def signature(video: Path) -> str:
    """A hash of a video's size and of its two ends, which takes no time however long it is."""
    parts = [each for each in visible(video) if each.is_file()] if video.is_dir() else [video]
    found = hashlib.sha256(str(len(parts)).encode())
    for part in (*parts[:1], *parts[1:][-1:]):
        with part.open("rb") as file:
            found.update(file.read(SIGNED_BYTES))
            found.update(str(size := file.seek(0, os.SEEK_END)).encode())
            file.seek(max(size - SIGNED_BYTES, 0))
            found.update(file.read())
    return found.hexdigest()[:16]


def _is_whole(last_line: bytes) -> bool:
    """An editor may have dropped only its line break."""
    try:
        return bool(msgspec.json.decode(last_line))
    except (msgspec.DecodeError, UnicodeDecodeError):
        return False


def _check_version(header: Header, path: Path) -> None:
    if header.format_version > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {header.format_version}, and this drm-tf reads up to "
            f"{FORMAT_VERSION}. Upgrade drm-tf."
        )
