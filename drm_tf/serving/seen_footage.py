"""Finding, in raw video, the footage that a model was trained on."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from drm_tf.data import sketches
from drm_tf.data.intervals import Interval
from drm_tf.data.preparation import thumbnail
from drm_tf.data.recordings import PIECE_STEPS, LabelledSpan, Recording
from drm_tf.data.sampling import FRAMES, Sampling
from drm_tf.data.video import Moments, Span, Video, VideoError, open_recording, sample_spans
from drm_tf.data.video.frames import TIME_ROUNDING
from drm_tf.data.video.spans import BoundedPool, loss_between
from drm_tf.runs.seen import SeenFootage
from drm_tf.serving.grid import TimeGrid
from drm_tf.serving.litert_runtime import LiteRuntime
from drm_tf.serving.runtime import Runtime

# Still stretches can't be recognised, so a recording that is this much known counts as all known.
MOSTLY_SEEN = 0.3


@dataclass(frozen=True)
class Cut:
    """What identifies the footage from `start` to `end`, as records would have it."""

    start: float
    end: float
    digest: str
    sketch: bytes


def read_cuts(
    path: Path, spans: Iterable[Span], model: Runtime, moments: Moments | None = None
) -> Iterator[tuple[Span, Cut | VideoError, np.ndarray]]:
    """Each span with its evaluated frames as the model takes them, `[samplings, 20, h, w, 3]`."""
    sampling = Sampling(count=1) if moments else model.card.sampling
    as_kept, choose = sampling if sampling.max_step else Sampling(count=1), sampling.evaluated_at
    with BoundedPool() as pool:
        for span, sample in sample_spans(path, spans, choose, model.prepare, pool, 0, moments):
            try:
                if isinstance(sample, VideoError):
                    raise sample
                frames = np.stack([picture.image for picture in sample.pictures])
            except VideoError as error:
                yield span, error, np.empty(0)
                continue
            thumbnails = np.array(list(map(thumbnail, frames)))
            packed = sketches.sketch(
                thumbnails, sample.samplings, as_kept, sample.length, round(sample.seconds, 3)
            )
            cut = Cut(sample.edges[0], sample.edges[-2], sample.digest, packed)
            yield span, cut, frames[sample.samplings]


def seen_parts(
    path: Path, recording: Recording, model: Runtime, seen: SeenFootage
) -> list[LabelledSpan]:
    """The parts of a recording that the model has seen, with a margin, as spans without labels.

    Raises:
        VideoError: If its labelled part is damaged, which records don't accept either.
    """
    card = model.card
    step = card.step or card.clip_seconds / FRAMES
    cuts = _windows(path, recording, model, step)
    if damage := next((cut for cut in cuts if isinstance(cut, VideoError)), None):
        raise damage
    return _parts_among(cuts, path, recording, model, seen)


def trained_on(grid: TimeGrid, model: Runtime) -> list[Interval] | None:
    """The time in a whole video that the model has seen, or None if the model doesn't say."""
    if model.seen is None:
        return None
    video = grid.recording
    whole = Recording("", (), float(video.times[0]), video.end)
    if isinstance(model, LiteRuntime):
        cuts = _stored_windows(video, whole, model, grid.step)
    else:
        cuts = _windows(video.path, whole, model, grid.step)
    parts = _parts_among(cuts, video.path, whole, model, model.seen)
    return [(round(part.start, 3), round(part.end, 3)) for part in parts]


def _parts_among(
    windows: Iterable[Cut | VideoError],
    path: Path,
    recording: Recording,
    model: Runtime,
    seen: SeenFootage,
) -> list[LabelledSpan]:
    card, cuts = model.card, [cut for cut in windows if isinstance(cut, Cut)]
    found = _seen_among(cuts, seen)
    moving = sum(sketches.change_in(cut.sketch) > sketches.MIN_CHANGE for cut in cuts)
    if found and len(found) >= max(MOSTLY_SEEN * moving, min(len(cuts), 3)):
        return [LabelledSpan(recording.start, recording.end, "")]
    if seen.digests and recording.spans and not card.step:
        # Its clips may have been cut at these very spans.
        spans = [Span(span.start, span.end) for span in recording.spans]
        labelled = [cut for _, cut, _ in read_cuts(path, spans, model)]
        found += _seen_among([cut for cut in labelled if isinstance(cut, Cut)], seen)
    margin = card.clip_seconds / 2
    parts: list[LabelledSpan] = []
    for cut in sorted(found, key=lambda cut: cut.start):
        start, end = max(cut.start - margin, recording.start), min(cut.end + margin, recording.end)
        if parts and start <= parts[-1].end:
            start, end = parts[-1].start, max(parts.pop().end, end)
        parts.append(LabelledSpan(start, end, ""))
    return parts


def without(recording: Recording, parts: Iterable[LabelledSpan]) -> list[Recording]:
    """The coded stretches of a recording that lie between these parts."""
    stretches = recording.stretches(part.times for part in parts)
    return [each for each in stretches if each.end - each.start > TIME_ROUNDING]


def _windows(
    path: Path, recording: Recording, model: Runtime, step: float
) -> list[Cut | VideoError]:
    """Every other one is a piece that training on this recording would have had."""
    if isinstance(model, LiteRuntime) and model.card.step and not model.card.from_records:
        return _stored_windows(open_recording(path), recording, model, step)
    count = max(math.ceil((recording.end - recording.start - TIME_ROUNDING) / step), 1)
    firsts = range(0, count, PIECE_STEPS // 2)
    moments = Moments(recording.start, step, count, padding=firsts[-1] + FRAMES - count)
    starts = (recording.start + step * first for first in firsts)
    windows = [Span(round(start, 6), round(start + FRAMES * step, 6)) for start in starts]
    return [cut for _, cut, _ in read_cuts(path, windows, model, moments)]


def _stored_windows(
    video: Video, recording: Recording, model: LiteRuntime, step: float
) -> list[Cut | VideoError]:
    """From the features that its timeline needs anyway."""
    found = model.analyze(video, step)
    extent, cuts = found.extent, list[Cut | VideoError]()
    first, stop = (
        math.floor((recording.start + TIME_ROUNDING) / step),
        math.ceil(recording.end / step),
    )
    for moment in range(first, stop, PIECE_STEPS // 2):
        start, end = moment * step, min((moment + FRAMES) * step, recording.end)
        if cause := loss_between(start, end, extent.gaps, extent.interval)[1]:
            cuts.append(VideoError(video.path, cause))
        else:
            cuts.append(Cut(start, end, *found.identify_piece(moment, step)))
    return cuts


def _seen_among(cuts: Sequence[Cut], seen: SeenFootage) -> list[Cut]:
    """A still scene looks the same whenever it was filmed, and a blank one is the same."""
    changes = [sketches.change_in(cut.sketch) for cut in cuts]
    moving = [
        cut for cut, change in zip(cuts, changes, strict=True) if change > sketches.MIN_CHANGE
    ]
    places = seen.places_among([cut.digest for cut in moving], [cut.sketch for cut in moving])
    return [moving[place] for place in places] + [
        cut
        for cut, change in zip(cuts, changes, strict=True)
        if 0 < change <= sketches.MIN_CHANGE and cut.digest in seen.exact
    ]
