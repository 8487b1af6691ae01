"""Sampling recordings on every core, whether there are many of them or one."""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from pathlib import Path

import numpy as np
from tqdm import tqdm

from data_prep.clips import Clip, Footage, Problem
from drm_tf.data.sampling import Sampling
from drm_tf.data.video import Moments, Sample, Span, VideoError, sample_spans
from drm_tf.data.video.spans import CORES, BoundedPool

# FFmpeg's decoders gain nothing from more.
MAX_DECODER_THREADS = 16


def for_each_sample(
    views: Collection[Footage],
    sampling: Sampling,
    convert: Callable[[np.ndarray], np.ndarray],
    use: Callable[[Footage, Sample], None],
) -> dict[Footage, str]:
    """Hands each view's sample to `use`, which may reject it with a `VideoError`.

    A recording has one reader, which only decodes. All share a pool for `convert` and `use`.

    Returns:
        The cause of each failure. One bad view doesn't stop the others.
    """
    recordings: dict[tuple[Path, Moments | None], dict[Span, Footage]] = defaultdict(dict)
    for view in views:
        recordings[view.path, view.moments][view.span] = view
    failures: dict[Footage, str] = {}
    stopping = threading.Event()

    def finish(view: Footage, sample: Sample | VideoError) -> None:
        try:
            if isinstance(sample, VideoError):
                raise sample
            use(view, sample)
        except VideoError as error:
            failures[view] = error.cause
        except BaseException:
            stopping.set()
            raise
        progress.update()

    def read(
        path: Path, moments: Moments | None, cuts: Mapping[Span, Footage]
    ) -> list[Future[None]]:
        share = -(-CORES * len(cuts) // len(views))
        threads = min(share, MAX_DECODER_THREADS)
        finishing = []
        samples = sample_spans(path, cuts, sampling.indices_at, convert, pool, threads, moments)
        for span, sample in samples:
            if stopping.is_set():
                break
            finishing.append(pool.submit(finish, cuts[span], sample))
        return finishing

    with (
        tqdm(total=len(views), desc="Reading clips", unit="clip", disable=None) as progress,
        BoundedPool() as pool,
        ThreadPoolExecutor(CORES) as readers,
    ):
        try:
            jobs = [readers.submit(read, *video, cuts) for video, cuts in recordings.items()]
            for job in as_completed(jobs):
                for finished in job.result():
                    finished.result()
        finally:
            stopping.set()
            readers.shutdown(cancel_futures=True)
    return failures


def failed_clips(clips: Sequence[Clip], failures: Mapping[Footage, str]) -> dict[str, Problem]:
    """A problem for each clip, by id, whose own view or second view failed."""
    problems = {}
    for clip in clips:
        causes = [
            failures[view] if view is clip.view else f"Second view {view.name}: {failures[view]}"
            for view in clip.views
            if view in failures
        ]
        if causes:
            problems[clip.id] = Problem(clip.origin, " ".join(causes))
    return problems


def failed_recordings(clips: Sequence[Clip], failures: Mapping[Footage, str]) -> dict[str, Problem]:
    """The first problem of each recording, by name, that has a piece which failed."""
    return {each.origin: each for each in reversed(failed_clips(clips, failures).values())}
