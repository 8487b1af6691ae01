"""From a frame of any size to the picture that a model is given, without TensorFlow."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from drm_tf.data.sampling import JPEG_QUALITY, STORED_HEIGHT, STORED_WIDTH

# Runs store sketches that are made of these, so this can't change.
THUMBNAIL_SIZE = (8, 4)


@dataclass(frozen=True)
class Preparation:
    """A model prepares a frame as its training did.

    Attributes:
        as_records: Whether it learnt from records, whose frames are JPEGs of 160x320.
    """

    height: int
    width: int
    as_records: bool

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """uint8 RGB `[h, w, 3]` to `[height, width, 3]`."""
        if not self.as_records:
            return self.resize(image)
        bgr = cv2.cvtColor(shrink_by_area(image), cv2.COLOR_RGB2BGR)
        _, jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
        return self.from_jpeg(jpeg.tobytes())

    def from_jpeg(self, jpeg: bytes) -> np.ndarray:
        """From a frame of the records."""
        return self.resize(_decode(jpeg, cv2.IMREAD_COLOR_RGB))

    def resize(self, image: np.ndarray) -> np.ndarray:
        """By halves, which is several times as fast as by area, and aliases as little."""
        while image.shape[:2] != (self.height, self.width):
            height, width = image.shape[:2]
            size = max(width // 2, self.width), max(height // 2, self.height)
            image = cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)
        return image


def shrink_by_area(image: np.ndarray) -> np.ndarray:
    """uint8 `[h, w, 3]` to the records' 160x320, as `storage.shrink_frames` does in TensorFlow."""
    height, width = image.shape[:2]
    # OpenCV is exact only if both sides shrink, or both grow.
    grows = (max(width, STORED_WIDTH), max(height, STORED_HEIGHT))
    pixels: np.ndarray = image.astype(np.float32)
    for size in (grows, (STORED_WIDTH, STORED_HEIGHT)):
        if size != pixels.shape[1::-1]:
            pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    return (pixels + 0.5).astype(np.uint8)


def thumbnail(picture: np.ndarray) -> np.ndarray:
    """The mean grey of each of 8x4 cells, as float32 `[32]`, from uint8 RGB or grey."""
    grey = picture if picture.ndim == 2 else cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey.astype(np.float32), THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA).ravel()


def jpeg_thumbnails(jpegs: Iterable[bytes]) -> np.ndarray:
    # A JPEG holds the mean of each block of 8x8, so this decodes next to nothing.
    return np.array([thumbnail(_decode(jpeg, cv2.IMREAD_REDUCED_GRAYSCALE_8)) for jpeg in jpegs])


def _decode(jpeg: bytes, flags: int) -> np.ndarray:
    image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), flags)
    assert image is not None
    return image
