"""What to look at in a folder of records before training on it."""

from collections import Counter
from dataclasses import asdict
from itertools import groupby
from typing import Any

import numpy as np

from data_prep.clips import duration
from data_prep.notices import folded
from drm_tf.data.description import FINAL, ClipEntry, Description
from drm_tf.data.recordings import PIECE_STEPS, labels_at
from drm_tf.data.sampling import FRAMES, Sampling
from drm_tf.usage import bare_flag
from drm_tf.wording import some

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
        "recordings": [asdict(recording) for recording in description.recordings],
        "step": description.step,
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


def summary(description: Description, verbose: bool = False) -> str:
    """The size of the data set, and every reason to doubt it."""
    found = findings(description)
    sizes = f"{len(description.classes)} classes, {len(description.folds)} fold(s)"
    lines = [f"{len(description.clips)} clips, {sizes}"]
    if recordings := description.recordings:
        seconds = _seconds_by_class(description)
        idle, total = seconds[str(description.background)], sum(seconds.values())
        lines = [
            f"{len(recordings)} recording(s), {duration(total)}, "
            f"{sum(len(recording.spans) for recording in recordings)} spans, {sizes}",
            f"Background: {duration(idle)} ({idle / total:.0%}), as {description.background!r}",
        ]
        if answers := sum(len(recording.answers) for recording in recordings):
            spans = sum(len(recording.without_answers().spans) for recording in recordings)
            lines = [f"{len(recordings)} recording(s), {answers} answers, {spans} spans, {sizes}"]
    if description.tier_recordings:
        whole = f"{len(recordings)} recording(s), {len(description.tiers)} tiers"
        lines = [
            f"{whole}, {len(description.folds)} fold(s)",
            *map(_tier_line, description.by_tier()),
        ]
    if description.shards:
        pieces = f"{len(description.clips)} pieces, a frame every {description.step or 0:.3f} s"
        lines += [f"Stored as {pieces}"] if recordings else []
        lines.append(f"Masks: {description.mask_source}")
    if not description.subjects_known:
        lines.append("Subjects are not known to be kept apart, so scores may be too high.")
    lines += description.notes
    warnings = {
        "short": f"have under {FRAMES} frames, and repeat some",
        "empty_masks": "have an empty mask in half of their frames or more",
        "far_apart": f"have samples over {MAX_GAP_SECONDS} s apart, too far for the motion module "
        f"(cut them shorter, or use {bare_flag('--max-step')})",
    }
    kind = "piece(s)" if recordings else "clip(s)"
    lines += [
        f"{len(found[key])} {kind} {text}: {some(found[key])}"
        for key, text in warnings.items()
        if found[key]
    ]
    lines += [f"Skipped {problem}" for problem in folded(description.skipped, verbose)]
    return "\n".join(lines)


def _tier_line(description: Description) -> str:
    [tier], seconds = description.tiers, _seconds_by_class(description)
    total, spans = sum(seconds.values()), sum(len(each.spans) for each in description.recordings)
    return (
        f"Tier {tier.name!r}: {duration(total)} coded, {spans} spans, {len(tier.classes)} classes, "
        f"{seconds[str(description.background)] / total:.0%} {description.background!r}"
    )


def class_counts(description: Description) -> str:
    """A table by class and fold: of clips, or of the minutes of whole recordings."""
    classes, whole = description.classes, bool(description.recordings)
    amounts = _minutes(description) if whole else _ones(description)
    folds = {f"fold {number}": fold for number, fold in enumerate(description.folds, 1)}
    columns = [["train/validation/test" + (" minutes" if whole else ""), *classes]]
    if whole:
        spans = Counter(span.label for each in description.recordings for span in each.spans)
        seconds = _seconds_by_class(description)
        columns.append(["spans", *(str(spans[name] or "-") for name in classes)])
        columns.append(["minutes", *(f"{seconds[name] / 60:.2f}" for name in classes)])
    for name, fold in (folds | {FINAL: description.final}).items():
        sides = [
            sum((amounts[id_] for id_ in ids), np.zeros(len(classes)))
            for ids in (fold.train, fold.validation, fold.test)
        ]
        cells = ([f"{n:.{2 if whole else 0}f}" for n in row] for row in zip(*sides, strict=True))
        columns.append([name, *map("/".join, cells)])
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return "\n".join("  ".join(row).rstrip() for row in zip(*padded, strict=True))


def _ones(description: Description) -> dict[str, np.ndarray]:
    ones = np.eye(len(description.classes))
    return {clip.id: ones[clip.label] for clip in description.clips}


def _minutes(description: Description) -> dict[str, np.ndarray]:
    """For each piece, the minutes of each class up to where the next piece begins."""
    classes, step, background = description.classes, description.step, description.background
    assert step is not None and background is not None
    recordings = {recording.name: recording for recording in description.recordings}
    minutes = {}
    for name, group in groupby(description.clips, lambda piece: piece.recording):
        pieces, recording = list(group), recordings[name]
        times = np.add.outer([piece.start for piece in pieces], step * np.arange(PIECE_STEPS))
        labels = labels_at(recording.spans, times, classes, background, step)
        for piece, own, inside in zip(pieces, labels, recording.is_coded(times), strict=True):
            minutes[piece.id] = np.bincount(own[inside], minlength=len(classes)) * step / 60
    return minutes


def _seconds_by_class(description: Description) -> dict[str, float]:
    seconds = dict.fromkeys(description.classes, 0.0)
    for recording in description.recordings:
        for span in recording.spans:
            seconds[span.label] += span.end - span.start
    total = sum(recording.coded_seconds for recording in description.recordings)
    return seconds | {str(description.background): max(total - sum(seconds.values()), 0.0)}


def _gap(clip: ClipEntry, sampling: Sampling) -> float:
    """The mean time from one sampled frame to the next."""
    return np.diff(sampling.indices(clip.frames)).mean() * clip.seconds / clip.frames
