"""Reference masks: where the other person is in each stored frame."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from data_prep.clips import AUTHORS_FOLDER, Footage, Request
from data_prep.masks.builtin import BuiltinMasks
from data_prep.masks.imported import ImportedMasks
from drm_tf.data.video import Picture
from drm_tf.errors import UserError
from drm_tf.usage import command, option

# The paper's results on these rest on JPPNet, so other masks must be asked for.
PAPER_DATASETS = ("pev", "nus", "nus_hh", "jpl")


class Masks(Protocol):
    """A source of masks. `description` is for reports, and `key` changes when the masks would."""

    description: str
    key: str

    def of(self, view: Footage, pictures: Sequence[Picture]) -> list[np.ndarray]:
        """A bool `[160, 320]` mask for each picture."""


class TrueMasks:
    """The masks that were drawn along with a generated video."""

    description = key = "true masks from the generator"

    def of(self, view: Footage, pictures: Sequence[Picture]) -> list[np.ndarray]:
        assert view.truth is not None
        with np.load(view.truth) as truth:
            return list(truth["masks"][[picture.number for picture in pictures]])


def choose_masks(request: Request, builtin: bool, segmenter: Path | None) -> Masks:
    if request.masks and segmenter:
        raise UserError(
            f"--segmenter makes masks and {option('--masks')} imports them. Give only one."
        )
    if request.masks:
        return ImportedMasks(request.masks)
    if builtin or segmenter:
        return BuiltinMasks(segmenter)
    if request.dataset == "synthetic":
        return TrueMasks()
    if request.dataset not in PAPER_DATASETS:
        return BuiltinMasks(None)
    if (request.root / AUTHORS_FOLDER).is_dir():
        return ImportedMasks(request.root / AUTHORS_FOLDER)
    raise UserError(
        f"The paper trains on JPPNet's masks, and there is no {request.root / AUTHORS_FOLDER}. "
        f"Make them from the output of {command('mask-frames')} and pass "
        f"{option('--masks', 'folder')} (see docs/datasets.md), or depart from the paper with "
        f"{option('--masks', 'builtin')}."
    )
