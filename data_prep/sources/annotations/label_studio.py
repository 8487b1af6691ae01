"""Label Studio's JSON and JSON-MIN: ranges of frames, at the rate of the labelling config."""

import re
from collections import Counter
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import msgspec

from data_prep.sources.annotations.codings import (
    UNLABELLED,
    UNTIMED,
    Coding,
    Medium,
    Reading,
    shaped,
)
from data_prep.sources.video_files import without_video_suffix
from drm_tf.errors import UserError
from drm_tf.usage import bare_flag

TOOL = "Label Studio"
KIND = "timelinelabels"
RATE_FIELD = re.compile(r"(video|clip)?(fps|framerate|framespersecond)")
MAX_RATE = 10_000
UPLOAD_PREFIX = re.compile(r"(^|/)[0-9a-f]{8}-(?=[^/]+$)")


class _Range(msgspec.Struct):
    start: float | None = None
    end: float | None = None


class _Value(msgspec.Struct):
    ranges: list[_Range] | None = None
    timelinelabels: list[str] | None = None


class _Result(msgspec.Struct):
    type: str = ""
    from_name: str = ""
    value: Any = None


class _Annotation(msgspec.Struct):
    id: Any = None
    completed_by: Any = None
    was_cancelled: bool = False
    ground_truth: bool = False
    result: list[_Result] = []


class _Task(msgspec.Struct):
    data: dict[str, Any]
    annotations: list[_Annotation] = []


def read_label_studio(contents: Any, reading: Reading) -> list[Coding]:
    rows = shaped(contents if isinstance(contents, list) else [contents], list[dict], TOOL)
    codings = []
    repeats: Counter[tuple[Any, ...]] = Counter()
    tasks = [
        shaped(row if isinstance(row.get("data"), dict) else _from_min(row), _Task, TOOL)
        for row in rows
    ]
    for task in tasks:
        done = [each for each in task.annotations if not each.was_cancelled]
        chosen = [each for each in done if each.ground_truth] or done
        reading.left_out["cancelled annotation(s)"] += len(task.annotations) - len(done)
        reading.left_out["annotation(s) beside a ground truth"] += len(done) - len(chosen)
        reading.left_out["task(s) that nobody has annotated"] += not done
        media = _media(task.data)
        for annotation in chosen:
            who = annotation.completed_by
            name = f"annotator {who.get('id') if isinstance(who, dict) else who or 1}"
            repeats[name, *media] += 1
            count = repeats[name, *media]
            codings.append(Coding(media, name=name if count == 1 else f"{name} ({count})"))
            for result in annotation.result:
                _add(codings[-1], result, _rate(task, reading), reading)
    return codings


def _rate(task: _Task, reading: Reading) -> float:
    """A task's own rate, which a config takes with `frameRate="$fps"`, or else the user's."""
    own = set()
    for key, value in task.data.items():
        if RATE_FIELD.fullmatch(re.sub(r"[\W_]", "", key.lower())):
            with suppress(TypeError, ValueError, OverflowError):
                if 1 / MAX_RATE <= (rate := float(value)) <= MAX_RATE:
                    own.add(
                        max(rate, 1 / rate)
                    )  # Label Studio takes less than 1 as a frame's length.
    if len(own) == 1:
        reading.own_rates.update(own)
        return own.pop()
    if not reading.frame_rate:
        raise UserError(
            f"{reading.path} counts frames, and doesn't say at what rate for every task. It is the "
            "frameRate of the Video tag in Label Studio's labelling config, and not the video's "
            f"own. Give it as {bare_flag('--frame-rate', 'R')}, or "
            f"{bare_flag('--frame-rate', '24')} if the config has none."
        )
    return reading.frame_rate


def _add(coding: Coding, result: _Result, rate: float, reading: Reading) -> None:
    if result.type != KIND:
        reading.left_out["result(s) that are not timeline labels"] += 1
        return
    value = shaped(result.value or {}, _Value, TOOL)
    if not value.timelinelabels:
        reading.left_out[UNLABELLED] += 1
        return
    for frames in value.ranges or [_Range()]:
        if frames.start is None or frames.end is None:
            reading.left_out[UNTIMED] += 1
            start = None if frames.start is None else (frames.start - 1) / rate
            coding.untimed.append((result.from_name, start, frames.end and frames.end / rate))
            continue
        # Frames count from 1, and the last one is included.
        first, last = sorted((frames.start, frames.end))
        for label in value.timelinelabels:
            reading.add(coding, result.from_name, label, (first - 1) / rate, last / rate)


def _from_min(row: dict[str, Any]) -> dict[str, Any]:
    """JSON-MIN has a task's data and one annotation's values side by side."""
    results = [
        {"type": KIND, "from_name": key, "value": value}
        for key, values in row.items()
        for value in (values if isinstance(values, list) else [values])
        if isinstance(value, dict) and (KIND in value or "ranges" in value)
    ]
    # A skipped task looks like one in which nothing happens, so neither is taken as annotated.
    annotation = {"completed_by": row.get("annotator"), "result": results}
    return {"data": row, "annotations": [annotation] if results else []}


def _media(data: dict[str, Any]) -> list[Medium]:
    paths = {key: _path(value) for key, value in data.items() if isinstance(value, str)}
    videos = [path for path in paths.values() if without_video_suffix(path) != path]
    videos = videos or [path for key, path in paths.items() if "video" in key.lower() and path]
    return [Medium((path, UPLOAD_PREFIX.sub(r"\1", path))) for path in dict.fromkeys(videos)]


def _path(url: str) -> str:
    local = re.search(r"local-files/?\?d=([^&]*)", url)
    # An upload's folder is its project's number, and says nothing of where the original is.
    return unquote(local[1] if local else re.sub(r".*\bupload/\d+/", "", url.partition("?")[0]))
