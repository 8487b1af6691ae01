"""Starting from another run's weights."""

from dataclasses import dataclass
from pathlib import Path

from drm_tf import files
from drm_tf.data.records import Records
from drm_tf.errors import UserError
from drm_tf.models import DualRelationModel
from drm_tf.runs import weights
from drm_tf.runs.run import RESULT_FILE, Run


@dataclass(frozen=True)
class WarmStart:
    run: Run
    fold: str
    digest: str
    seen: frozenset[str]

    @staticmethod
    def open(path: Path) -> "WarmStart":
        """`path` is a run, or one of the folders under its `folds/`."""
        names_fold = (path / RESULT_FILE).is_file()
        run = Run(path.resolve().parents[1] if names_fold else path)
        fold = run.choose_fold(path.resolve().name if names_fold else None)
        file, seen = run.model_file(fold), frozenset(run.result(fold).seen)
        return WarmStart(run, fold, files.sha256(file), seen)

    def refuse_leak(self, records: Records, fold: str) -> None:
        test = records.description.fold(fold).test
        if leaked := [clip for clip in test if records.clips[clip].digest in self.seen]:
            raise UserError(
                f"{self.run.model_file(self.fold).parent} was trained on "
                f"{len(leaked)} of fold {fold}'s test clips, "
                f"such as {leaked[0]}, so the score would mean nothing. Start from a run that "
                "never saw them, or train the final model (FOLD=final), which has no test clips."
            )

    def load_into(self, model: DualRelationModel, classes: tuple[str, ...]) -> None:
        """With other classes, the classifier keeps its fresh weights."""
        arrays, named = weights.fold_arrays(self.run, self.fold), model.named_weights()
        if classes != self.run.description.data.classes:
            fresh = set(map(id, model.head.classifier.weights))
            named = {name: weight for name, weight in named.items() if id(weight) not in fresh}
        weights.restore(named, arrays)
