"""Sampling many recordings at once, one to a core."""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from data_prep.clips import Clip, Footage, Problem
from drm_tf.data.decoding import VideoError
from drm_tf.data.sampling import Sampling
from drm_tf.data.video import Sample, Span, sample_spans


def for_each_sample(
    views: Collection[Footage],
    sampling: Sampling,
    convert: Callable[[np.ndarray], np.ndarray],
    use: Callable[[Footage, Sample], None],
) -> dict[Footage, str]:
    """Hands each view's sample to `use`, which may reject it with a `VideoError`.

    Returns:
        The cause of each failure. One bad view doesn't stop the others.
    """
    recordings: dict[Path, dict[Span, Footage]] = defaultdict(dict)
    for view in views:
        recordings[view.path][view.span] = view
    failures: dict[Footage, str] = {}
    stopping = threading.Event()

    def work(path: Path, cuts: Mapping[Span, Footage]) -> None:
        for span, sample in sample_spans(path, cuts, sampling.indices, convert):
            if stopping.is_set():
                return
            if isinstance(sample, VideoError):
                failures[cuts[span]] = sample.cause
            else:
                try:
                    use(cuts[span], sample)
                except VideoError as error:
                    failures[cuts[span]] = error.cause
            progress.update()

    with (
        tqdm(total=len(views), desc="Reading clips", unit="clip", disable=None) as progress,
        ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool,
    ):
        try:
            for job in as_completed([pool.submit(work, *item) for item in recordings.items()]):
                job.result()
        finally:
            stopping.set()
            pool.shutdown(cancel_futures=True)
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
