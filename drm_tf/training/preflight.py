"""Before a run starts or goes on: settings that fit the records, and that stay its own."""

import re
from dataclasses import replace

from drm_tf.data.description import Description, earlier_folder
from drm_tf.data.records import Records
from drm_tf.errors import UserError
from drm_tf.progress import say
from drm_tf.runs import run as runs
from drm_tf.settings import BASELINE_HEADS, Settings
from drm_tf.training.job import Workspace
from drm_tf.usage import option

RECORDING_VERSIONS = 4


def fit_to(space: Workspace, settings: Settings) -> Settings:
    """Settles what depends on the records and the devices."""
    description = space.records.description
    if settings.head.views > 1 and not description.second_view:
        raise UserError(
            "This model reads a second view, and the records have none. Write them with "
            f"{option('--second-view')}."
        )
    if settings.augmentation.flip is None:
        words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", " ".join(description.classes))
        names_side = any(re.fullmatch(r"(left|right)(wards?)?", word.lower()) for word in words)
        settings = replace(
            settings, augmentation=replace(settings.augmentation, flip=not names_side)
        )
    if description.step is not None:
        settings = _for_recordings(settings, space)
    if space.devices.workers > 1:
        # Only the chief writes, and the others would time out while it filled a cache.
        settings = replace(
            settings, training=replace(settings.training, cached_clips=0, pooled_versions=0)
        )
    return settings


def with_its_records(space: Workspace, run: runs.Run) -> Workspace:
    """Takes the run's earlier records, if only a later drm-tf has made today's differ."""
    today, wanted = space.records.description, run.description.data.fingerprint
    earlier = earlier_folder(space.records.folder, wanted)
    if wanted == today.fingerprint or not earlier.exists():
        return space
    own = Records(earlier)
    upgraded = own.description.format_version < today.format_version
    if not upgraded or _as_asked_for(own.description) != _as_asked_for(today):
        return space
    say(f"{space.run} goes on with the records that it was started on, in {earlier}.")
    return replace(space, records=own)


def refuse_other_run(space: Workspace, wanted: runs.RunDescription) -> None:
    if not (existing := runs.Run.at(space.run)):
        return
    found = existing.description
    differences = runs.differences(found, wanted.settings, wanted.seed)
    facts = {
        "the records' fingerprint": (found.data.fingerprint, wanted.data.fingerprint),
        "the hash of the weights to start from": (found.started_from, wanted.started_from),
    }
    differences += [
        f"{name} was {old}, is {new}" for name, (old, new) in facts.items() if old != new
    ]
    differences += [
        f"the code of your own {module} has changed"
        for module, code in wanted.own_code.items()
        if found.own_code.get(module, code) != code
    ]
    if differences:
        earlier = earlier_folder(space.records.folder, found.data.fingerprint)
        records = (
            f" (with {option('--records', earlier)})"
            if earlier.exists() and found.data.fingerprint != wanted.data.fingerprint
            else ""
        )
        raise runs.started_differently(space.run, differences, records)


def _for_recordings(settings: Settings, space: Workspace) -> Settings:
    """A window spans several pieces, so the head learns from cached features, and nothing after."""
    kept = {name: stage for name, stage in settings.stages.items() if name != "finetune"}
    on_frames = any(stage.classifies and not stage.trains_head_alone for stage in kept.values())
    if on_frames or settings.head.kind in BASELINE_HEADS or space.devices.workers > 1:
        raise UserError(
            "These records hold whole recordings, on which the head trains by itself, on one "
            "machine, and no baseline does. For this model, write clips with "
            f"{option('--no-background')}."
        )
    training = replace(settings.training, stages=tuple(kept))  # type: ignore[arg-type]
    if not (training.cached_clips or training.pooled_versions):
        training = replace(training, pooled_versions=RECORDING_VERSIONS)
    return replace(settings, training=training)


def _as_asked_for(records: Description) -> object:
    """What follows from the user's source and flags, however the videos were read."""
    labels = {clip.id: records.classes[clip.label] for clip in records.clips}
    tests = [set(fold.test) for fold in records.folds]
    return labels, records.sampling, records.mask_source, tests
