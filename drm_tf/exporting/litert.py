"""Converts the backbone and the solver to LiteRT. `features.graphs` runs this as a process.

It takes a folder to write, and the settings as JSON on standard input. It prints what the user
should be told.
"""

import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path

import keras
import msgspec
import tensorflow as tf

from drm_tf import files
from drm_tf.errors import UserError
from drm_tf.features import graphs
from drm_tf.hub import PUBLISHED
from drm_tf.layers import MotionSolver
from drm_tf.models import modern
from drm_tf.models.building import build_backbone, modern_encoder
from drm_tf.models.encoders import DEEP_MAP, Tensors
from drm_tf.models.model import weights_of
from drm_tf.runs import weights
from drm_tf.runs.run import BACKBONE_FILE
from drm_tf.settings import Settings

UNCONVERTED = "LiteRT can't run this backbone, so TensorFlow will, which is slower to start."


def convert(settings: Settings, folder: Path) -> bool:
    """Writes the graphs of some looks and of one step. Returns whether the tower converted."""
    picture = (settings.input.height, settings.input.width, 3)
    grid = _save_tower(settings, picture, folder)
    solver = MotionSolver()

    def step(pictures: tf.Tensor) -> Tensors:
        found = modern.solve_steps(solver, pictures[None])
        found["movement"] = modern.movement(found["fields"], grid)
        return {name: values[0] for name, values in found.items()}

    _save(step, (2, *picture), [], folder / "solver")
    _convert_to(folder / "solver", folder / graphs.SOLVER, eight_bits=False)
    try:
        _convert_to(folder / graphs.UNCONVERTED_TOWER, folder / graphs.TOWER, eight_bits=True)
        graphs.Graph(folder / graphs.TOWER, 1)(tf.zeros((2, *picture), tf.uint8).numpy())
        shutil.rmtree(folder / graphs.UNCONVERTED_TOWER)
    except Exception:  # The converter's errors share no base class.
        (folder / graphs.TOWER).unlink(missing_ok=True)
    shutil.rmtree(folder / "solver")
    written = sorted(path for path in folder.rglob("*") if path.is_file())
    digest = files.fingerprint(list(map(files.sha256, written)))
    files.write_json(folder / graphs.GRAPHS_FILE, graphs.GraphsDescription(digest, *picture[:2]))
    return (folder / graphs.TOWER).exists()


def _save_tower(settings: Settings, picture: tuple[int, ...], folder: Path) -> tuple[int, ...]:
    """Returns the height and width of its grid of cells."""
    backbone = build_backbone(settings)
    modern_encoder(backbone)  # It refuses a backbone that lacks a map.
    backbone.load_pretrained(settings.backbone.weights)
    # The SavedModel needs float32 weights. Published ones can be fetched again.
    is_ours = type(backbone).__module__.startswith("drm_tf.")
    if not (is_ours and settings.backbone.weights in PUBLISHED):
        arrays = weights.snapshot(weights_of("backbone", backbone))
        weights.save(folder / BACKBONE_FILE, arrays)
    _save(
        lambda pictures: modern.look(backbone(pictures), backbone.channels),
        (None, *picture),
        backbone.variables,
        folder / graphs.UNCONVERTED_TOWER,
    )
    return tuple(backbone(tf.zeros((1, *picture), tf.uint8))[DEEP_MAP].shape[1:3])


def _save(
    function: Callable[[tf.Tensor], Tensors],
    shape: tuple[int | None, ...],
    variables: Sequence[keras.Variable],
    folder: Path,
) -> None:
    """Converting from a SavedModel takes half the memory that converting a function does."""
    module = tf.Module()
    module.weights = [each.value for each in variables]
    traced = tf.function(function, [tf.TensorSpec(shape, tf.uint8, "pictures")], autograph=False)
    tf.saved_model.save(module, str(folder), traced)


def _convert_to(saved: Path, target: Path, eight_bits: bool) -> None:
    converter = tf.lite.TFLiteConverter.from_saved_model(str(saved))
    # Weights become 8-bit, and so do activations as they come, which needs no calibration.
    converter.optimizations = [tf.lite.Optimize.DEFAULT] if eight_bits else []
    target.write_bytes(converter.convert())


if __name__ == "__main__":
    try:
        with redirect_stdout(sys.stderr):
            asked = msgspec.json.decode(sys.stdin.buffer.read(), type=Settings)
            is_converted = convert(asked, Path(sys.argv[1]))
    except (UserError, OSError) as error:
        print(error)
        sys.exit(1)
    print("" if is_converted else UNCONVERTED)
