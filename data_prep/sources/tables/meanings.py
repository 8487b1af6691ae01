"""What a list's rows mean, given the flags: which are chosen, and which only mark coded time."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from data_prep.clips import Clip, Request, cut_id
from data_prep.notices import listed
from data_prep.sources.choices import choose
from data_prep.sources.points import spans_of_points
from data_prep.sources.tiers import name_tiers
from drm_tf.data import intervals
from drm_tf.data.intervals import ALWAYS, Interval
from drm_tf.data.video import Span, VideoError, open_recording
from drm_tf.progress import say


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

    def acts(self, rows: Iterable[Clip], are_clips: bool) -> tuple[list[Clip], dict[str, str]]:
        """The rows that give a class, and the name that each of their tiers goes by."""
        marks, by_tier = self.ignored | self.windows, self.request.class_from == "tier"
        own = [row for row in rows if not {row.label, row.tier} & marks]
        names = name_tiers({row.tier for row in own}, self.request, are_clips)
        acts = [replace(r, label=r.tier if by_tier else r.label, tier=names[r.tier]) for r in own]
        return acts, names

    def coded(
        self, rows: Iterable[Clip], names: Mapping[str, str]
    ) -> dict[str, dict[str, list[Interval]]]:
        """By each video's name, each tier's coded time. A mark on a tier of acts is that tier's."""
        by_video = defaultdict(list)
        for row in rows:
            by_video[row.view.name].append(row)
        found: dict[str, dict[str, list[Interval]]] = defaultdict(dict)
        tiers, partly = set(names.values()), []
        for video, own in by_video.items():
            used = tiers & {names.get(row.tier) for row in own}
            present = tiers if self.windows or len(tiers) == 1 else used
            partly += [video] if present != tiers else []
            for tier in present:
                marks = [row for row in own if names.get(row.tier, tier) == tier]
                coded = _marked(marks, self.windows) if self.windows else [ALWAYS]
                found[video][tier] = intervals.without(coded, _marked(marks, self.ignored))
        if partly:
            videos = listed(partly, self.request.verbose)
            say(f"{len(partly)} video(s) lack a tier, which isn't coded there: {videos}")
        return found


def with_points_as_spans(rows: Mapping[int, Clip], request: Request) -> dict[int, Clip]:
    """Rows go by their numbers. A point event's span ends when it starts."""
    found, points = dict(rows), defaultdict(list)
    for number, row in rows.items():
        if row.view.span.start == row.view.span.end:
            points[row.view.path, row.tier].append(number)
    for (path, _), numbers in points.items():
        assert request.points
        end = math.inf
        with suppress(VideoError):
            end = open_recording(path).end
        starts = [rows[number].view.span.start for number in numbers]
        for number, times in zip(
            numbers, spans_of_points(starts, request.points, end), strict=True
        ):
            row = found.pop(number)
            if times[1] == math.inf:
                say(f"Left out {row.origin}, whose end only its missing video can give")
                continue
            own, *second = (replace(view, span=Span(*times)) for view in row.views)
            other = second[0] if second else None
            found[number] = replace(row, id=cut_id(own), view=own, second_view=other)
    return dict(sorted(found.items()))


def _marked(rows: Iterable[Clip], names: set[str]) -> list[Interval]:
    spans = (row.view.span for row in rows if {row.label, row.tier} & names)
    return [(span.start, span.end) for span in spans]
