"""What a model guessed, as its `.eaf` keeps it in a property, which ELAN saves as it found it."""

from dataclasses import dataclass

AUTHOR = "drm-tf"
PROPERTY = "drm-tf guesses"
# Marks a file of her answers. It holds no guess, and the time between its annotations is uncoded.
ANSWERS_PROPERTY = "drm-tf answers"
CHECKED_TIER = "checked"


@dataclass(frozen=True)
class GuessedTier:
    """`given` is the coder's tier that it is, or was split from. Times are milliseconds."""

    given: str
    spans: list[tuple[int, int, str]]


@dataclass(frozen=True)
class Guesses:
    """`checked` names the tier on which a person marks what she has checked."""

    tiers: dict[str, GuessedTier]
    checked: str = CHECKED_TIER
