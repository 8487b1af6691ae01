"""The keys under which finished stages are stored and shared."""

from dataclasses import replace

from drm_tf import files
from drm_tf.models.model import MODULES
from drm_tf.runs.own_code import own_code
from drm_tf.settings import Settings, in_effect


def stage_keys(settings: Settings, *origin: object) -> dict[str, str]:
    """For each stage, a hash of its origin, the stages before, and only what it reads.

    Args:
        origin: What identifies the records, the fold, the seed and the initial weights.
    """
    training = settings.training
    key = files.fingerprint(
        origin,
        settings.input,
        settings.augmentation,
        settings.schedule,
        training.cached_clips,
        training.precision,
    )
    keys, code = {}, own_code(settings)
    for name, stage in settings.stages.items():
        reached = max(map(MODULES.index, stage.trains))
        modules = MODULES if stage.metric == "accuracy" else MODULES[: reached + 1]
        read = [in_effect(getattr(settings, section)) for section in modules]
        read += [
            in_effect(getattr(settings, term)) | {"weight": weight}
            for term, weight in settings.loss_weights(stage).items()
        ]
        if training.pooled_versions and stage.trains_head_alone:
            read.append({"pooled_versions": training.pooled_versions})
        if own := {module: code[module] for module in modules if module in code}:
            read.append(own)
        key = keys[name] = files.fingerprint(key, name, replace(stage, clips_per_pass=1), read)
    return keys
