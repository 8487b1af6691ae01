"""A jointed figure, seen from the front and from the hips up, as round-ended strokes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from matplotlib.colors import hsv_to_rgb

from data_prep.synthetic.movement import Joint

DARK_SKIN, LIGHT_SKIN = np.array([125, 80, 55]), np.array([250, 210, 180])
FEATURES = np.array([25, 20, 20])
RESTING_SHOULDER = 0.22


class Stroke(NamedTuple):
    """A thick line with round ends. Points are complex, `x + yj`, with y down."""

    start: complex
    end: complex
    width: float
    color: np.ndarray


@dataclass(frozen=True)
class Body:
    """What a subject keeps from take to take."""

    size: float
    girth: float
    skin: np.ndarray
    hair: np.ndarray

    @classmethod
    def draw(cls, random: np.random.Generator) -> "Body":
        return cls(
            size=random.uniform(0.94, 1.05),
            girth=random.uniform(54, 64),
            skin=DARK_SKIN + random.random() * (LIGHT_SKIN - DARK_SKIN),
            hair=random.uniform(15, 110) * np.array([1, 0.7, 0.4]),
        )


@dataclass(frozen=True)
class Figure:
    """A body, dressed and standing somewhere, with the base of its neck at `neck`."""

    body: Body
    shirt: np.ndarray
    neck: complex

    @classmethod
    def draw(cls, body: Body, facing: complex, random: np.random.Generator) -> "Figure":
        """Stands near enough to the point `facing` that a pointing arm never leaves the view."""
        shirt = 255 * hsv_to_rgb(random.uniform([0, 0.75, 0.7], 1))
        return cls(body, shirt, facing + complex(random.uniform(-9, 9), random.uniform(-18, -10)))

    def strokes(self, posture: np.ndarray) -> list[Stroke]:
        """The figure in scene coordinates, from back to front, for one value per `Joint`."""
        parts = [
            *self._torso(),
            *self._head(posture[Joint.TURN], posture[Joint.NOD], posture[Joint.TILT]),
            *self._arm(1, posture[Joint.LEFT_SHOULDER], posture[Joint.LEFT_ELBOW]),
            *self._arm(-1, posture[Joint.RIGHT_SHOULDER], posture[Joint.RIGHT_ELBOW]),
        ]
        size = self.body.size
        return [
            Stroke(self.neck + size * start, self.neck + size * end, size * width, color)
            for start, end, width, color in parts
        ]

    def _torso(self) -> list[Stroke]:
        girth, half_stripe = self.body.girth, self.body.girth / 2 - 5
        stripes = [
            Stroke(complex(-half_stripe, y), complex(half_stripe, y), 7, 0.45 * self.shirt)
            for y in range(28, 170, 20)
        ]
        shoulders = Stroke(-22 + 12j, 22 + 12j, 24, self.shirt)
        return [Stroke(0.5j * girth, 170j, girth, self.shirt), shoulders, *stripes]

    def _head(self, turn: float, nod: float, tilt: float) -> list[Stroke]:
        # The figure faces the camera, so its right is the picture's left.
        gaze, lean = complex(-turn, nod), np.exp(-2j * tilt)
        skull = -20j + 0.15 * gaze
        face = skull + 0.2 * gaze
        upright = [
            Stroke(skull - 6j, skull, 42, self.body.hair),
            Stroke(skull + 2j, skull + 6j, 36, self.body.skin),
            Stroke(face - 7, face - 7, 6, FEATURES),
            Stroke(face + 7, face + 7, 6, FEATURES),
            Stroke(face - 4 + 11j, face + 4 + 11j, 5, 0.5 * self.body.skin),
        ]
        return [part._replace(start=lean * part.start, end=lean * part.end) for part in upright]

    def _arm(self, outward: int, lift: float, bend: float) -> list[Stroke]:
        """The arm on the picture's right if `outward` is 1, or on its left if it is -1."""
        lift += RESTING_SHOULDER
        shoulder = 25 * outward + 12j
        elbow = shoulder + 30j * np.exp(-1j * outward * lift)
        hand = elbow + 27j * np.exp(-1j * outward * (lift + bend))
        return [
            Stroke(shoulder, elbow, 23, 0.8 * self.shirt),
            Stroke(elbow, hand, 20, self.shirt),
            Stroke(hand, hand, 22, self.body.skin),
        ]
