"""Which timeline files are ours to replace: those of the same model that nobody has edited."""

import glob
import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import filelock

from drm_tf import files
from drm_tf.errors import UserError
from drm_tf.progress import say


@dataclass(frozen=True)
class Receipt:
    """A hidden file beside a timeline's, with the SHA-256 of each as it was written."""

    model_id: str
    digests: frozenset[str] = frozenset()


def write_unless_edited(
    usual: Path, model_id: str, contents: Callable[[Path], Mapping[Path, bytes]]
) -> Path:
    """Writes a timeline's files, and returns their path without a suffix.

    Args:
        usual: That path, unless another model's timeline has it.
        contents: Gives the files for a path.
    """
    usual.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(usual.with_name(f".{usual.name}.lock")):
        stem, receipt = own_stem(usual, model_id)
        new, kept, digests = dict(contents(stem)), [], set()
        for path, content in list(new.items()):
            written = hashlib.sha256(content).hexdigest()
            found = files.sha256(path) if path.exists() else written
            if found == written or found in receipt.digests:
                digests |= {found, written}
            else:
                kept.append(path)
                del new[path]
        # First, and with the old digests too, so that after a kill no file passes for edited.
        files.write_json(_receipt_file(stem), Receipt(model_id, frozenset(digests)))
        for path, content in new.items():
            files.write_bytes(path, content)
    for path in kept:
        say(f"{path} has been edited, so it is kept as it is. Move it away to get a new one.")
    say_if_second(stem, usual)
    return stem


def say_if_second(stem: Path, usual: Path) -> None:
    if stem != usual:
        say(f"{usual}.* may be another model's timeline, so this model's is {stem}.*")


@contextmanager
def publish_keeping_edits(target: Path) -> Iterator[Path]:
    """As `files.publish`, for a file that must be current. An edited one gets another name."""
    with files.publish(target) as scratch:
        yield scratch
        if target.exists() and is_edited(target):
            names = (target.with_stem(f"{target.stem}-edited-{number}") for number in count(1))
            kept = target.rename(next(name for name in names if not name.exists()))
            say(f"{target} has been edited, so that version is kept as {kept.name}.")
        digests = frozenset(files.sha256(each) for each in (scratch, target) if each.exists())
        files.write_json(_receipt_file(target.with_suffix("")), Receipt("", digests))


def is_edited(path: Path, stem: str | None = None) -> bool:
    """Whether a timeline's file is other than we wrote it. With two suffixes, it needs its stem."""
    with suppress(FileNotFoundError, UserError):
        receipt = files.read_json(_receipt_file(path.with_name(stem or path.stem)), Receipt)
        return files.sha256(path) not in receipt.digests
    return True


def own_stem(usual: Path, model_id: str) -> tuple[Path, Receipt]:
    """The path that has this model's timeline, or else the first that is free."""
    stems = usual, usual.with_name(f"{usual.name}-{model_id}")
    for stem in stems:
        with suppress(FileNotFoundError, UserError):
            receipt = files.read_json(_receipt_file(stem), Receipt)
            if receipt.model_id == model_id:
                return stem, receipt
    # Files without a receipt, such as those of release 0.2.0, are anybody's.
    is_taken = any(usual.parent.glob(f"{glob.escape(usual.name)}.*"))
    return stems[is_taken], Receipt(model_id)


def _receipt_file(stem: Path) -> Path:
    return stem.with_name(f".{stem.name}.written.json")
