"""One frame of an overlay: the mask, both kinds of motion and the probabilities, two by two."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from drm_tf import drawing
from drm_tf.data.sampling import STORED_HEIGHT as HEIGHT
from drm_tf.data.sampling import STORED_WIDTH as WIDTH
from drm_tf.serving.exported import Explanation

TITLE_HEIGHT, BAR_HEIGHT, PADDING = 20, 17, 6
PAPER, INK, BAR = (24, 24, 28), (240, 240, 240), (40, 110, 190)
# The local motion, in a panel's pixels, that gets the full colour. Fixed, so that frames compare.
FULL_SCALE = 8.0
KEY_RADIUS = 14


def compose(
    frame: np.ndarray,
    seen: Explanation,
    classes: Sequence[str],
    probabilities: np.ndarray,
    seconds: float,
) -> np.ndarray:
    """uint8 RGB `[360, 640, 3]`, from a `[160, 320, 3]` frame and what the model made of it."""
    masked = drawing.tint_mask(frame, cv2.resize(seen.mask, (WIDTH, HEIGHT)))
    camera = drawing.flow_arrows(frame, _to_panel(_camera_motion(seen)))
    # The flow points back to the frame before, so the interactor moved the other way.
    local = _with_color_key(drawing.flow_colors(_to_panel(-seen.flow), FULL_SCALE))
    bars = _bars(classes, probabilities)
    top = [_titled(masked, "Interactor's mask"), _titled(camera, "Camera's motion")]
    bottom = [_titled(local, "Interactor's motion"), _titled(bars, f"Classes at {seconds:.1f} s")]
    return np.vstack([np.hstack(top), np.hstack(bottom)])


def _camera_motion(seen: Explanation) -> np.ndarray:
    """`[height, width, 2]`. The way back to the frame before is the way that the camera went."""
    pixels = _pixel_grid(*seen.mask.shape)
    return cv2.transform(pixels, seen.transform) - pixels


def _to_panel(flow: np.ndarray) -> np.ndarray:
    height, width = flow.shape[:2]
    return cv2.resize(flow, (WIDTH, HEIGHT)) * (WIDTH / width, HEIGHT / height)


def _with_color_key(panel: np.ndarray) -> np.ndarray:
    """Adds a wheel in which each colour lies in the direction that it stands for."""
    size = 2 * KEY_RADIUS + 1
    offsets = _pixel_grid(size, size) - KEY_RADIUS
    inside = np.linalg.norm(offsets, axis=-1) <= KEY_RADIUS
    corner = panel[PADDING : PADDING + size, PADDING : PADDING + size]
    corner[inside] = drawing.flow_colors(offsets, KEY_RADIUS)[inside]
    return panel


def _bars(classes: Sequence[str], probabilities: np.ndarray) -> np.ndarray:
    """The likeliest classes that fit, in the model's order so that their rows stay put."""
    panel = Image.new("RGB", (WIDTH, HEIGHT), PAPER)
    pen = ImageDraw.Draw(panel)
    shown = sorted(np.argsort(-probabilities)[: HEIGHT // BAR_HEIGHT])
    for row, index in enumerate(shown):
        top, length = row * BAR_HEIGHT, probabilities[index] * (WIDTH - 2 * PADDING)
        pen.rectangle((PADDING, top, PADDING + length, top + BAR_HEIGHT - 2), BAR)
        pen.text((44, top), f"{probabilities[index]:.0%}", INK, _font(), anchor="ra")
        pen.text((52, top), " ".join(classes[index].split()), INK, _font())
    return np.asarray(panel)


def _titled(panel: np.ndarray, title: str) -> np.ndarray:
    strip = Image.new("RGB", (WIDTH, TITLE_HEIGHT), PAPER)
    ImageDraw.Draw(strip).text((PADDING, TITLE_HEIGHT / 2), title, INK, _font(), anchor="lm")
    return np.vstack([np.asarray(strip), panel])


def _pixel_grid(height: int, width: int) -> np.ndarray:
    """Each pixel's own (x, y), `[height, width, 2]`."""
    return np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)


@cache
def _font() -> ImageFont.FreeTypeFont:
    # Pillow's own font has little beyond ASCII, and class names come in many scripts.
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 12)
