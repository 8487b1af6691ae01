"""One fold's fitted model, and its folder in a run."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from drm_tf import files
from drm_tf.evaluation.familiarity import Familiarity
from drm_tf.fitting.dataset import Dataset
from drm_tf.fitting.estimator import Fit
from drm_tf.fitting.examples import Examples
from drm_tf.modern.head import FittedHead
from drm_tf.runs.heads import save_head
from drm_tf.runs.results import FoldResult, HeldOut
from drm_tf.runs.run import MODEL_FILE, RESULT_FILE
from drm_tf.runs.seen import SEEN_FILE, SeenFootage


@dataclass(frozen=True)
class FittedFold:
    head: FittedHead
    result: FoldResult
    familiarity: Familiarity | None = None

    def save(self, folder: Path, data: Dataset) -> None:
        sides = data.description.fold(self.result.fold)
        ids = {*sides.train, *sides.validation}
        clips = [clip for clip in data.description.clips if clip.id in ids]
        digests = tuple(sorted(clip.digest for clip in clips))
        seen = SeenFootage(digests, tuple(data.sketches[clip.id] for clip in clips))
        with files.publish(folder) as scratch:
            save_head(scratch / MODEL_FILE, self.head)
            files.write_json(scratch / SEEN_FILE, seen)
            files.write_json(scratch / RESULT_FILE, self.result)
            if self.familiarity:
                self.familiarity.save(scratch)


def untested_result(fold: str, training_clips: int, examples: Examples, fit: Fit) -> FoldResult:
    """What the training side alone says."""
    labels = examples.labels
    counts = examples.weights / examples.class_weights[labels]
    majority = int(np.bincount(labels, counts).argmax())
    accuracy, guess = (
        float(np.average(labels == answers, weights=counts))
        for answers in (fit.held_out_logits.argmax(axis=1), majority)
    )
    held_out = HeldOut(accuracy, guess, fit.block_weights, fit.names_weight, fit.growth)
    return FoldResult(fold, training_clips, majority, (), (), {}, held_out=held_out)
