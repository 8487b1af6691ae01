"""What a job of the paper's model would cost, from rehearsing each of its models on a few clips."""

import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import tensorflow as tf

from drm_tf import files
from drm_tf.data.cache import VALUE_BYTES
from drm_tf.data.pipeline import MEMORY_BUDGET_BYTES
from drm_tf.errors import UserError
from drm_tf.hardware import peak_memory
from drm_tf.progress import say
from drm_tf.runs import run as runs
from drm_tf.runs.estimate import Estimate
from drm_tf.training import stored_stages
from drm_tf.training.feed import cache_work, version_count
from drm_tf.training.folds import explaining_failures, train_one
from drm_tf.training.forecast import Forecast, Work
from drm_tf.training.job import STAGE, TRAINING, VALIDATION, Training, Workspace
from drm_tf.training.workload import Workload


def estimate(space: Workspace, trainings: Sequence[Training], made_of: str) -> Estimate:
    """Counts only what is unfinished. The rehearsals write to a temporary folder alone."""
    if space.devices.workers > 1:
        raise UserError("A dry run times one machine. Unset TF_CONFIG.")
    workload, forecast = Workload(trainings), Forecast()
    say(workload.describe(made_of))
    amounts, sizes, backbones = workload.amounts, dict[Work, int](), dict[str, int]()
    # Rows that begin alike share those stages only within one fold and seed.
    models = {each.work(TRAINING): each for each in workload.unfinished}.values()
    with tempfile.TemporaryDirectory(prefix="drm-dry-run-") as folder, explaining_failures():
        home = Path(folder)
        scratch = replace(space, parent=home, cache=home / "cache", forecast=forecast, caches={})
        for number, training in enumerate(models):
            say(f"Timing {training.name} on {space.devices}.")
            own = replace(scratch, run=home / runs.ROW_RUNS / str(number) / "run")
            rehearsal = replace(training, workspace=own, is_rehearsal=True)
            opened = set(scratch.caches)
            train_one(rehearsal)
            sizes |= _stored_bytes(rehearsal)
            for path in scratch.caches.keys() - opened:
                work = cache_work(scratch.caches[path].name, training.settings)
                sizes[work] = scratch.caches[path].values * VALUE_BYTES
                amounts[work] -= len(list((space.cache / path.name).glob("*.float16")))
            if not (training.workspace.run / runs.BACKBONE_FILE).exists():
                backbones[str(training.settings.backbone)] = files.size(
                    own.run / runs.BACKBONE_FILE
                )
    seconds: dict[str, float] = defaultdict(float)
    for work in sorted(+amounts, key=lambda work: work.part == trainings[0].work(TRAINING).part):
        seconds[work.part] += forecast.seconds_for(work, amounts[work])
    return Estimate(
        dict(seconds),
        peak_memory() + max((_held_features(each, sizes) for each in models), default=0),
        sum(amount * sizes.get(work, 0) for work, amount in (+amounts).items())
        + sum(backbones.values()),
        _card_memory(space),
        ("A stage that stops early takes less, and one that has begun is counted in full.",),
    )


def _stored_bytes(rehearsal: Training) -> dict[Work, int]:
    """A stage's weights and curves are kept twice: in the run, and in the cache."""
    run = rehearsal.workspace.run
    sizes = {rehearsal.work(TRAINING): files.size(runs.fold_folder(run, rehearsal.fold))}
    for stage in runs.Run(run).result(rehearsal.fold).stages:
        if curves := files.size(rehearsal.curves(stage.name)):  # Or else another row trained it.
            stored = files.size(stored_stages.folder_of(rehearsal, stage.name, stage.key))
            each = curves // len(stage.history)
            sizes[rehearsal.work(STAGE, stage.name)] = 2 * (stored + each)
            sizes[rehearsal.work(VALIDATION, stage.name)] = 2 * each
    return sizes


def _held_features(training: Training, sizes: dict[Work, int]) -> int:
    """The bytes of cached features that the head's stage keeps in memory."""
    settings = training.settings
    stages = [stage for stage in settings.stages.values() if stage.trains_head_alone]
    versions = max((version_count(training, stage) for stage in stages), default=0)
    rows = versions * len(training.clips.train) * settings.head.views
    size = rows * sizes.get(cache_work("features", settings), 0)
    return size if size <= MEMORY_BUDGET_BYTES else 0


def _card_memory(space: Workspace) -> int:
    cards = tf.config.list_logical_devices("GPU") if space.devices.kind == "GPU" else []
    peaks = [tf.config.experimental.get_memory_info(card.name)["peak"] for card in cards]
    return max(peaks, default=0)
