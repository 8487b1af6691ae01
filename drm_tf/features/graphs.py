"""The tower and the solver as LiteRT graphs: where they are kept, and running them."""

import importlib.util
import os
import queue
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import filelock
import msgspec
import numpy as np
from ai_edge_litert.interpreter import Interpreter

from drm_tf import files
from drm_tf.errors import UserError
from drm_tf.hardware import CORES
from drm_tf.native_output import muted, start_tensorflow
from drm_tf.progress import say
from drm_tf.settings import Settings

GRAPHS_FILE = "graphs.json"
TOWER, SOLVER = "tower.tflite", "solver.tflite"
# A SavedModel, in place of a tower that LiteRT has no kernels for.
UNCONVERTED_TOWER = "tower"
# Each interpreter holds its own copy of the weights, so further cores become its threads.
MAX_TOWERS = 4
CONVERTED_CODE = (
    "backbones",
    "exporting/litert.py",
    "hub.py",
    "layers/flow.py",
    "layers/maps.py",
    "layers/warping.py",
    "models/modern.py",
    "modern/looks.py",
)

Outputs = dict[str, np.ndarray]


@dataclass(frozen=True)
class GraphsDescription:
    """`graphs.json`. `digest` is of the graphs' bytes, and they take pictures of this size."""

    digest: str
    height: int
    width: int


class Graph:
    """One graph, with an interpreter for each thread that calls it at once, up to `most`."""

    def __init__(self, path: Path, most: int) -> None:
        self._path, self._threads = path, -(-CORES // most)
        self._idle: queue.LifoQueue[Callable[..., Outputs] | None] = queue.LifoQueue()
        for _ in range(most):
            self._idle.put(None)

    def __call__(self, pictures: np.ndarray) -> Outputs:
        run = self._idle.get()
        try:
            run = run or self._load()
            return run(pictures=pictures)
        finally:
            self._idle.put(run)

    def load_first(self) -> None:
        self._idle.put(self._idle.get() or self._load())

    def _load(self) -> Callable[..., Outputs]:
        if self._path.is_dir():
            return _in_tensorflow(self._path)
        try:
            interpreter = Interpreter(str(self._path), num_threads=self._threads)
            interpreter.allocate_tensors()
            return interpreter.get_signature_runner()
        except (ValueError, RuntimeError) as error:
            raise UserError(
                f"{self._path} is damaged or missing. Copy it again, or make it again."
            ) from error


def open_graphs(folder: Path) -> tuple[Graph, Graph]:
    """The tower and the solver."""
    tower = folder / (UNCONVERTED_TOWER if (folder / UNCONVERTED_TOWER).is_dir() else TOWER)
    solver = Graph(folder / SOLVER, CORES)
    with muted():  # A process's first interpreter announces its kernels.
        solver.load_first()
    return Graph(tower, min(CORES, MAX_TOWERS)), solver


def converted(settings: Settings) -> Path:
    """The folder of these settings' graphs in this machine's cache. The first use converts them."""
    package = Path(__file__).parents[1]
    code = [package / part for part in CONVERTED_CODE] + _users_files(settings)
    weights = Path(settings.backbone.weights).expanduser()
    key = files.fingerprint(
        settings.backbone.architecture,
        files.stamp(weights) if weights.is_file() else settings.backbone.weights,
        (settings.input.height, settings.input.width),
        [files.sha256(each) for path in code for each in sorted(path.rglob("*.py")) or [path]],
    )
    folder = files.user_cache() / "graphs" / key
    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            say(
                "Converting the backbone and the motion solver to LiteRT, into "
                f"{folder.parent}. This happens once, and needs TensorFlow."
            )
            with files.publish(folder) as scratch:
                _convert(settings, scratch)
    return folder


def _users_files(settings: Settings) -> list[Path]:
    """The file of a user's own backbone. It is not imported, since it would load TensorFlow."""
    name = settings.backbone.architecture
    module = name.partition(":")[0] if ":" in name else name.rpartition(".")[0]
    try:
        spec = importlib.util.find_spec(module) if module else None
    except (ImportError, ValueError):
        return []  # Converting will say what is wrong with the name.
    return [Path(spec.origin)] if spec and spec.origin else []


def _convert(settings: Settings, folder: Path) -> None:
    """In a process of its own, which takes TensorFlow's memory and notices with it."""
    paths = os.pathsep.join(path or str(Path.cwd()) for path in sys.path)
    done = subprocess.run(
        [sys.executable, "-P", "-m", "drm_tf.exporting.litert", folder],
        input=msgspec.json.encode(settings),
        capture_output=True,
        env=os.environ | {"PYTHONPATH": paths, "CUDA_VISIBLE_DEVICES": "-1"},
    )
    said = done.stdout.decode(errors="replace").strip()
    if done.returncode:
        last_words = "\n".join(done.stderr.decode(errors="replace").splitlines()[-5:])
        raise UserError(
            said or f"The conversion failed. It needs TensorFlow, and 4 GB of memory.\n{last_words}"
        )
    if said:
        say(said)


def _in_tensorflow(folder: Path) -> Callable[..., Outputs]:
    start_tensorflow()
    import tensorflow as tf

    saved = tf.saved_model.load(str(folder))

    def run(pictures: np.ndarray) -> Outputs:
        found = saved.signatures["serving_default"](pictures=tf.constant(pictures))
        return {name: values.numpy() for name, values in found.items()}

    return run
