"""Choosing among the people who coded one video in a list."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from data_prep.clips import Request
from data_prep.notices import folded
from data_prep.sources.choices import choose, listing
from data_prep.sources.spelling import bare_label
from drm_tf.errors import UserError

UNNAMED = "unnamed"


class RatedRow(NamedTuple):
    """`says` is the same for two rows that give the same label to the same span."""

    video: str
    rater: str
    says: Hashable


def choose_rows(rows: Mapping[int, RatedRow], request: Request) -> list[int]:
    """The numbers of the rows to keep. Where a video has several raters, `--coding` must choose."""
    spellings: dict[str, str] = {}
    by_video: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, row in rows.items():
        rater = spellings.setdefault(bare_label(row.rater), row.rater or UNNAMED)
        by_video[row.video][rater].append(number)
    named = choose("--coding", request.coding, dict.fromkeys(spellings.values(), ""))

    kept, questions = [], []
    for video, raters in by_video.items():
        chosen = [numbers for rater, numbers in raters.items() if rater in named]
        accounts = {frozenset(rows[number].says for number in own) for own in raters.values()}
        if not chosen and len(accounts) > 1:
            remarks = {rater: f"({len(numbers)} row(s))" for rater, numbers in raters.items()}
            questions.append(
                f"{video}: It is coded by {len(raters)} raters. Choose one, or several to merge:"
                f"{listing('--coding', remarks)}"
            )
        kept += _merged(chosen or list(raters.values()), rows)
    if questions:
        raise UserError("\n".join(folded(questions, request.verbose)))
    return sorted(kept)


def _merged(raters: Sequence[Sequence[int]], rows: Mapping[int, RatedRow]) -> list[int]:
    """What two raters agree on counts once."""
    merged: list[int] = []
    for numbers in raters:
        said = {rows[number].says for number in merged}
        merged += [number for number in numbers if rows[number].says not in said]
    return merged
