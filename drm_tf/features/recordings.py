"""A whole recording's features, at moments one step apart from the start of its file."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from drm_tf.data.preparation import thumbnail
from drm_tf.data.sampling import FRAMES, Sampling
from drm_tf.data.video import Gap, Video, VideoError, open_recording
from drm_tf.data.video.moments import in_chunks, needed_frames_every
from drm_tf.features.extractor import Extractor, Steps
from drm_tf.features.store import IdentifiedVideo, Store, entry_name


@dataclass(frozen=True)
class Extent:
    """When a recording's picture starts and ends, its usual frame gap, and what it has lost."""

    start: float
    end: float
    interval: float
    gaps: tuple[Gap, ...]


@dataclass(frozen=True)
class AnalyzedRecording:
    """Step n of `steps` ends at moment n + 1. `thumbnails` has a row for each moment."""

    steps: Steps
    thumbnails: np.ndarray
    extent: Extent

    def identify_piece(self, first: int, step: float) -> tuple[str, bytes]:
        """The digest and the sketch of the 20 moments from this one on, or of those left."""
        from drm_tf.data.sketches import sketch  # Labelling a video has no need of SciPy's trees.

        rows = self.thumbnails[min(first, len(self.thumbnails) - 1) :][:FRAMES]
        once = Sampling(count=1)
        sketched = sketch(rows, once.indices(len(rows)), once, len(rows), len(rows) * step)
        return hashlib.sha256(rows.tobytes()).hexdigest()[:32], sketched


def analyze_recording(
    video: Video, step: float, extractor: Extractor, advance: Callable[[float], object]
) -> AnalyzedRecording:
    """Decodes it once.

    Args:
        advance: Is told of each further number of seconds that is done.
    """
    thumbnails = []

    def parts() -> Iterator[Steps]:
        last: list[np.ndarray] = []
        frames = needed_frames_every(video, step)
        for chunk in in_chunks(extractor.prepare(frame.image) for frame in frames):
            if len(last) + len(chunk) < 2:
                raise VideoError(video.path, f"It is shorter than one step of {step:.3g} s.")
            thumbnails.append(np.array(list(map(thumbnail, chunk))))
            yield extractor.extract([*last, *chunk])
            last = chunk[-1:]
            advance(len(chunk) * step)

    steps = Steps.joined(parts())
    extent = Extent(float(video.times[0]), video.end, video.interval, tuple(video.gaps))
    return AnalyzedRecording(steps, np.concatenate(thumbnails), extent)


def recording_entry(extractor: Extractor, footage: IdentifiedVideo, step: float) -> str:
    return entry_name(extractor.key, footage.content, round(step, 9))


def stored_recording(
    store: Store,
    video: Path | Video,
    step: float,
    extractor: Extractor,
    advance: Callable[[float], object],
    threads: int = 0,
) -> AnalyzedRecording:
    """From the store, into which it is analysed first if it isn't there.

    Args:
        threads: For decoding. With 0, it uses all cores.
    """
    footage = store.identify(video if isinstance(video, Path) else video.path)
    name = recording_entry(extractor, footage, step)
    if found := store.read(name, Extent):
        extent, arrays = found[0], dict(found[1])
        thumbnails = arrays.pop("thumbnails")
        advance(extent.end)
        return AnalyzedRecording(Steps(arrays), thumbnails, extent)
    opened = open_recording(video, threads) if isinstance(video, Path) else video
    made = analyze_recording(opened, step, extractor, advance)
    footage.check_unchanged()
    store.write(name, made.extent, {**made.steps.arrays, "thumbnails": made.thumbnails})
    return made
