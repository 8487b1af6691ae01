"""What a list's rows mean, given the flags: which are chosen, and which only mark coded time."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from data_prep.clips import Clip, Request, cut_id
from data_prep.sources.choices import choose
from data_prep.sources.points import spans_of_points
from drm_tf.data import intervals
from drm_tf.data.intervals import ALWAYS, Interval
from drm_tf.data.video import Span, VideoError, open_recording
from drm_tf.progress import say


@dataclass(frozen=True)
class Row:
    """A point event's span ends when it starts. `tier` is empty in a list that has none."""

    clip: Clip
    tier: str


@dataclass(frozen=True)
class Meanings:
    """The names that the flags choose, as the list spells them."""

    request: Request
    tiers: set[str]
    ignored: set[str]
    windows: set[str]

    @staticmethod
    def of(labels: Iterable[str], tiers: Iterable[str], request: Request) -> "Meanings":
        by_label, by_tier = (
            {name: f"({count} row(s))" for name, count in Counter(names).most_common() if name}
            for names in (labels, tiers)
        )
        return Meanings(
            request,
            choose("--tier", request.tier, by_tier),
            choose("--ignore", request.ignore, by_tier | by_label),
            choose("--coded", request.coded, by_tier | by_label),
        )

    def is_read(self, label: str, tier: str) -> bool:
        is_mark = {label, tier} & (self.ignored | self.windows)
        return not self.tiers or tier in self.tiers or bool(is_mark)

    def acts(self, rows: Iterable[Row]) -> list[Clip]:
        """The rows that give a class."""
        marks, by_tier = self.ignored | self.windows, self.request.class_from == "tier"
        own = (row for row in rows if not {row.clip.label, row.tier} & marks)
        return [replace(row.clip, label=row.tier) if by_tier else row.clip for row in own]

    def coded(self, rows: Iterable[Row]) -> dict[str, list[Interval]]:
        """Each video's coded time, by its name."""
        by_video = defaultdict(list)
        for row in rows:
            by_video[row.clip.view.name].append(row)
        return {
            name: intervals.without(
                _marked(own, self.windows) if self.windows else [ALWAYS], _marked(own, self.ignored)
            )
            for name, own in by_video.items()
        }


def with_points_as_spans(rows: Mapping[int, Row], request: Request) -> dict[int, Row]:
    """Rows by their numbers."""
    found, points = dict(rows), defaultdict(list)
    for number, row in rows.items():
        if row.clip.view.span.start == row.clip.view.span.end:
            points[row.clip.view.path, row.tier].append(number)
    for (path, _), numbers in points.items():
        assert request.points
        end = math.inf
        with suppress(VideoError):
            end = open_recording(path).end
        starts = [rows[number].clip.view.span.start for number in numbers]
        for number, times in zip(
            numbers, spans_of_points(starts, request.points, end), strict=True
        ):
            row = found.pop(number)
            if times[1] == math.inf:
                say(f"Left out {row.clip.origin}, whose end only its missing video can give")
                continue
            own, *second = (replace(view, span=Span(*times)) for view in row.clip.views)
            clip = replace(row.clip, id=cut_id(own), view=own, second_view=next(iter(second), None))
            found[number] = Row(clip, row.tier)
    return dict(sorted(found.items()))


def _marked(rows: Iterable[Row], names: set[str]) -> list[Interval]:
    spans = (row.clip.view.span for row in rows if {row.clip.label, row.tier} & names)
    return [(span.start, span.end) for span in spans]
