"""What to look at in a folder of records before training on it."""

from collections import Counter
from dataclasses import asdict
from typing import Any

import numpy as np

from data_prep.clips import some
from drm_tf.data.description import FINAL, ClipEntry, Description
from drm_tf.data.sampling import FRAMES, Sampling

# A head turn or a gesture is over in about this time, so frames further apart barely match.
MAX_GAP_SECONDS = 0.5
MOSTLY = 0.5


def findings(description: Description) -> dict[str, Any]:
    """Everything that `drm-prep inspect --json` prints."""
    clips = description.clips
    return {
        "dataset": description.dataset,
        "fingerprint": description.fingerprint,
        "classes": description.classes,
        "background": description.background,
        "clips": [
            {
                "id": clip.id,
                "label": description.classes[clip.label],
                "group": clip.group,
                "recording": clip.recording,
                "start": clip.start,
                "frames": clip.frames,
                "seconds": clip.seconds,
                "empty_masks": clip.empty_masks,
            }
            for clip in clips
        ],
        "folds": [asdict(fold) for fold in description.folds],
        "final": asdict(description.final),
        "mask_source": description.mask_source,
        "subjects_known": description.subjects_known,
        "short": [clip.id for clip in clips if clip.frames < FRAMES],
        "empty_masks": [clip.id for clip in clips if clip.empty_masks >= MOSTLY],
        "far_apart": [
            clip.id for clip in clips if _gap(clip, description.sampling) > MAX_GAP_SECONDS
        ],
        "skipped": description.skipped,
        "notes": description.notes,
    }


def summary(description: Description) -> str:
    """The size of the data set, and every reason to doubt it."""
    found = findings(description)
    lines = [
        f"{len(description.clips)} clips, {len(description.classes)} classes, "
        f"{len(description.folds)} fold(s)",
        f"Masks: {description.mask_source}",
    ]
    if not description.subjects_known:
        lines.append("Subjects are not known to be kept apart, so scores may be too high.")
    lines += description.notes
    warnings = {
        "short": f"have under {FRAMES} frames, and repeat some",
        "empty_masks": "have an empty mask in half of their frames or more",
        "far_apart": f"have samples over {MAX_GAP_SECONDS} s apart, too far for the motion module "
        "(cut them shorter, or use --max-step)",
    }
    lines += [
        f"{len(found[key])} clip(s) {text}: {some(found[key])}"
        for key, text in warnings.items()
        if found[key]
    ]
    lines += [f"Skipped {problem}" for problem in description.skipped]
    return "\n".join(lines)


def class_counts(description: Description) -> str:
    """A table of clips by class and fold."""
    label = {clip.id: clip.label for clip in description.clips}
    folds = {f"fold {number}": fold for number, fold in enumerate(description.folds, 1)}
    columns = [["train/validation/test", *description.classes]]
    for name, fold in (folds | {FINAL: description.final}).items():
        sides = [Counter(map(label.get, ids)) for ids in (fold.train, fold.validation, fold.test)]
        labels = range(len(description.classes))
        columns.append([name, *("/".join(str(side[index]) for side in sides) for index in labels)])
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return "\n".join("  ".join(row).rstrip() for row in zip(*padded, strict=True))


def _gap(clip: ClipEntry, sampling: Sampling) -> float:
    """The mean time from one sampled frame to the next."""
    return np.diff(sampling.indices(clip.frames)).mean() * clip.seconds / clip.frames
