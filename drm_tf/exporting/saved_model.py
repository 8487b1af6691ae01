"""`drm export`: a new version in the layout that TensorFlow Serving reads, checked first."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from drm_tf import files
from drm_tf.data.sampling import FRAMES, STORED_HEIGHT, STORED_WIDTH
from drm_tf.data.storage import to_uint8
from drm_tf.errors import UserError
from drm_tf.evaluation.familiarity import Familiarity
from drm_tf.exporting.card_scores import card_scores
from drm_tf.models import DualRelationModel
from drm_tf.progress import say
from drm_tf.runs.run import BACKBONE_FILE, GRAPHS, Run, RunDescription, fold_folder
from drm_tf.runs.seen import SEEN_FILE, seen_by
from drm_tf.runs.signatures import answers, prepared, signatures_of
from drm_tf.runs.weights import trained_model
from drm_tf.serving.card import (
    EXTRAS,
    LITE_GRAPHS,
    LITE_HEAD,
    card_of,
    remove_earlier_names,
    write_card,
)
from drm_tf.serving.recognizer import Recognizer

CHECKED_BATCH_SIZES = (1, 3)
# GPUs round the inputs of products to 10 bits.
TOLERANCE, GPU_TOLERANCE = 1e-3, 0.05
# Of the features' length. X-CLIP in 8 bits strays by about half of this.
EIGHT_BIT_TOLERANCE = 0.4


def export_run(run: Run, fold: str | None, out: Path, near: Path | None = None) -> Path:
    """Adds a version to `out`, and returns its folder. Earlier versions stay.

    Args:
        near: Where the records of a run in format 1 may be. See `seen_by`.
    """
    fold = run.choose_fold(fold)
    card, model = card_of(run, fold), trained_model(run, fold)
    # A fold may lack one of its run's tiers.
    described = replace(run.description, data=replace(run.description.data, tiers=card.tiers))
    with files.own_folder(out, "export"):
        versions = [int(path.name) for path in out.iterdir() if path.name.isdecimal()]
        folder = out / str(max(versions, default=0) + 1)
        with files.publish(folder) as scratch:
            _save(model, described, scratch)
            write_card(scratch, replace(card, scores=card_scores(run, fold)))
            files.write_json(scratch / EXTRAS / SEEN_FILE, seen_by(run, fold, near))
            if familiarity := Familiarity.load(fold_folder(run.folder, fold)):
                familiarity.save(scratch / EXTRAS)
            exported = tf.saved_model.load(str(scratch))
            check_export(exported.signatures, model, described)
            if run.description.settings.is_fitted:
                without_weights = shutil.ignore_patterns(BACKBONE_FILE)
                shutil.copytree(run.folder / GRAPHS, scratch / LITE_GRAPHS, ignore=without_weights)
                shutil.copyfile(run.model_file(fold), scratch / LITE_HEAD)
                check_litert(exported.signatures, scratch)
        _link_newest(out, folder)
        remove_earlier_names(out)
    return folder


def _save(model: DualRelationModel, run: RunDescription, folder: Path) -> None:
    module, signatures = signatures_of(model, run)
    try:
        tf.saved_model.save(module, str(folder), signatures)
    except tf.errors.OpError as error:
        raise OSError(f"Could not write the SavedModel: {error.message}") from error


def check_litert(exported: Mapping[str, Any], folder: Path) -> None:
    """Stops unless the 8-bit graphs see what the SavedModel sees, and says how near they are."""
    models, clips = Recognizer(folder).models, _moving_patterns(max(CHECKED_BATCH_SIZES))
    by_clip = [[lite.extract(list(map(lite.prepare, clip))) for lite in models] for clip in clips]
    by_tier = list(map(np.stack, zip(*by_clip, strict=True)))
    ours = np.concatenate(by_tier, axis=-1)
    theirs = exported["extract"](frames=tf.constant(clips))["features"].numpy()
    if np.linalg.norm(ours - theirs) > EIGHT_BIT_TOLERANCE * np.linalg.norm(theirs):
        raise UserError(
            "The export's LiteRT graphs see other features than its SavedModel, so it was "
            "discarded. If your backbone's code has changed, train a new run."
        )
    found, difference = exported["classify"](features=tf.constant(theirs)), 0.0
    for lite, own in zip(models, by_tier, strict=True):
        key = f"{lite.card.tier.name}/probabilities" if len(models) > 1 else "probabilities"
        difference = max(difference, np.abs(lite.classify_features(own) - found[key]).max())
    say(
        "The SavedModel's backbone is float32, and LiteRT's is 8-bit. On generated clips, their "
        f"probabilities differ by {difference:.3f} at most."
    )


def check_export(
    exported: Mapping[str, Any], model: DualRelationModel, run: RunDescription
) -> None:
    """Stops unless every signature, loaded from disk, gives what the checkpoint's model gives."""
    clips = _moving_patterns(max(CHECKED_BATCH_SIZES))
    # On the CPU, so that an export checked on a GPU is compared across devices.
    with tf.device("CPU"):
        expected = [_reference(model, run, clip) for clip in clips]
    tolerance = GPU_TOLERANCE if tf.config.get_visible_devices("GPU") else TOLERANCE
    for size in CHECKED_BATCH_SIZES:
        frames = tf.constant(clips[:size])
        results = {
            "serving_default": exported["serving_default"](frames=frames),
            "explain": exported["explain"](frames=frames),
            "classify": exported["classify"](**exported["extract"](frames=frames)),
        }
        for signature, outputs in results.items():
            for name in (key for key in outputs if not key.endswith("label")):
                wanted = np.concatenate([each[name] for each in expected[:size]])
                if not np.allclose(outputs[name], wanted, rtol=tolerance, atol=tolerance):
                    raise UserError(
                        f"The export's {signature} gives other {name} than the checkpoint at "
                        f"batch size {size}, so it was discarded. Please report this, with the "
                        "versions in run.json."
                    )


def _reference(
    model: DualRelationModel, run: RunDescription, clip: np.ndarray
) -> dict[str, np.ndarray]:
    found = model.encode({"frames": prepared(tf.constant(clip), run)[None]}, explain=True)
    return {
        **answers(model.classify([found]), run.data),
        "masks": found["masks"][..., 0],
        "transforms": found["transforms"],
        "flow": found["local_flow"],
    }


def _moving_patterns(count: int) -> np.ndarray:
    """uint8 `[count, 20, 160, 320, 3]`: smooth noise, sliding at another speed in each clip."""
    noise = np.random.default_rng(0).uniform(0, 255, (count, 16, 32, 3))
    scenes = to_uint8(tf.image.resize(noise, (STORED_HEIGHT, STORED_WIDTH))).numpy()
    return np.array(
        [
            [np.roll(scene, speed * frame, axis=1) for frame in range(FRAMES)]
            for speed, scene in enumerate(scenes, 2)
        ]
    )


def _link_newest(out: Path, version: Path) -> None:
    """Lets `tf.saved_model.load(out)` find the newest version. One rename switches it over."""
    links = {"latest": version.name}
    links |= {name: f"latest/{name}" for name in ("saved_model.pb", "variables", "card.txt")}
    for name, target in links.items():
        # Some file systems have no links. The version is complete without them.
        with suppress(OSError), files.publish(out / name) as link:
            link.symlink_to(target)
