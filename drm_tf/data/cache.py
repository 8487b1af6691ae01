"""Outputs of frozen modules, on disk in half precision: one file for each version of a clip."""

import math
import shutil
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import tensorflow as tf

from drm_tf import files
from drm_tf.data.excerpts import Version
from drm_tf.errors import UserError
from drm_tf.progress import progress_bar
from drm_tf.usage import option

SPARE_BYTES = 500_000_000
CHECKSUM_BYTES = 4
VALUE_BYTES = 2
ROWS_PER_READ = 256


@dataclass(frozen=True)
class Cache:
    """A file holds each tensor's values in turn, and then a checksum.

    Attributes:
        folder: Named by a hash of all that shaped the tensors.
        shapes: Of each tensor, for one clip.
    """

    folder: Path
    shapes: Mapping[str, tuple[int, ...]]
    _sound: set[Path] = field(default_factory=set)

    @property
    def name(self) -> str:
        return self.folder.name.split("-")[0]

    @property
    def values(self) -> int:
        """How many a file holds."""
        return sum(map(math.prod, self.shapes.values()))

    def path(self, version: Version) -> Path:
        return self.folder / f"{files.fingerprint(version)}.float16"

    def missing(self, versions: Sequence[Version]) -> list[Version]:
        """Those whose file is absent or damaged, each once."""
        return [each for each in dict.fromkeys(versions) if not self._is_sound(self.path(each))]

    def fill(self, versions: Sequence[Version], outputs: Iterable[Mapping[str, tf.Tensor]]) -> None:
        self._check_space(len(versions) * self.values * VALUE_BYTES)
        with progress_bar(f"caching {self.name}", len(versions), "clip") as bar:
            for version, tensors in zip(versions, outputs, strict=True):
                content = b"".join(tensors[name].numpy().tobytes() for name in self.shapes)
                files.write_bytes(self.path(version), content + _checksum(content))
                self._sound.add(self.path(version))
                bar.update()

    def read(self, path: tf.Tensor) -> tf.Tensor:
        """float16 `[values]`, read by TensorFlow."""
        values = tf.io.decode_raw(tf.io.read_file(path), tf.float16)
        return tf.ensure_shape(values[: self.values], [self.values])

    def read_all(self, versions: Sequence[Version]) -> tf.Variable:
        """float16 `[versions, values]`."""
        with tf.device("CPU"):
            # Filled in place, so that it is never held twice.
            table = tf.Variable(tf.zeros((len(versions), self.values), tf.float16), trainable=False)
            for first in range(0, len(versions), ROWS_PER_READ):
                paths = map(self.path, versions[first : first + ROWS_PER_READ])
                rows = np.stack([np.fromfile(path, np.float16, self.values) for path in paths])
                table[first : first + len(rows)].assign(rows)
        return table

    def split(self, values: tf.Tensor) -> dict[str, tf.Tensor]:
        """`[..., values]` to each tensor by name."""
        parts = tf.split(values, list(map(math.prod, self.shapes.values())), axis=-1)
        return {
            name: tf.reshape(part, (*tf.unstack(tf.shape(values))[:-1], *shape))
            for (name, shape), part in zip(self.shapes.items(), parts, strict=True)
        }

    def _is_sound(self, path: Path) -> bool:
        size = self.values * VALUE_BYTES + CHECKSUM_BYTES
        if not path.exists() or path.stat().st_size != size:
            return False
        if path not in self._sound:
            content = memoryview(path.read_bytes())
            if _checksum(content[:-CHECKSUM_BYTES]) == content[-CHECKSUM_BYTES:]:
                self._sound.add(path)
        return path in self._sound

    def _check_space(self, needed: int) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        free = shutil.disk_usage(self.folder).free
        if needed + SPARE_BYTES > free:
            raise UserError(
                f"The cache in {self.folder.parent} needs {(needed + SPARE_BYTES) / 1e9:.1f} GB, "
                f"and {free / 1e9:.1f} GB are free. Free some space, or put it on another disk "
                f"with {option('--cache')}."
            )


def _checksum(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(CHECKSUM_BYTES)
