"""What one person's head camera sees: a textured scene, with the other person in front of it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from data_prep.synthetic.figure import Body, Figure
from data_prep.synthetic.movement import Joint, Person
from drm_tf.data.sampling import STORED_HEIGHT, STORED_WIDTH
from drm_tf.data.video.writing import Codec, write_video

FRAME_RATE = 10
_BIT_RATE = str(2 * FRAME_RATE * STORED_HEIGHT * STORED_WIDTH)
# Several times quicker than H.264. One thread gives the same pictures on any machine.
ENCODER = Codec("mpeg4", {"b": _BIT_RATE, "bt": _BIT_RATE, "qmin": "3", "g": "12", "threads": "1"})
FRAME_CENTRE = complex(STORED_WIDTH - 1, STORED_HEIGHT - 1) / 2
SCENE_WIDTH, SCENE_HEIGHT = 800, 480
# No head movement takes the view past the scene's edge from this far inside it.
MARGIN_X, MARGIN_Y = 240, 140
SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class View:
    """One person's side of a take.

    Attributes:
        scene: uint8 RGB `[height, width, 3]`.
        gaze: The point of the scene, `x + yj`, at the centre of the frame when the head rests.
        figure: The other person.
    """

    viewer: Person
    scene: np.ndarray
    gaze: complex
    figure: Figure

    @classmethod
    def draw(cls, viewer: Person, seed: int, subject: int, take: int) -> "View":
        """A subject has one scene and one body. Each take has its own spot and clothes.

        The action plays no part in this, so the look of a clip can't give away its label.
        """
        of_subject = np.random.default_rng([seed, subject, 0, viewer])
        of_take = np.random.default_rng([seed, subject, take, viewer])
        gaze = complex(
            of_take.uniform(MARGIN_X, SCENE_WIDTH - MARGIN_X),
            of_take.uniform(MARGIN_Y, SCENE_HEIGHT - MARGIN_Y),
        )
        figure = Figure.draw(Body.draw(of_subject), gaze, of_take)
        return cls(viewer, _paint_scene(of_subject), gaze, figure)

    def camera_pose(self, postures: np.ndarray) -> np.ndarray:
        """The `[2, 3]` map from the frame's pixels to the scene's, given `[person, joint]`."""
        head = postures[self.viewer]
        roll = np.exp(1j * head[Joint.TILT])
        origin = self.gaze + complex(head[Joint.TURN], head[Joint.NOD]) - roll * FRAME_CENTRE
        return np.array(
            [[roll.real, -roll.imag, origin.real], [roll.imag, roll.real, origin.imag]], np.float32
        )

    def frame(self, postures: np.ndarray) -> np.ndarray:
        """uint8 RGB `[160, 320, 3]`."""
        image = cv2.warpAffine(
            self.scene,
            self.camera_pose(postures),
            (STORED_WIDTH, STORED_HEIGHT),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        )
        self._paint_figure(image, postures)
        return image

    def mask(self, postures: np.ndarray) -> np.ndarray:
        """bool `[160, 320]`, true on the figure."""
        coverage = np.zeros((STORED_HEIGHT, STORED_WIDTH), np.uint8)
        self._paint_figure(coverage, postures, ink=[255])
        return coverage > 127

    def _paint_figure(
        self, image: np.ndarray, postures: np.ndarray, ink: list[int] | None = None
    ) -> None:
        strokes = self.figure.strokes(postures[1 - self.viewer])
        ends = np.array([(stroke.start, stroke.end) for stroke in strokes])
        to_frame = cv2.invertAffineTransform(self.camera_pose(postures))
        in_frame = cv2.transform(np.stack([ends.real, ends.imag], axis=-1), to_frame)
        fixed_point = np.rint(in_frame * 2**SUBPIXEL_BITS).astype(int).tolist()
        for stroke, (start, end) in zip(strokes, fixed_point, strict=True):
            color = ink or stroke.color.tolist()
            cv2.line(image, start, end, color, round(stroke.width), cv2.LINE_AA, SUBPIXEL_BITS)


def _paint_scene(random: np.random.Generator) -> np.ndarray:
    """Muted panels under blotches of several sizes, so that every patch shows its motion."""
    size = (SCENE_WIDTH, SCENE_HEIGHT)

    def shades(*shape: int) -> np.ndarray:
        """Mostly light and dark, with a little colour."""
        return random.normal(0, 1, (*shape, 1)) + random.normal(0, 0.35, (*shape, 3))

    scene = np.zeros((SCENE_HEIGHT, SCENE_WIDTH, 3), np.float32)
    for shade in 30 * shades(220):
        left, top = random.integers(-40, size)
        width, height = random.integers(12, 90, 2)
        scene[max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)] = shade
    for cell, contrast in ((64, 14), (24, 14), (10, 16)):
        blotches = contrast * shades(SCENE_HEIGHT // cell, SCENE_WIDTH // cell)
        scene += cv2.resize(blotches.astype(np.float32), size, interpolation=cv2.INTER_CUBIC)
    wall = random.uniform(105, 150) + random.uniform(-14, 14, 3)
    return np.clip(cv2.GaussianBlur(scene, (0, 0), 1.2) + wall, 0, 255).astype(np.uint8)


def write_footage(target: Path, frames: Iterable[np.ndarray]) -> None:
    write_video(target, frames, FRAME_RATE, ENCODER)
