"""`drm export`: a new version in the layout that TensorFlow Serving reads, checked first."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import tensorflow as tf

from drm_tf import files
from drm_tf.data.augmentation import resize_frames
from drm_tf.data.sampling import FRAMES, STORED_HEIGHT, STORED_WIDTH
from drm_tf.data.storage import decode_frame, encode_frame, to_uint8
from drm_tf.errors import UserError
from drm_tf.evaluation.familiarity import Familiarity
from drm_tf.models import DualRelationModel
from drm_tf.runs.run import Run, fold_folder
from drm_tf.runs.seen import SEEN_FILE, seen_by
from drm_tf.runs.weights import trained_model
from drm_tf.serving.card import EXTRAS, Card, remove_earlier_names, write_card
from drm_tf.serving.card_notes import card_mask_source, card_notes
from drm_tf.serving.card_scores import card_scores
from drm_tf.serving.signatures import save_model
from drm_tf.settings import InputSettings

CHECKED_BATCH_SIZES = (1, 3)
# GPUs round the inputs of products to 10 bits.
TOLERANCE, GPU_TOLERANCE = 1e-3, 0.05


def export(run: Run, fold: str | None, out: Path, near: Path | None = None) -> Path:
    """Adds a version to `out`, and returns its folder. Earlier versions stay.

    Args:
        near: Where the records of a run in format 1 may be. See `seen_by`.
    """
    fold = run.choose_fold(fold)
    model, settings = trained_model(run, fold), run.description.settings
    if not model.explains or model.views > 1 or model.encoder.inputs:
        raise UserError(
            "Baselines, the two-view model and pooling with reference masks are evaluated, not "
            "exported: an export labels one view from its frames alone."
        )
    with files.own_folder(out, "export"):
        versions = [int(path.name) for path in out.iterdir() if path.name.isdecimal()]
        folder = out / str(max(versions, default=0) + 1)
        with files.publish(folder) as scratch:
            save_model(model, settings, run.description.data.classes, scratch)
            write_card(scratch, _card(run, fold))
            files.write_json(scratch / EXTRAS / SEEN_FILE, seen_by(run, fold, near))
            if familiarity := Familiarity.load(fold_folder(run.folder, fold)):
                familiarity.save(scratch / EXTRAS)
            check_export(scratch, model, settings.input)
        _link_newest(out, folder)
        remove_earlier_names(out)
    return folder


def check_export(folder: Path, model: DualRelationModel, input_size: InputSettings) -> None:
    """Stops unless every signature, loaded from disk, gives what the checkpoint's model gives."""
    exported = tf.saved_model.load(str(folder)).signatures
    clips = _moving_patterns(max(CHECKED_BATCH_SIZES))
    # On the CPU, so that an export checked on a GPU is compared across devices.
    with tf.device("CPU"):
        expected = [_reference(model, input_size, clip) for clip in clips]
    tolerance = GPU_TOLERANCE if tf.config.get_visible_devices("GPU") else TOLERANCE
    for size in CHECKED_BATCH_SIZES:
        frames = tf.constant(clips[:size])
        results = {
            "serving_default": exported["serving_default"](frames=frames),
            "explain": exported["explain"](frames=frames),
            "classify": exported["classify"](**exported["extract"](frames=frames)),
        }
        for signature, outputs in results.items():
            for name in outputs.keys() - {"label"}:
                wanted = np.concatenate([each[name] for each in expected[:size]])
                if not np.allclose(outputs[name], wanted, rtol=tolerance, atol=tolerance):
                    raise UserError(
                        f"The export's {signature} gives other {name} than the checkpoint at "
                        f"batch size {size}, so it was discarded. Please report this, with the "
                        "versions in run.json."
                    )


def _reference(
    model: DualRelationModel, size: InputSettings, clip: np.ndarray
) -> dict[str, np.ndarray]:
    stored = tf.stack([decode_frame(encode_frame(frame)) for frame in clip])
    found = model.encode({"frames": to_uint8(resize_frames(stored, size))[None]}, explain=True)
    return {
        "probabilities": tf.nn.softmax(model.classify([found])),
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


def _card(run: Run, fold: str) -> Card:
    data, size = run.description.data, run.description.settings.input
    result = run.result(fold)
    return Card(
        classes=data.classes,
        background=data.background,
        sampling=data.sampling,
        clip_seconds=data.clip_seconds,
        input_height=size.height,
        input_width=size.width,
        dataset=data.dataset,
        fold=fold,
        training_clips=result.training_clips,
        mask_source=card_mask_source(data.mask_source),
        last_stage_kept=result.last_stage_kept,
        scores=card_scores(run, fold),
        caveats=card_notes(data.caveats, fold, data.classes),
        longest_seconds=data.longest_seconds,
        step=data.step,
        decoding=result.decoding,
        weights_sha256=files.sha256(run.model_file(fold)),
    )


def _link_newest(out: Path, version: Path) -> None:
    """Lets `tf.saved_model.load(out)` find the newest version. One rename switches it over."""
    links = {"latest": version.name}
    links |= {name: f"latest/{name}" for name in ("saved_model.pb", "variables", "card.txt")}
    for name, target in links.items():
        # Some file systems have no links. The version is complete without them.
        with suppress(OSError), files.publish(out / name) as link:
            link.symlink_to(target)
