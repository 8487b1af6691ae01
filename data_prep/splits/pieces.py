"""Cutting whole recordings into pieces, which folds divide and records hold."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from data_prep.clips import LabelledVideo, Piece, Source, duration
from drm_tf.data import intervals
from drm_tf.data.recordings import PIECE_STEPS, labels_at
from drm_tf.data.sampling import FRAMES, Sampling
from drm_tf.data.video import Moments, Span
from drm_tf.data.video.frames import TIME_ROUNDING

PIECE_SAMPLING = Sampling(count=1)
STEPS_PER_SPAN = 15
# Shorter steps cost more and show little new. Over longer ones, motion can't be followed.
MIN_STEP, MAX_STEP = 0.1, 0.2


def choose_step(videos: Sequence[LabelledVideo]) -> float:
    """The whole number of frames, in seconds, that best fits 15 steps into the typical span."""
    seconds: Counter[float] = Counter()
    for video in videos:
        seconds[video.frame_gap] += math.ceil(video.recording.end - video.recording.start)
    [(gap, _)] = seconds.most_common(1)
    lengths = [span.end - span.start for video in videos for span in video.recording.spans]
    wanted = statistics.median(lengths) / STEPS_PER_SPAN if lengths else MAX_STEP
    # The leeway lets 29.97 frames a second count as 30.
    fewest = math.ceil((MIN_STEP - TIME_ROUNDING) / gap)
    most = math.floor((MAX_STEP + TIME_ROUNDING) / gap)
    return round(gap * min(max(round(wanted / gap), fewest), most), 12) if most else MAX_STEP


def cut_pieces(source: Source, step: float | None = None) -> list[Piece]:
    """The pieces of all of a source's recordings, each recording's in time order.

    Args:
        step: A fixed one, whose moments count from the start of each file, whatever its labels.
            Without it, the labels choose the step, and moments count from where they begin. Such
            pieces are for records, which teach a piece whole, so it must be coded throughout.
    """
    assert source.background is not None
    chosen, pieces = step or choose_step(source.recordings), []
    for video in source.recordings:
        start = video.recording.start
        if step:
            start = step * math.floor((start + TIME_ROUNDING) / step)
        pieces += _pieces(video, start, chosen, source.background, is_whole=not step)
    return pieces


def describe_unused(videos: Sequence[LabelledVideo], pieces: Sequence[Piece]) -> list[str]:
    """A note on the coded time in pieces that aren't used, because they are partly uncoded."""
    coded, lost = {video.recording.name: video.recording.coded for video in videos}, 0.0
    for view in (piece.view for piece in pieces if not piece.labels):
        assert view.moments
        own = view.span.start, view.span.start + PIECE_STEPS * view.moments.step
        if (seconds := intervals.seconds_of(intervals.parts_in(own, coded[view.name]))) > MAX_STEP:
            lost += seconds
    note = f"Records leave out {duration(lost)} of coded time, in pieces that are partly uncoded."
    return [note] if lost else []


def _pieces(
    video: LabelledVideo, origin: float, step: float, background: str, is_whole: bool
) -> list[Piece]:
    recording = video.recording
    count = max(math.ceil((recording.end - origin - TIME_ROUNDING) / step), 1)
    firsts = range(0, count, PIECE_STEPS)
    moments = Moments(origin, step, count, padding=firsts[-1] + FRAMES - count)
    times = origin + step * np.arange(count)
    names = [background, *{span.label for span in recording.spans}]
    labels = np.array(names, object)[labels_at(recording.spans, times, names, background, step)]
    # The first moment may come just before the labels begin.
    is_coded = recording.is_coded(np.maximum(times, recording.start))
    is_coded |= recording.is_answered(times, step)
    starts, ends = np.array([(cut.view.span.start, cut.view.span.end) for cut in video.cuts]).T
    handovers = (np.minimum(np.maximum.accumulate(ends)[:-1], starts[1:]) + starts[1:]) / 2

    pieces = []
    for first in firsts:
        middle = first + min(FRAMES, count - first) // 2
        cut = video.cuts[np.searchsorted(handovers, times[middle])]
        start = float(times[first])
        span = Span(round(start, 6), round(start + FRAMES * step, 6))
        taught = labels[first : first + PIECE_STEPS][is_coded[first : first + PIECE_STEPS]]
        if is_whole and intervals.parts_in((start, span.end - step), recording.uncoded):
            taught = taught[:0]
        own, *second = (replace(view, span=span, moments=moments) for view in cut.views)
        pieces.append(
            Piece(
                id=f"{recording.name}@{span.start:.3f}",
                label=labels[middle],
                group=cut.group,
                origin=recording.name,
                view=own,
                second_view=second[0] if second else None,
                cut=cut.id,
                series=video.series,
                labels=tuple(taught),
            )
        )
    return pieces
