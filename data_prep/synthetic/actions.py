"""The classes, each as the gestures of one clip. Sides are random, so a flip keeps the label."""

from collections.abc import Callable
from functools import partial

from numpy.random import Generator

from data_prep.synthetic.movement import Gesture, Joint, Person

CLIP_SECONDS = 4.0
BACKGROUND = "idle"

# In the pair of classes about who moves first: how long each person moves, and the lag.
CUE_SECONDS, REPLY_LAG = 1.4, 0.8


def swing_head(random: Generator, joint: Joint, amount: float) -> list[Gesture]:
    start, end = _most_of_the_clip(random)
    amount *= _side(random) * random.uniform(0.9, 1.1)
    period = random.uniform(1.4, 1.7)
    return [Gesture(Person.WEARER, joint, amount, start, end, ease=0.3, period=period)]


def wave(random: Generator) -> list[Gesture]:
    start, end = _most_of_the_clip(random)
    side, period = _side(random), random.uniform(1.0, 1.3)
    shoulder, elbow = _arm(side)
    move = partial(Gesture, Person.PARTNER, start=start, end=end, ease=0.5)
    return [
        move(shoulder, random.uniform(1.5, 1.8)),
        move(elbow, 0.9),
        move(elbow, 0.6, period=period),
        move(Joint.TILT, 0.06 * side),
    ]


def point_and_turn(random: Generator, follows: bool) -> list[Gesture]:
    """The partner points to one side, and the wearer looks that way or the other."""
    start, end = _most_of_the_clip(random)
    side = _side(random)
    shoulder, _ = _arm(side)
    # They face each other, so the partner's right is the wearer's left.
    turn = (-side if follows else side) * random.uniform(38, 44)
    return [
        Gesture(Person.PARTNER, shoulder, random.uniform(1.25, 1.45), start, end, ease=0.5),
        Gesture(Person.PARTNER, Joint.TURN, 20 * side, start, end, ease=0.7),
        Gesture(Person.WEARER, Joint.TURN, turn, start + 0.3, end, ease=1.0),
    ]


def raise_arms(random: Generator) -> list[Gesture]:
    start, end = _most_of_the_clip(random)
    lift = random.uniform(1.9, 2.2)
    shoulders = Joint.LEFT_SHOULDER, Joint.RIGHT_SHOULDER
    return [Gesture(Person.PARTNER, joint, lift, start, end, ease=0.6) for joint in shoulders]


def cue_and_reply(random: Generator, leader: Person) -> list[Gesture]:
    """The partner raises both arms and the wearer nods once, in either order."""
    # The pair falls anywhere in the clip, so most start times occur in both orders.
    first = random.uniform(0, CLIP_SECONDS - CUE_SECONDS - REPLY_LAG)

    def move(person: Person, joint: Joint, amount: float) -> Gesture:
        start = first if person == leader else first + REPLY_LAG
        return Gesture(person, joint, amount, start, start + CUE_SECONDS, ease=0.6)

    lift = random.uniform(1.9, 2.2)
    return [
        move(Person.PARTNER, Joint.LEFT_SHOULDER, lift),
        move(Person.PARTNER, Joint.RIGHT_SHOULDER, lift),
        move(Person.PARTNER, Joint.NOD, -10),
        move(Person.WEARER, Joint.NOD, random.uniform(25, 30)),
    ]


def _most_of_the_clip(random: Generator) -> tuple[float, float]:
    return random.uniform(0.1, 0.5), CLIP_SECONDS - random.uniform(0.1, 0.5)


def _side(random: Generator) -> int:
    """1 for a person's right, -1 for their left."""
    return int(random.choice([-1, 1]))


def _arm(side: int) -> tuple[Joint, Joint]:
    if side > 0:
        return Joint.RIGHT_SHOULDER, Joint.RIGHT_ELBOW
    return Joint.LEFT_SHOULDER, Joint.LEFT_ELBOW


Action = Callable[[Generator], list[Gesture]]

RELATIONS: dict[str, Action] = {
    "turn_with_point": partial(point_and_turn, follows=True),
    "turn_against_point": partial(point_and_turn, follows=False),
    "partner_first": partial(cue_and_reply, leader=Person.PARTNER),
    "wearer_first": partial(cue_and_reply, leader=Person.WEARER),
}
ACTIONS: dict[str, Action] = {
    BACKGROUND: lambda random: [],
    "nod": partial(swing_head, joint=Joint.NOD, amount=16),
    "shake": partial(swing_head, joint=Joint.TURN, amount=18),
    "tilt": partial(swing_head, joint=Joint.TILT, amount=0.18),
    "wave": wave,
    **RELATIONS,
}
CLASSES = tuple(ACTIONS)
RELATION_CLASSES = tuple(RELATIONS)
# What each person can do alone, and so while the other does something else.
ACTS_BY_TIER: dict[str, dict[str, Action]] = {
    "wearer": {name: ACTIONS[name] for name in ("nod", "shake", "tilt")},
    "partner": {"wave": wave, "raise_arms": raise_arms},
}
