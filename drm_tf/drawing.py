"""Pictures of masks and motion. Images are uint8 RGB `[height, width, 3]`, and motion is (x, y)."""

from functools import cache
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from matplotlib.colors import to_hex
from PIL import Image, ImageDraw, ImageFont

PAPER, INK = (24, 24, 28), (240, 240, 240)
TITLE_HEIGHT, PADDING = 20, 6
GREY_HUE = 7
TINT, TINT_OPACITY = np.array([0, 255, 255]), 0.55
ARROW_COLOR, ARROW_OUTLINE, ARROW_SPACING = (255, 230, 0), (0, 0, 0), 40


def tint_mask(frame: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Tints a frame cyan in proportion to a `[height, width]` mask in [0, 1]."""
    opacity = TINT_OPACITY * mask[..., None]
    return np.rint((1 - opacity) * frame + opacity * TINT).astype(np.uint8)


def flow_colors(flow: np.ndarray, full_scale: float) -> np.ndarray:
    """Shows `[height, width, 2]` motion with hue for direction: red is right, and cyan is left.

    Stillness is white, and a motion of `full_scale` pixels or more has the full colour.
    """
    x, y = flow[..., 0], flow[..., 1]
    hue = np.degrees(np.arctan2(y, x)) % 360
    saturation = np.minimum(np.hypot(x, y) / full_scale, 1)
    hsv = np.stack([hue, saturation, np.ones_like(hue)], axis=-1).astype(np.float32)
    return np.rint(255 * cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)).astype(np.uint8)


def flow_arrows(frame: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """Draws `[height, width, 2]` motion over a frame, as a grid of arrows at true length."""
    image = frame.copy()
    height, width = frame.shape[:2]
    for y in range(ARROW_SPACING // 2, height, ARROW_SPACING):
        for x in range(ARROW_SPACING // 2, width, ARROW_SPACING):
            tip = np.rint(flow[y, x] + (x, y)).astype(int).tolist()
            for color, thickness in ((ARROW_OUTLINE, 3), (ARROW_COLOR, 1)):
                cv2.arrowedLine(image, (x, y), tip, color, thickness, cv2.LINE_AA, tipLength=0.35)
    return image


def class_colour(index: int) -> str:
    """A CSS colour for each class: nine strong ones, and then nine pale. Grey is for no class."""
    hue = index % 9 + (index % 9 >= GREY_HUE)
    return to_hex(matplotlib.colormaps["tab20"](2 * hue + index // 9 % 2))


def titled(image: np.ndarray, title: str) -> np.ndarray:
    """Puts a line of text above an image."""
    strip = Image.new("RGB", (image.shape[1], TITLE_HEIGHT), PAPER)
    line = " ".join(title.split())
    ImageDraw.Draw(strip).text((PADDING, TITLE_HEIGHT / 2), line, INK, font(), anchor="lm")
    return np.vstack([np.asarray(strip), image])


@cache
def font() -> ImageFont.FreeTypeFont:
    # Pillow's own font has little beyond ASCII, and class names come in many scripts.
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 12)
