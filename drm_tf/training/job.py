"""One model being trained on one fold: what all of its stages share."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from drm_tf.data.description import Fold
from drm_tf.data.pipeline import Take
from drm_tf.data.records import Records
from drm_tf.models.model import Model
from drm_tf.training.devices import Devices
from drm_tf.training.feed import Feed, cached_feed
from drm_tf.training.takes import Takes


@dataclass(frozen=True)
class Workspace:
    """Where jobs read and write. Jobs in one workspace share finished stages and the cache."""

    records: Records
    run: Path
    cache: Path
    devices: Devices


@dataclass(frozen=True)
class Job:
    """`name` is its place in TensorBoard."""

    workspace: Workspace
    model: Model
    fold: str
    seed: int
    name: str

    @cached_property
    def clips(self) -> Fold:
        return self.workspace.records.description.fold(self.fold)

    @cached_property
    def takes(self) -> Takes:
        return Takes(self.workspace.records.description, self.model.settings)

    @cached_property
    def _class_counts(self) -> Counter[int]:
        return Counter(self.workspace.records.clips[clip].label for clip in self.clips.train)

    @property
    def majority(self) -> int:
        return self._class_counts.most_common(1)[0][0]

    @property
    def class_weights(self) -> list[float]:
        """They average 1 over the training clips."""
        counts, labels = self._class_counts, range(len(self.workspace.records.description.classes))
        if not self.model.settings.classification.balance_classes:
            return [1.0 for _ in labels]
        return [counts.total() / (len(counts) * max(counts[label], 1)) for label in labels]

    def feed(self, takes: Sequence[Take], trained: Collection[str], reads_pictures: bool) -> Feed:
        space = self.workspace
        return cached_feed(space.records, self.model, space.cache, takes, trained, reads_pictures)
