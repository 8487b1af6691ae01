"""Writing all of a timeline's files, and the tables, the JSON and the subtitles among them."""

import csv
import html
import io
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec

from drm_tf import files
from drm_tf.data.accounts import Annotation
from drm_tf.data.intervals import Interval
from drm_tf.data.receipts import own_stem, say_if_second, write_unless_edited
from drm_tf.data.video.frames import describe_loss
from drm_tf.errors import UserError
from drm_tf.serving.outputs.elan import to_eaf
from drm_tf.serving.outputs.links import relative_link, spells_whole_path
from drm_tf.serving.outputs.plot import to_png
from drm_tf.serving.outputs.review import review_files
from drm_tf.serving.outputs.saved_timelines import SavedTimeline, Scope
from drm_tf.serving.timeline import Timeline, class_totals
from drm_tf.wording import clock

# Only the spans are `.csv`, so that a script may take all files of that suffix.
SUFFIXES = ("csv", "classes.tsv", "probabilities.tsv", "vtt", "eaf", "png", "html", "json")


def write_timeline(
    timeline: Timeline,
    video: Path,
    folder: Path,
    annotation: Annotation | None = None,
    trained_on: Sequence[Interval] | None = None,
    inputs: str = "",
) -> Path:
    """Writes all the files, and returns their path without a suffix.

    An edited file is kept, and so is another model's timeline of this video.

    Args:
        annotation: People's labels, for the review page.
        trained_on: The time in the video that the model was trained on, if that is known.
        inputs: A hash of all that it was made from, by which `finished_stem` knows it again.
    """
    scope = Scope(
        None if spells_whole_path(video, folder) else relative_link(video, folder),
        tuple(replace(own.tier, classes=own.interactions) for own in timeline.tiers.values()),
        timeline.background,
        tuple(timeline.observed),
        None if trained_on is None else tuple(trained_on),
        inputs,
    )
    loss = {"loss": f"{video}: {describe_loss(timeline.gaps)}"} if timeline.gaps else {}
    summary = {"video": str(video), **summarize(timeline), **loss, "scope": scope}
    # Without the byte order mark, Excel reads class names in the local code page.
    by_tier = {own.tier: own.spans for own in timeline.tiers.values()}
    by_suffix = {
        "csv": to_csv(timeline).encode("utf-8-sig"),
        "classes.tsv": _class_table(timeline).encode("utf-8-sig"),
        "probabilities.tsv": _probability_table(timeline).encode("utf-8-sig"),
        "vtt": to_webvtt(timeline).encode(),
        "eaf": to_eaf(by_tier, video, folder, str(timeline.model)),
        "png": to_png(timeline, f"{video.name}, by the model {timeline.model}"),
    }

    def contents(stem: Path) -> dict[Path, bytes]:
        page = review_files(timeline, video, Path(f"{stem}.html"), annotation)
        others = {Path(f"{stem}.{suffix}"): content for suffix, content in by_suffix.items()}
        # The JSON says that the timeline is finished, so it is written last.
        last = msgspec.json.format(msgspec.json.encode(summary)) + b"\n"
        return others | page | {Path(f"{stem}.json"): last}

    return write_unless_edited(_usual_stem(video, folder), timeline.model.id, contents)


def finished_stem(video: Path, folder: Path, model_id: str, inputs: str) -> Path | None:
    """What `write_timeline` returned for these inputs, if all of its files are still there."""
    stem, _ = own_stem(usual := _usual_stem(video, folder), model_id)
    with suppress(UserError):
        is_whole = all(Path(f"{stem}.{suffix}").exists() for suffix in SUFFIXES)
        if is_whole and SavedTimeline.read(Path(f"{stem}.json")).scope.inputs == inputs:
            say_if_second(stem, usual)
            return stem
    return None


def _usual_stem(video: Path, folder: Path) -> Path:
    # The hash keeps apart videos of one name in different folders, in this call or a later one.
    return folder / f"{video.stem[:50]}-{files.fingerprint(video.resolve().as_uri())[:6]}"


def summarize(timeline: Timeline) -> dict[str, Any]:
    tiers = {
        name: {"threshold": own.threshold, "classes": _totals(own)}
        for name, own in timeline.tiers.items()
    }
    return {
        "model": timeline.model.name,
        "model_id": timeline.model.id,
        "seconds": round(timeline.seconds, 3),
        "window": round(timeline.window, 3),
        "threshold": timeline.threshold,
        "warning": timeline.warning,
        "unfamiliar_seconds": round(timeline.unfamiliar_seconds, 3),
        "classes": _totals(timeline),
        **({"tiers": tiers} if len(tiers) > 1 else {}),
        "gaps": [
            {"start": gap.start, "end": gap.healed, "lost_frames": gap.frames}
            for gap in timeline.gaps
        ],
        "spans": [asdict(span) for span in timeline.spans],
    }


def _totals(timeline: Timeline) -> dict[str, dict[str, float]]:
    found = class_totals(timeline.named_spans, timeline.interactions)
    return {name: {"count": count, "seconds": seconds} for name, (count, seconds) in found.items()}


def to_csv(timeline: Timeline) -> str:
    rows = [
        [span.start, span.end, files.spreadsheet_text(span.label), span.confidence, *tier]
        for own, tier in _with_tier_cells(timeline)
        for span in own.spans
    ]
    header = ["start", "end", "label", "confidence", *["tier"] * (len(timeline.tiers) > 1)]
    return _table(header, sorted(rows, key=itemgetter(0)), ",")


def _with_tier_cells(timeline: Timeline) -> list[tuple[Timeline, list[str]]]:
    """Tables have a last column for the tier only where there are several."""
    tiers = timeline.tiers
    return [(own, [files.spreadsheet_text(name)] * (len(tiers) > 1)) for name, own in tiers.items()]


def to_webvtt(timeline: Timeline) -> str:
    blocks = ["WEBVTT"]
    for span in timeline.named_spans:
        # A blank line would end the cue, and `<` would open a tag.
        label = html.escape(" ".join(span.label.split()), quote=False)
        blocks.append(f"{clock(span.start)} --> {clock(span.end)}\n{label} ({span.confidence:.0%})")
    return "\n\n".join(blocks) + "\n"


def _class_table(timeline: Timeline) -> str:
    rows = (
        [files.spreadsheet_text(name), *total, *tier]
        for own, tier in _with_tier_cells(timeline)
        for name, total in class_totals(own.spans, own.interactions).items()
    )
    return _table(["label", "count", "seconds", *["tier"] * (len(timeline.tiers) > 1)], rows, "\t")


def _probability_table(timeline: Timeline) -> str:
    moments = zip(timeline.unfamiliar, timeline.probabilities.round(4), strict=True)
    rows = (
        [round(moment * timeline.step, 3), int(unfamiliar), *probabilities.tolist()]
        for moment, (unfamiliar, probabilities) in enumerate(moments)
    )
    names = map(files.spreadsheet_text, timeline.classes)
    return _table(["seconds", "unfamiliar", *names], rows, "\t")


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]], delimiter: str) -> str:
    text = io.StringIO()
    table = csv.writer(text, delimiter=delimiter)
    table.writerow(header)
    table.writerows(rows)
    return text.getvalue()
