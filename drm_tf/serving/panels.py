"""One frame of an overlay: the mask, both kinds of motion and the probabilities, two by two."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from drm_tf import drawing
from drm_tf.data.sampling import STORED_HEIGHT as HEIGHT
from drm_tf.data.sampling import STORED_WIDTH as WIDTH
from drm_tf.drawing import INK, PADDING, PAPER, font, titled
from drm_tf.serving.outputs import fonts
from drm_tf.serving.runtime import Explanation

BAR, BAR_HEIGHT = (40, 110, 190), 17
# The local motion, in a panel's pixels, that gets the full colour. Fixed, so that frames compare.
FULL_SCALE = 8.0
KEY_RADIUS = 14


def compose(
    frame: np.ndarray,
    seen: Explanation,
    mask_title: str,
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
    top = [titled(masked, mask_title), titled(camera, "Camera's motion")]
    bottom = [titled(local, "Interactor's motion"), titled(bars, f"Classes at {seconds:.1f} s")]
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
        pen.text((44, top), f"{probabilities[index]:.0%}", INK, font(), anchor="ra")
        name, face = _lettering(classes[index])
        pen.text((52, top + font().getmetrics()[0]), name, INK, face, anchor="ls")
    return np.asarray(panel)


@cache
def _lettering(name: str) -> tuple[str, ImageFont.FreeTypeFont]:
    """Pillow draws a line in one font, so it takes one that has the whole name if there is one."""
    line = fonts.legible(name)
    return line, ImageFont.truetype(fonts.font_with(line) or fonts.USUAL, font().size)


def _pixel_grid(height: int, width: int) -> np.ndarray:
    """Each pixel's own (x, y), `[height, width, 2]`."""
    return np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)
