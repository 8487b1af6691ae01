"""The one kind of error that commands report without a traceback."""

from collections.abc import Sequence

from drm_tf.usage import option


class UserError(Exception):
    """Something that the user can put right. The message gives the cause and the remedy."""


def problems_found(problems: Sequence[str]) -> UserError:
    """Every bad file and row at once."""
    listing = "".join(f"\n  {problem}" for problem in problems)
    return UserError(
        f"Found {len(problems)} problem(s):{listing}\n"
        f"Put them right and rerun, or leave them out with {option('--skip-bad')}."
    )
