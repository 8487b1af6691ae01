"""Starting from another run's weights."""

from dataclasses import dataclass
from pathlib import Path

from drm_tf import files
from drm_tf.backbones import Backbone
from drm_tf.data.records import Records
from drm_tf.errors import UserError
from drm_tf.models import DualRelationModel
from drm_tf.models.model import MODULES, weights_of
from drm_tf.runs import weights
from drm_tf.runs.run import Run
from drm_tf.runs.seen import SeenFootage, seen_by
from drm_tf.usage import option


@dataclass(frozen=True)
class WarmStart:
    run: Run
    fold: str
    digest: str
    seen: SeenFootage

    @staticmethod
    def open(path: Path, records: Records) -> "WarmStart":
        run, fold = Run.with_fold(path)
        seen = seen_by(run, fold, records.folder.resolve().parent)
        return WarmStart(run, fold, files.sha256(run.model_file(fold)), seen)

    def refuse_leak(self, records: Records, fold: str) -> None:
        if leaked := self.seen.find(records, records.description.fold(fold).test):
            raise UserError(
                f"{self.run.model_file(self.fold).parent} was trained on "
                f"{len(leaked)} of fold {fold}'s test clips, "
                f"such as {leaked[0]}, so the score would mean nothing. Start from a run that "
                f"never saw them, or train the final model ({option('--fold', 'final')}), which "
                "has no test clips."
            )

    def load_backbone(self, backbone: Backbone) -> None:
        weights.restore(weights_of("backbone", backbone), weights.fold_arrays(self.run, self.fold))

    def load_into(self, model: DualRelationModel, classes: tuple[str, ...]) -> None:
        """All but the backbone. A classifier of other classes starts afresh."""
        named = model.named_weights(MODULES[1:])
        if classes != self.run.description.data.classes:
            fresh = set(map(id, model.head.classifier.weights))
            named = {name: weight for name, weight in named.items() if id(weight) not in fresh}
        weights.restore(named, weights.fold_arrays(self.run, self.fold))
