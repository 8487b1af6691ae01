"""A study's tables, in long form: every recording's spans, totals and pairs of classes."""

import csv
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import permutations
from pathlib import Path, PurePosixPath
from typing import Any

import filelock
from natsort import natsorted

from data_prep.sources.folder_names import people_in
from data_prep.sources.spelling import spelled_as_text
from data_prep.sources.video_files import recording_names
from drm_tf import files
from drm_tf.data.accounts import Account, below_shared_folder
from drm_tf.data.receipts import publish_keeping_edits
from drm_tf.evaluation.random_answers import Share
from drm_tf.progress import warn
from drm_tf.serving.outputs import study_rows as rows
from drm_tf.serving.outputs.saved_timelines import SavedTimeline
from drm_tf.serving.outputs.study_rows import ObservedTier, Row
from drm_tf.serving.outputs.table_settings import TABLES, TableSettings
from drm_tf.usage import bare_flag
from drm_tf.wording import some

MAX_PAIRS, EXCEL_ROWS = 10_000, 1_048_576
# What pandas, R or Excel would read as a missing value or a truth, in any case.
NOT_WORDS = {"na", "n/a", "#n/a", "#na", "<na>", "nan", "null", "none", "true", "false"}


def write_tables(
    folder: Path,
    timelines: Sequence[SavedTimeline] = (),
    people: Iterable[Account] = (),
    settings: TableSettings = TableSettings(),  # noqa: B008 (It is frozen.)
) -> Path:
    """Writes `folder/tables` and returns it, holding one recording's timeline at a time.

    Args:
        timelines: At most one for each video.
        people: Their labels take a timeline's place, on the tiers of the same names. Where two
            accounts have coded the same time, the earlier in this order wins. An answer about a
            single moment says nothing of a span's length, so it is passed over.
    """
    bin_seconds, within = settings.bin_seconds, settings.within
    by_model, by_people = {each.video: each for each in timelines}, defaultdict(list)
    for account in people:
        by_people[account.video.resolve()].append(account)
    classes = _classes(timelines, (each for own in by_people.values() for each in own))
    pairs = sum(len(one) * len(other) for one, other in permutations(classes.values(), 2))
    if pairs > MAX_PAIRS:
        warn(
            f"pairs.csv is empty, since there are {pairs:,} pairs of classes, and the limit is "
            f"{MAX_PAIRS:,}. Choose fewer with {bare_flag('--tier')} or {bare_flag('--label')}."
        )
    if len(models := sorted({each.model_id for each in timelines})) > 1:
        warn(f"The tables mix the models {some(models)}. The column `model` tells them apart.")
    places = below_shared_folder([*by_model, *by_people])
    names = recording_names(places.values())
    subjects = people_in({video: _folders(video, place) for video, place in places.items()})
    totals = "tier", "label", *(rows.BIN_COLUMNS if bin_seconds else ()), *rows.TOTAL_COLUMNS
    two_classes = "tier", "label", "other_tier", "other_label"
    headers = {
        "spans": rows.SPAN_COLUMNS,
        "summary": (*totals, *rows.OBSERVED_COLUMNS),
        "pairs": (*two_classes, *rows.PAIR_COLUMNS, *rows.OBSERVED_COLUMNS),
    }
    out = folder / TABLES
    out.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(out / files.LOCK), ExitStack() as stack:
        add_spans, add_totals, add_pairs = (
            stack.enter_context(_table(out / f"{name}.csv", header))
            for name, header in headers.items()
        )
        for video in natsorted(places, key=places.__getitem__):
            accounts, timeline = by_people.get(video, []), by_model.get(video)
            tiers = _observed(classes, accounts, timeline.account() if timeline else None)
            subject = next((each.subject for each in accounts if each.subject), None)
            about = (
                names[places[video]],
                subject or subjects.get(video, ""),
                f"model-{timeline.model_id}" if timeline else "",
            )
            add_spans(about, rows.span_rows(tiers))
            add_totals(about, rows.summary_rows(tiers, classes, bin_seconds))
            add_pairs(about, rows.pair_rows(tiers, classes, within) if pairs <= MAX_PAIRS else ())
    return out


def write_totals(tables: Path, rows: Iterable[tuple[str, str, Share, float, float]]) -> None:
    """Each row has a tier, a class, its corrected share, the model's, and the seconds observed."""
    header = ["tier", "label", "share", "low", "high", "guessed_share", "observed_seconds"]
    with csv_file(tables / "totals.csv") as table:
        table.writerow([*header, "random_answers"])
        for tier, label, share, *others in rows:
            numbers = share.value, share.low, share.high, *others, share.answers
            table.writerow([_as_text(tier), _as_text(label), *map(_as_number, numbers)])


@contextmanager
def csv_file(path: Path) -> Iterator[Any]:
    # Without the byte order mark, Excel reads names in the local code page.
    with (
        publish_keeping_edits(path) as scratch,
        scratch.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        yield csv.writer(file)


def _classes(timelines: Iterable[SavedTimeline], people: Iterable[Account]) -> dict[str, list[str]]:
    """Those of each tier, in the whole study."""
    found: dict[str, set[str]] = defaultdict(set)
    for tier in (tier for each in timelines for tier in each.scope.tiers):
        found[tier.name] |= set(tier.classes)
    for account in people:
        for name, recording in account.tiers.items():
            found[name] |= {*account.classes.get(name, ()), *(s.label for s in recording.spans)}
    return {name: natsorted(found[name]) for name in natsorted(found)}


def _folders(video: Path, place: str) -> Sequence[str]:
    """Where all videos lie in one folder, that one may still be a person's."""
    return PurePosixPath(place).parts[:-1] or [video.parent.name]


def _observed(
    tiers: Iterable[str], people: Sequence[Account], model: Account | None
) -> Mapping[str, ObservedTier]:
    return {
        name: ObservedTier.of(
            [each.tiers[name].without_answers() for each in people if name in each.tiers],
            model.tiers.get(name) if model else None,
            model.classes.get(name, ()) if model else (),
        )
        for name in tiers
    }


@contextmanager
def _table(
    path: Path, columns: Sequence[str]
) -> Iterator[Callable[[tuple[str, str, str], Iterable[Row]], None]]:
    """Yields a function that adds rows, given their recording, its subject and its model."""
    count, as_text = 1, cache(_as_text)

    def add(about: tuple[str, str, str], own: Iterable[Row]) -> None:
        nonlocal count
        recording, subject, model = map(_as_text, about)
        for row in own:
            cells = [as_text(c) if isinstance(c, str) else _as_number(c) for c in row]
            table.writerow([recording, subject, *cells, model])
            count += 1

    with csv_file(path) as table:
        table.writerow(["recording", "subject", *columns, "model"])
        yield add
    if count > EXCEL_ROWS:
        warn(f"{path} has {count:,} rows, of which Excel shows only {EXCEL_ROWS:,}. R reads all.")


def _as_text(name: str) -> str:
    return f"'{name}" if name.casefold() in NOT_WORDS else spelled_as_text(name)


def _as_number(value: float) -> str:
    return "" if math.isnan(value) else f"{abs(value):.6f}".rstrip("0").rstrip(".")
