"""Times that a list counts in frames or milliseconds."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from data_prep.clips import Footage, Request
from drm_tf.data.video import Span, Video, VideoError, open_recording
from drm_tf.errors import UserError
from drm_tf.usage import bare_flag

VIDEOS_TRIED = 5


@dataclass(frozen=True)
class FrameClock:
    """Frames count from 0, and come at a stated rate, or else when the video shows them."""

    rate: float
    video: Video | None = None

    @staticmethod
    def of(path: Path | None, rate: float | None) -> "FrameClock":
        if rate:
            return FrameClock(rate)
        assert path
        video = open_recording(path)
        return FrameClock(1 / video.interval, video)

    @property
    def count(self) -> int | None:
        return len(self.video.times) if self.video else None

    def seconds(self, frame: float) -> float:
        if not self.video:
            return round(frame / self.rate, 6)
        known = min(int(frame), len(self.video.times) - 1)
        return round(float(self.video.times[known]) + (frame - known) / self.rate, 6)


def check_unit(views: Iterable[Footage], request: Request) -> None:
    """Offers other units if most of these cuts, read as seconds, end after their videos do."""
    by_video = defaultdict(list)
    for view in (view for view in views if view.span != Span()):
        by_video[view.path].append(view.span.end)
    ends: list[tuple[float, Video]] = []
    for path, own in islice(by_video.items(), VIDEOS_TRIED):
        with suppress(VideoError):
            video = open_recording(path)
            ends += [(end, video) for end in own]
    late = [(end, video) for end, video in ends if end > 2 * video.end]
    if 2 * len(late) <= len(ends):
        return
    offers = [f"{bare_flag('--time-unit', 'ms')} if they are milliseconds"]
    if all(end <= len(video.times) + 1 for end, video in ends):
        offers.append(f"{bare_flag('--time-unit', 'frames')} if they count frames")
    raise UserError(
        f"Most times in {request.root} lie outside their videos as seconds, such as "
        f"{late[0][0]:.10g} in a video of {late[0][1].end:.1f} s. Say {', or '.join(offers)}."
    )
