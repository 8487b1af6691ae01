"""Sampling recordings on every core, whether there are many of them or one."""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from pathlib import Path

import numpy as np

from data_prep.clips import Footage
from drm_tf.data.sampling import Sampling
from drm_tf.data.video import Moments, Sample, Span, VideoError, sample_spans
from drm_tf.data.video.spans import BoundedPool
from drm_tf.hardware import CORES
from drm_tf.progress import progress_bar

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
        progress_bar("Reading clips", len(views), "clip") as progress,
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
