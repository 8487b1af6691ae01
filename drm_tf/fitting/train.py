"""The modern route from end to end: footage to features, and features to a run."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from data_prep.records.inspection import summary
from data_prep.selection import Reading
from drm_tf import files
from drm_tf.data.description import FINAL
from drm_tf.data.records import Records
from drm_tf.errors import UserError
from drm_tf.features.extractor import Extractor
from drm_tf.features.graphs import converted
from drm_tf.features.store import Store
from drm_tf.fitting.dataset import Dataset, from_records, from_source
from drm_tf.fitting.versions import Fitting
from drm_tf.progress import say
from drm_tf.runs import run as runs
from drm_tf.runs.origin import Origin, path_from, source_stamp
from drm_tf.runs.run import Run
from drm_tf.settings import RecordingSettings, Settings
from drm_tf.usage import option


@dataclass(frozen=True)
class ModernJob:
    """What to fit, and where.

    Attributes:
        fold: One fold, or None for all, and then the final model if the settings ask for it.
    """

    run: Path
    settings: Settings
    preset: str | None
    seed: int
    fold: str | None
    store: Store
    scheduler: str | None = None

    def on_source(self, reading: Reading, options: dict[str, Any]) -> Run:
        """`options` are those that gave the `reading`, for a rerun that doesn't repeat them."""
        with files.own_folder(self.run, "run"):
            root, source = reading.request.root, reading.read(self.run)
            graphs, step = self._graphs(), 1 / self.settings.recordings.rate
            extractor = Extractor(graphs, False)
            data = from_source(reading, source, extractor, self.store, step, self.scheduler)
            say(summary(data.description, reading.request.verbose))
            origin = Origin(path_from(self.run, root), options, items=data.items)
            videos = {origin.video(self.run, item) for item in data.items.values()}
            return self._fit(graphs, data, replace(origin, stamp=source_stamp(root, videos)))

    def on_records(self, records: Records) -> Run:
        if self.settings.recordings != RecordingSettings():
            raise UserError(
                "Records have a rate of their own, so recordings.rate would change nothing. Leave "
                f"it out, or train on the videos, with {option('--source')}."
            )
        with files.own_folder(self.run, "run"):
            graphs = self._graphs()
            data = from_records(records, Extractor(graphs, True), self.store)
            origin = Origin(path_from(self.run, records.folder), items=data.items)
            return self._fit(graphs, data, origin)

    def _graphs(self) -> Path:
        """A run keeps its own, so that all of its folds and versions have the same features."""
        own = self.run / runs.GRAPHS
        return own if own.exists() and Run.at(self.run) else converted(self.settings)

    def _fit(self, graphs: Path, data: Dataset, origin: Origin) -> Run:
        folds = data.description.fold_names([self.fold] if self.fold else [])
        if self.settings.training.final_model and not self.fold:
            folds.append(FINAL)
        described = runs.describe_run(self.settings, self.preset, self.seed, data.description, None)
        return Fitting(self.run, described, graphs, data, origin).fit(folds)
