"""Background clips from the unlabelled stretches between a recording's cuts."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence

from data_prep.clips import Clip
from drm_tf.data.video import Span

BACKGROUND = "background"
# So that one long pause doesn't swamp the labelled classes.
MAX_CLIPS_PER_GAP = 3


def background_spans(clips: Sequence[Clip]) -> Iterator[tuple[Span, Clip]]:
    """Yields spans in the gaps, each with the labelled cut that lies nearest to it.

    They are as long as the typical cut where there is room, so length gives away no label.
    """
    spans = [clip.view.span for clip in clips if clip.view.span != Span()]
    if not spans:
        return
    typical = statistics.median(span.end - span.start for span in spans)
    recordings = defaultdict(list)
    for clip in clips:
        recordings[clip.view.path].append(clip)
    for cuts in recordings.values():
        before, *later = sorted(cuts, key=lambda clip: clip.view.span)
        for after in later:
            start, end = before.view.span.end, after.view.span.start
            if end - start >= typical / 2:
                count = min(max(int((end - start) / typical), 1), MAX_CLIPS_PER_GAP)
                half = min(typical, end - start) / 2
                for index in range(count):
                    share = (index + 0.5) / count
                    middle = start + share * (end - start)
                    span = Span(round(middle - half, 6), round(middle + half, 6))
                    yield span, before if share <= 0.5 else after
            before = max(before, after, key=lambda clip: clip.view.span.end)
