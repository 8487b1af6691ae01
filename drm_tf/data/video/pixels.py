"""From a decoded picture to what a player shows: upright RGB in the ordinary range."""

import threading
from functools import cache
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter

from drm_tf.data.video.frames import VideoError

# In candelas a square metre (ITU-R BT.2408 and BT.2100).
HDR_WHITE = 203
PEAKS: dict[int, int] = {ColorTrc.ARIB_STD_B67: 1000, ColorTrc.SMPTE2084: 10_000}
BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)
DISPLAY_GAMMA = 2.4
# Colour matrices, by their numbers in ITU-T H.273. The second two say nothing.
BT709, UNSPECIFIED, RESERVED = 1, 2, 3
MATRIX_NAMES = {8: "YCgCo", 10: "BT.2020 with constant luminance", 14: "ICtCp"}
# Players such as mpv take an untagged picture for HD if it is larger than this either way.
MAX_SD_WIDTH, MAX_SD_HEIGHT = 1279, 576

_per_thread = threading.local()


class Display:
    """Shows every picture of a stream at the size, and the way up, that its first one asks for."""

    def __init__(self, first: av.VideoFrame, source: Path = Path("The stream")) -> None:
        self._source, self._size = source, (first.width, first.height)
        is_hd = first.width > MAX_SD_WIDTH or first.height > MAX_SD_HEIGHT
        self._untagged_matrix = BT709 if is_hd else UNSPECIFIED  # FFmpeg then takes BT.601.
        matrix = first.side_data.get("DISPLAYMATRIX")
        # The matrix takes (x, y) to (ax + cy, bx + dy). An angle alone would miss a mirror.
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5] if matrix else (1, 0, 0, 0, 1)
        self._transposed = abs(b) > abs(a)
        across, down = (c, b) if self._transposed else (a, d)
        self._flipped_axes = [axis for axis, scale in enumerate((down, across)) if scale < 0]

    def show(self, picture: av.VideoFrame) -> np.ndarray:
        """uint8 RGB `[height, width, 3]`. Any number of threads may call this."""
        image = self._to_rgb(picture)
        if picture.color_trc in PEAKS:
            image = _tone_map(image, picture.color_trc, picture.color_primaries)
        if self._transposed:
            image = cv2.transpose(image)
        for axis in self._flipped_axes:
            image = cv2.flip(image, axis)
        return image

    def _to_rgb(self, picture: av.VideoFrame) -> np.ndarray:
        if not hasattr(_per_thread, "reformatter"):
            _per_thread.reformatter = VideoReformatter()
        if picture.colorspace in (UNSPECIFIED, RESERVED):
            picture.colorspace = self._untagged_matrix
        try:
            # FFmpeg rounds differently on its way to RGB, and stored digests are of these pixels.
            bgr = _per_thread.reformatter.reformat(
                picture, *self._size, "bgr24", interpolation="BICUBIC", threads=1
            )
        except av.FFmpegError as error:
            matrix = MATRIX_NAMES.get(picture.colorspace, f"number {picture.colorspace}")
            raise VideoError(
                self._source,
                f"Its colours can't be converted to RGB: its colour matrix is {matrix}, and its "
                f"pixels are {picture.format.name}. Re-encode it with BT.709 colours.",
            ) from error
        return cv2.cvtColor(bgr.to_ndarray(), cv2.COLOR_BGR2RGB)


def _tone_map(image: np.ndarray, transfer: int, primaries: int) -> np.ndarray:
    light = cv2.LUT(image, _compressed_light(transfer))
    if primaries != ColorPrimaries.BT709:
        light = np.clip(cv2.transform(light, BT2020_TO_BT709), 0, 1)
    return cv2.convertScaleAbs(cv2.pow(light, 1 / DISPLAY_GAMMA), alpha=255)


@cache
def _compressed_light(transfer: int) -> np.ndarray:
    """Each code's light `[256]`, in 0 to 1. Reinhard's curve keeps mid-tones, and never clips."""
    signal = np.linspace(0, 1, 256)
    if transfer == ColorTrc.SMPTE2084:
        root = signal ** (1 / 78.84375)
        share = (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (16384 / 2610)
    else:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        share = np.where(signal <= 0.5, signal**2 / 3, bright) ** 1.2
    peak = PEAKS[transfer] / HDR_WHITE
    light = share * peak
    return (light * (1 + light / peak**2) / (1 + light)).astype(np.float32)
