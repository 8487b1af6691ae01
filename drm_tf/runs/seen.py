"""The footage that shaped a model's weights, so that it is never scored on any of it."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec

from drm_tf import files
from drm_tf.data.description import FILE_NAME, earlier_folder, read_description
from drm_tf.data.records import Records
from drm_tf.data.sketches import SketchIndex, matches
from drm_tf.errors import UserError
from drm_tf.runs.run import Run, fold_folder

SEEN_FILE = "seen.json"


class SeenFootage(msgspec.Struct, frozen=True, dict=True, rename={"sketches": "fingerprints"}):
    """Digests know exact copies, and sketches near ones. Format 1 stored only digests."""

    digests: tuple[str, ...] = ()
    sketches: tuple[bytes, ...] = ()

    @staticmethod
    def of(records: Records, clips: Sequence[str]) -> "SeenFootage":
        digests = sorted(records.clips[clip].digest for clip in clips)
        return SeenFootage(tuple(digests), tuple(map(records.sketch, clips)))

    def __or__(self, other: "SeenFootage") -> "SeenFootage":
        digests = sorted({*self.digests, *other.digests})
        return SeenFootage(tuple(digests), tuple(dict.fromkeys(self.sketches + other.sketches)))

    @cached_property
    def exact(self) -> frozenset[str]:
        return frozenset(self.digests)

    @cached_property
    def _index(self) -> SketchIndex:
        return SketchIndex(self.sketches)

    def places_among(self, digests: Sequence[str], sketches: Sequence[bytes]) -> set[int]:
        """Which of the clips with these digests and sketches it holds, or a near copy of."""
        near = {place for place, _ in matches(sketches, self._index)}
        return near | {place for place, digest in enumerate(digests) if digest in self.exact}

    def find(self, records: Records, clips: Sequence[str]) -> list[str]:
        digests = [records.clips[clip].digest for clip in clips]
        return [
            clips[n] for n in sorted(self.places_among(digests, list(map(records.sketch, clips))))
        ]


def seen_by(run: Run, fold: str, near: Path | None = None) -> SeenFootage:
    """What a fold was trained or validated on, in this run or any that it started from.

    Args:
        near: Holds folders of records. A format-1 run's own are sought there, for sketches.
    """
    path = fold_folder(run.folder, fold) / SEEN_FILE
    if path.exists():
        return files.read_json(path, SeenFootage)
    seen, wanted = SeenFootage(run.result(fold).seen), run.description.data.fingerprint
    beside = [each.parent for each in near.glob(f"*/{FILE_NAME}")] if near else []
    for folder in (*beside, *(earlier_folder(each, wanted) for each in beside)):
        with suppress(UserError, OSError):
            if (description := read_description(folder)).fingerprint == wanted:
                sides = description.fold(fold)
                return seen | SeenFootage.of(Records(folder), sides.train + sides.validation)
    return seen
