"""What a user chooses about a study's tables. It is checked before any video is labelled."""

import math
from dataclasses import dataclass

from drm_tf.errors import UserError
from drm_tf.usage import bare_flag

TABLES = "tables"
MIN_BIN_SECONDS = 0.1


@dataclass(frozen=True)
class TableSettings:
    """Without `bin_seconds`, the summary is of whole recordings.

    Attributes:
        within: One span follows another if it starts up to so many seconds after that one's end.
    """

    bin_seconds: float | None = None
    within: float = 3.0

    @staticmethod
    def of(bin_seconds: float | None, within: float | None) -> "TableSettings":
        """From a user's, of which any may be missing or wrong."""
        if bin_seconds is not None and not MIN_BIN_SECONDS <= bin_seconds < math.inf:
            raise UserError(f"The bin is {bin_seconds:g} s. Give {MIN_BIN_SECONDS} s or more.")
        if within is not None and not 0 <= within < math.inf:
            raise UserError(f"{bare_flag('--within')} is {within:g} s. Give 0 s or more.")
        return TableSettings(bin_seconds, TableSettings.within if within is None else within)
