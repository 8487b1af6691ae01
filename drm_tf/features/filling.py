"""Filling the store with many recordings, on this machine's cores or on a Dask cluster."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from pathlib import Path

from drm_tf.data.video import Video, VideoError, open_recording
from drm_tf.errors import UserError
from drm_tf.features.extractor import Extractor
from drm_tf.features.graphs import GRAPHS_FILE
from drm_tf.features.recordings import recording_entry, stored_recording
from drm_tf.features.store import Store
from drm_tf.hardware import CORES
from drm_tf.progress import VideosBar
from drm_tf.usage import option

CONNECT_SECONDS = 10
# Analysis that ran far ahead of the caller would make the bar's time left too short.
VIDEOS_AHEAD = 4 * CORES
NOT_SHARED = (
    "Every worker needs this release of drm-tf, and the videos, the model and the store at the "
    "same paths as here."
)


@dataclass(frozen=True)
class Filling:
    """What a worker needs to analyse any video.

    Attributes:
        step: The seconds between moments, or what chooses them for a video.
        threads: For decoding. With 0, it uses all cores.
    """

    store: Store
    extractor: Extractor
    step: float | Callable[[Video], float]
    threads: int = 0

    def add(self, path: Path, advance: Callable[[float], object] = float) -> str:
        """Returns the name of its entry. `advance` is told each further number of seconds."""
        video: Path | Video = path
        if callable(step := self.step):
            step = step(video := open_recording(path, self.threads))
        name = recording_entry(self.extractor, self.store.identify(path), step)
        if not self.store.has(name):
            stored_recording(self.store, video, step, self.extractor, advance, self.threads)
        return name


def fill_store(
    filling: Filling, videos: Sequence[Path], progress: VideosBar, scheduler: str | None = None
) -> Generator[tuple[Path, VideoError | None], None, None]:
    """Yields each video in turn once the store has it, or with its error. The rest go on meanwhile.

    Args:
        scheduler: The address of a Dask cluster, whose workers then do the work.
    """
    if not (scheduler or filling.store.is_writable):
        # Nothing could be kept, so each is left to be analysed when it is read.
        yield from ((video, None) for video in videos)
        return
    with _cluster(filling, scheduler) if scheduler else _cores(filling, videos, progress) as pool:
        executor, task = pool
        submitted = (executor.submit(task, video) for video in videos)
        futures = deque(islice(submitted, None if scheduler else VIDEOS_AHEAD))
        try:
            for video in videos:
                future = futures.popleft()
                futures.extend(islice(submitted, 1))
                try:
                    name = _outcome(future, video) if scheduler else future.result()
                except VideoError as error:
                    yield video, VideoError(video, error.cause)
                    continue
                if scheduler and not filling.store.has(name):
                    raise UserError(f"A worker's features didn't reach the store. {NOT_SHARED}")
                yield video, None
        finally:
            for future in futures:
                future.cancel()


def only_for_recordings() -> UserError:
    return UserError(
        f"{option('--scheduler')} is for the modern model on whole recordings, which it reads from "
        "their videos. Leave it out."
    )


Pool = tuple[Executor, Callable[[Path], str]]


@contextmanager
def _cores(filling: Filling, videos: Sequence[Path], progress: VideosBar) -> Iterator[Pool]:
    filling = replace(filling, threads=-(-CORES // max(len(videos), 1)))
    stopping = threading.Event()

    def advance(video: Path, seconds: float) -> None:
        if stopping.is_set():
            raise KeyboardInterrupt
        progress.advance(video, seconds)

    with ThreadPoolExecutor(CORES) as executor:
        try:
            yield executor, lambda video: filling.add(video, partial(advance, video))
        finally:
            stopping.set()


@contextmanager
def _cluster(filling: Filling, address: str) -> Iterator[Pool]:
    try:
        from distributed import Client
    except ImportError:
        raise UserError(
            f"{option('--scheduler')} needs Dask. Install it with: pip install 'drm-tf[cluster]'"
        ) from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(
            "No Dask scheduler answers at that address. Give the one that it printed as it "
            "started, such as tcp://127.0.0.1:8786."
        ) from error
    graphs, as_records = filling.extractor.folder.resolve(), filling.extractor.prepare.as_records
    task = partial(_on_worker, filling.store.folder.resolve(), graphs, as_records, filling.step)
    with client:
        # Not pure, or Dask would take a video that has changed for one that it has done.
        yield client.get_executor(pure=False), partial(_from_folder, Path.cwd(), task)


def _from_folder(folder: Path, task: Callable[[Path], str], video: Path) -> str:
    return task(folder / video)


def _on_worker(
    store: Path, graphs: Path, as_records: bool, step: float | Callable[[Video], float], video: Path
) -> str:
    if not (graphs / GRAPHS_FILE).exists():
        raise UserError(f"A worker can't find {graphs}. {NOT_SHARED}")
    extractor = _extractor(graphs, as_records, (graphs / GRAPHS_FILE).read_bytes())
    return Filling(Store(store), extractor, step).add(video)


@cache
def _extractor(graphs: Path, as_records: bool, _description: bytes) -> Extractor:
    """A worker keeps it between tasks, unless the folder comes to hold other graphs."""
    return Extractor(graphs, as_records)


def _outcome(future: Future[str], video: Path) -> str:
    """Dask gives a dead worker's task to another, and gives up on one that several die of."""
    from distributed import KilledWorker

    try:
        return future.result()
    except KilledWorker:
        raise VideoError(video, "Each worker that took it died. Give them more memory.") from None
    except (CancelledError, ConnectionError):
        raise UserError("The scheduler was lost. Finished work is kept: rerun to go on.") from None
