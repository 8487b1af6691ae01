"""Label maps that a human parser such as JPPNet or SCHP wrote."""

import re
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from data_prep.clips import Footage
from drm_tf import files
from drm_tf.data.storage import to_stored_size
from drm_tf.data.video import Picture, VideoError
from drm_tf.data.video.folders import read_picture
from drm_tf.errors import UserError
from drm_tf.files import stamp
from drm_tf.usage import command, option

EXPORTED_STEM = re.compile(r"\w*-[0-9a-f]{10}-\d{6,}")


def exported_stem(view: Footage, picture: Picture) -> str:
    """A frame's name for a parser, which wants no spaces and writes all results to one folder."""
    readable = re.sub(r"\W+", "_", view.name, flags=re.ASCII)[-60:]
    return f"{readable}-{files.fingerprint(view.name)[:10]}-{picture.number + 1:06d}"


class ImportedMasks:
    """Reads `<exported stem>.png`, or else `<recording>/<frame>.png`, from one folder."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise UserError(
                f"There is no folder {folder}. {option('--masks')} takes a folder, or `builtin`."
            )
        self._folder = folder
        self.description = f"label maps imported from the folder {folder.resolve().name!r}"
        self.key = stamp(folder)

    def of(self, view: Footage, pictures: Sequence[Picture]) -> list[np.ndarray]:
        paths = [self._find(view, picture) for picture in pictures]
        missing = [picture for picture, path in zip(pictures, paths, strict=True) if not path]
        if missing:
            raise VideoError(
                view.path,
                f"{len(missing)} of its {len(pictures)} masks are missing, such as "
                f"{' or '.join(_names(view, missing[0]))}. Run {command('mask-frames')} with "
                "the same flags, and parse all its frames.",
            )
        return [
            self._read(path, view, picture)
            for picture, path in zip(pictures, paths, strict=True)
            if path
        ]

    def _find(self, view: Footage, picture: Picture) -> Path | None:
        paths = (self._folder / name for name in _names(view, picture))
        return next((path for path in paths if path.is_file()), None)

    def _read(self, path: Path, view: Footage, picture: Picture) -> np.ndarray:
        name = path.relative_to(self._folder)
        # In colour, part ids and palettes alike are black only on the background.
        parts = read_picture(
            path, view.path, f"Its mask {name}", cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
        )
        (height, width, _), (frame_width, frame_height) = parts.shape, picture.size
        if (width, height) != picture.size:
            raise VideoError(
                view.path,
                f"Its mask {name} is {width}x{height}, and the frame is "
                f"{frame_width}x{frame_height}. Make the masks from these frames.",
            )
        person = np.where(parts.any(axis=-1, keepdims=True), np.uint8(255), np.uint8(0))
        return to_stored_size(person)[..., 0] > 127


def _names(view: Footage, picture: Picture) -> tuple[str, str]:
    # A recording may lie outside its CSV's folder, but its masks stay inside theirs.
    folder = view.name.replace("../", "")
    return f"{exported_stem(view, picture)}.png", f"{folder}/{picture.name}.png"
