"""The whole job from Python. The commands call these, and their flags are these arguments.

Each function imports what it needs when it is called, so that `import drm_tf` takes no time.
"""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, overload

from drm_tf import files, places
from drm_tf.errors import UserError
from drm_tf.native_output import start_tensorflow
from drm_tf.progress import say
from drm_tf.usage import bare_flag, option

if TYPE_CHECKING:
    from drm_tf.config import Recipe
    from drm_tf.data.description import Description
    from drm_tf.evaluation.agreement import Agreement
    from drm_tf.evaluation.summary import ScoreSummary
    from drm_tf.models import DualRelationModel
    from drm_tf.runs.estimate import Estimate
    from drm_tf.runs.run import Run
    from drm_tf.runs.training_data import TrainingData
    from drm_tf.serving.card import Card

PathLike: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class PreparedRecords:
    """What `prepare` wrote. It can stand wherever the path of its folder can."""

    folder: Path
    description: "Description"

    def __fspath__(self) -> str:
        return str(self.folder)


@dataclass(frozen=True)
class ExportedVersion:
    """What `export` wrote. It can stand wherever the path of its folder can."""

    folder: Path
    card: "Card"

    def __fspath__(self) -> str:
        return str(self.folder)


def prepare(
    source: PathLike | None = None,
    out: PathLike | None = None,
    *,
    dataset: str | None = None,
    segmenter: PathLike | None = None,
    **reading: Any,
) -> PreparedRecords:
    """Writes TFRecords of frames and masks, which the paper's model needs.

    Args:
        source: Class folders, a list, or annotation files. By default `data/raw/<dataset>`.
        out: By default `data/records/<dataset>`.
        dataset: A built-in data set, such as "pev", or any name for your own video.
        reading: How the source is read, such as `tier="gesture"`: see docs/your-data.md.
    """
    from data_prep.options import BUILTIN, to_reading

    found, folder = _path(source), _path(out)
    # Given only a folder to write, generated videos are kept inside it.
    if not (dataset == "synthetic" and folder):
        found = places.place(found, dataset, places.SOURCES, f"{bare_flag('--source')}")
    folder = folder or places.RECORDS / (dataset or places.name_of(found or Path()))
    asked = to_reading(found, dataset, reading)
    start_tensorflow()
    from data_prep.build import build

    builtin, model = reading.get("masks") == BUILTIN, _path(segmenter)
    description = build(out=folder, builtin_masks=builtin, segmenter=model, **vars(asked))
    return PreparedRecords(folder, description)


@overload
def train(*paths: PathLike | None, dry_run: Literal[False] = False, **others: Any) -> "Run": ...
@overload
def train(*paths: PathLike | None, dry_run: Literal[True], **others: Any) -> "Estimate": ...
def train(  # type: ignore[misc]
    source: PathLike | None = None,
    run: PathLike | None = None,
    *,
    dataset: str | None = None,
    records: PathLike | None = None,
    preset: str | None = None,
    gin_file: PathLike | Sequence[PathLike] = (),
    gin_param: str | Sequence[str] = (),
    fold: int | str | None = None,
    seed: int | None = None,
    start_from: PathLike | None = None,
    describe: Mapping[str, str] | None = None,
    cache: PathLike | None = None,
    device: str = "auto",
    dry_run: bool = False,
    scheduler: str | None = None,
    **reading: Any,
) -> "Run | Estimate":
    """Trains a model and scores its folds. Call it again to resume, or after the data changed.

    Args:
        source: Class folders, a list or annotation files, or else a folder of records.
        run: The folder to write. By default `runs/<dataset>`, or one named after the source.
        preset: By default "modern", or "paper" for the records of a built-in data set.
        fold: A number from 1, or "final". By default all.
        describe: A few English words for a class, as in `{"shake": "shaking hands"}`.
        cache: The store of features (default `data/features`), or the paper's model's cache.
        dry_run: Time a little of the job, return its hours, memory and disk, and leave no run.
        scheduler: The address of a Dask cluster on which to analyse whole recordings.
        reading: How a source is read, such as `tier="gesture"`: see docs/your-data.md.
    """
    from drm_tf.config import MODERN, PAPER, Recipe
    from drm_tf.data.description import read_description
    from drm_tf.runs import run as runs
    from drm_tf.runs.estimate import Estimate
    from drm_tf.runs.training_data import TrainingData, is_closed

    recipe = Recipe(preset, list(map(_path, _listed(gin_file))), _listed(gin_param))  # type: ignore[arg-type]
    recipe.check()
    data = TrainingData.locate(_path(source), _path(records), _path(run), dataset, reading)
    asked, earlier = None if fold is None else str(fold), _path(start_from)
    existing = runs.Run.at(data.run)
    if existing and is_closed(existing, data, asked):
        return Estimate({}, 0, 0) if dry_run else existing
    is_built_in = not data.source and read_description(data.records).dataset != runs.OWN_DATA
    settings, preset = runs.choose_settings(
        recipe, PAPER if is_built_in else MODERN, data.run, earlier
    )
    if scheduler and not (settings.is_fitted and data.source):
        from drm_tf.features.filling import only_for_recordings

        raise only_for_recordings()
    if describe or settings.names.descriptions:
        from drm_tf.fitting.names import described

        settings = described(settings, describe or {})
    if not settings.is_fitted:
        return _train_stages(
            data, recipe, preset, asked, seed, earlier, _path(cache), device, dry_run
        )
    if earlier:
        raise runs.no_warm_start()
    if seed is None:
        seed = existing.description.seed if existing else 0
    is_own = existing and existing.description.settings.is_fitted
    if existing and is_own and (listed := runs.differences(existing.description, settings, seed)):
        raise runs.started_differently(data.run, listed)
    if existing and not existing.description.settings.is_modern:
        raise runs.started_differently(data.run, ["it holds the paper's model"])
    from data_prep.options import to_reading
    from drm_tf.data.records import Records
    from drm_tf.evaluation.summary import tested_folds
    from drm_tf.features.store import Store
    from drm_tf.fitting.dry_run import ModernDryRun
    from drm_tf.fitting.train import ModernJob

    store = Store(_path(cache) or places.FEATURES)
    job = ModernJob(data.run, settings, preset, seed, asked, store, scheduler)
    rehearsal = ModernDryRun(settings, fits=1 if asked else None)
    if data.source:
        if "masks" in data.reading:
            raise UserError(f"The modern model uses no masks. Leave out {option('--masks')}.")
        options = data.reading | {"dataset": data.dataset}
        footage = to_reading(data.source, data.dataset, data.reading | {"seed": seed})
        if dry_run:
            return rehearsal.on_source(footage)
        fitted = job.on_source(footage, options)
    elif dry_run:
        return rehearsal.on_records(Records(data.records))
    else:
        fitted = job.on_records(Records(data.records))
    if tested_folds(fitted):
        evaluate(fitted)
    return fitted


def evaluate(
    model: PathLike,
    source: PathLike | None = None,
    *,
    out: PathLike | None = None,
    show_frames: bool = False,
    unseen: str | Sequence[str] = (),
    cache: PathLike | None = None,
    **reading: Any,
) -> "ScoreSummary":
    """Scores a run on its test folds, or a run or an export on other video, and writes a report.

    Args:
        out: The report's folder. By default the run, or for other video a folder in `reports/`.
        show_frames: Put frames of the mistakes in the report, though they may show people.
        unseen: Clips or recordings that only look like the model's own.
        reading: How the source is read, as for `train`.
    """
    from drm_tf.evaluation.report import write_report
    from drm_tf.evaluation.summary import summarize as summary_of
    from drm_tf.experiments.tested import tested_by_folds, tested_on

    folder, found, asked = Path(model).expanduser(), _path(source), _path(out)
    if asked:
        files.claim_folder(asked, "report")
    if found:
        tests, folder = tested_on(folder, found, _listed(unseen), _path(cache), reading)
    else:
        tests = tested_by_folds(folder, [*reading, *["unseen"] * bool(unseen)])
    summary = summary_of(tests)
    try:
        report = write_report(tests, summary, asked or folder, show_frames)
    except OSError as error:
        if asked or error.errno not in files.READ_ONLY:
            raise
        folder = Path(tempfile.mkdtemp(prefix="drm-report-"))
        report = write_report(tests, summary, folder, show_frames)
    say(f"Report: {report}")
    return summary


def agree(
    first: PathLike, second: PathLike, *, unseen: str | Sequence[str] = (), **reading: Any
) -> "Agreement":
    """How well two coders agree, over the time that both coded.

    Args:
        first, second: Each is an annotation file, a list, a timeline, or a folder of them.
        unseen: Recordings that only look like those that a timeline's model was trained on.
        reading: How people's labels are read, as for `train`.
    """
    from data_prep.options import to_reading
    from drm_tf.experiments.coders import agreement_of

    one, other = (to_reading(_path(each), None, reading) for each in (first, second))
    return agreement_of(one.request, other.request, one.skip_bad, _listed(unseen))


def summarize(
    *sources: PathLike,
    out: PathLike | None = None,
    bin: float | None = None,
    within: float | None = None,
    **reading: Any,
) -> Path:
    """Writes a study's tables, and returns their folder, which is `out/tables`.

    Args:
        sources: Annotation files, lists, timelines, or folders of them. Where a person has coded
            a stretch, her labels take the model's place.
        out: By default the folder of the timelines, or else one in `reports/`.
        bin: The seconds in each time bin of the summary. By default it is of whole recordings.
        within: How many seconds after a span's end another still follows it. By default 3.
        reading: How people's labels are read, as for `train`.
    """
    from data_prep.options import to_reading
    from drm_tf.experiments.study_labels import tables_of_sources
    from drm_tf.serving.outputs.table_settings import TableSettings

    asked, paths = to_reading(None, None, reading), [Path(each).expanduser() for each in sources]
    settings = TableSettings.of(bin, within)
    return tables_of_sources(paths, _path(out), asked.request, asked.skip_bad, settings)


def export(
    run: PathLike,
    out: PathLike | None = None,
    *,
    fold: int | str | None = None,
    device: str = "cpu",
) -> ExportedVersion:
    """Adds a checked SavedModel to `out`, by default `exports/<the run's name>`.

    Args:
        fold: By default the final model, else the lowest finished fold.
        device: Where it is checked.
    """
    from drm_tf.runs.origin import open_run

    opened = open_run(Path(run).expanduser())
    chosen = opened.choose_fold(None if fold is None else str(fold))
    start_tensorflow()
    from drm_tf.exporting.saved_model import export_run
    from drm_tf.serving.card import read_card
    from drm_tf.training.devices import use_device

    use_device(device)
    target = _path(out) or places.EXPORTS / opened.folder.resolve().name
    folder = export_run(opened, chosen, target, places.RECORDS)
    return ExportedVersion(folder, read_card(folder))


def load_model(run: PathLike, fold: int | str | None = None) -> "DualRelationModel":
    """A run's `keras.Model`, from uint8 RGB `[batch, 20, height, width, 3]` to logits.

    Args:
        fold: A number, or "final". By default the final model, else the lowest finished fold.
    """
    from drm_tf.runs.origin import open_run

    opened = open_run(Path(run).expanduser())
    start_tensorflow()
    from drm_tf.runs.weights import trained_model

    return trained_model(opened, None if fold is None else str(fold))


def _train_stages(
    data: "TrainingData",
    recipe: "Recipe",
    preset: str | None,
    fold: str | None,
    seed: int | None,
    start_from: Path | None,
    cache: Path | None,
    device: str,
    dry_run: bool,
) -> "Run | Estimate":
    """The paper's route. A source is written as records first."""
    from drm_tf.runs.run import Run

    if data.source:
        prepare(data.source, data.records, dataset=data.dataset, **data.reading)
    start_tensorflow()
    from drm_tf.training import train as stages
    from drm_tf.training.job import Workspace

    space = Workspace.open(data.records, data.run, cache, device, preset)
    if dry_run:
        return stages.dry_run(space, recipe, fold, seed, start_from)
    stages.train(space, recipe, fold, seed, start_from)
    return Run(data.run)


def _path(given: PathLike | None) -> Path | None:
    return None if given is None else Path(given).expanduser()


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | os.PathLike) else list(given)
