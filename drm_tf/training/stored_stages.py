"""Finished stages: in the run's own folder, and in the cache, from which other runs take them."""

import zipfile
from functools import cache
from pathlib import Path

from drm_tf import files
from drm_tf.progress import say
from drm_tf.runs import weights
from drm_tf.runs.results import StageResult
from drm_tf.training.job import Job, Training

RESULT_FILE, WEIGHTS_FILE = "result.json", "weights.safetensors"
# Any other code may shape a stage. These only use what training has made.
AFTER_TRAINING = {"cli", "experiments", "exporting", "serving"}


def folder_of(training: Training, name: str, key: str) -> Path:
    return training.workspace.home / "stages" / f"{name}-{key}"


def exists(training: Training, name: str, key: str) -> bool:
    shared = _in_cache(training, name, key)
    own = folder_of(training, name, key) / RESULT_FILE
    return own.exists() or bool(shared and shared.exists())


def restore(job: Job, name: str, key: str) -> StageResult | None:
    """Gives the model a finished stage's weights, if this run or the cache has them."""
    folder = folder_of(job, name, key)
    if not (folder / RESULT_FILE).exists() and not _take_from_cache(job, name, key):
        return None
    remedy = f"Delete {folder} and rerun, to get that stage again."
    trained = job.model.named_weights(job.settings.stages[name].trains)
    weights.restore(trained, weights.load(folder / WEIGHTS_FILE, remedy))
    return files.read_json(folder / RESULT_FILE, StageResult)


def store(job: Job, result: StageResult) -> None:
    folder = folder_of(job, result.name, result.key)
    trained = job.model.named_weights(job.settings.stages[result.name].trains)
    weights.save(folder / WEIGHTS_FILE, weights.snapshot(trained))
    files.write_json(folder / RESULT_FILE, result)
    if shared := _in_cache(job, result.name, result.key):
        curves = job.curves(result.name).glob("events.*")
        with files.publish(shared) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            for path in (*curves, folder / WEIGHTS_FILE, folder / RESULT_FILE):
                archive.write(path, path.name)


def _take_from_cache(job: Job, name: str, key: str) -> bool:
    if not (shared := _in_cache(job, name, key)):
        return False
    try:
        with zipfile.ZipFile(shared) as archive:
            contents = {Path(each).name: archive.read(each) for each in archive.namelist()}
    except (OSError, EOFError, NotImplementedError, RuntimeError, ValueError, zipfile.BadZipFile):
        return False  # It is absent or damaged, so the stage is trained and stored afresh.
    for file, content in contents.items():  # The result comes last.
        place = job.curves(name) if file.startswith("events.") else folder_of(job, name, key)
        files.write_bytes(place / file, content)
    say(f"{job.name} {name}: taken, finished, from the cache")
    return True


def _in_cache(training: Training, name: str, key: str) -> Path | None:
    """A key doesn't know drm-tf's code, which may change between one run and the next."""
    space = training.workspace
    if space.devices.workers > 1:  # They might not all find the same.
        return None
    code = code_digest(Path(__file__).parents[1])
    return space.cache / "stages" / f"{name}-{files.fingerprint(key, code)}.zip"


@cache
def code_digest(package: Path) -> str:
    paths = sorted(package.rglob("*.py"))
    shaping = [path for path in paths if path.relative_to(package).parts[0] not in AFTER_TRAINING]
    return files.fingerprint(list(map(files.sha256, shaping)))
