"""Where training runs: one device, several, or several machines."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field

import tensorflow as tf

from drm_tf.errors import UserError
from drm_tf.settings import Settings, Stage
from drm_tf.usage import option

# What a pass may use on a CPU, and the share of a card's memory that it may use there.
CPU_PASS_BYTES = 3_000_000_000
CARD_SHARE = 0.7
# For a card, or a slice of one, whose memory nvidia-smi doesn't give.
SMALL_CARD_MEGABYTES = 4096
# For each pixel of each frame: about twice what ResNet-50 was seen to take on a CPU.
FROZEN_BYTES, TRAINED_BYTES = 1000, 4000


@dataclass(frozen=True)
class Devices:
    """A distribution strategy. Only the chief writes to the run folder.

    Attributes:
        pass_bytes: The memory that one pass may use on each device.
    """

    strategy: tf.distribute.Strategy = field(default_factory=tf.distribute.get_strategy)
    kind: str = "CPU"
    is_chief: bool = True
    workers: int = 1
    pass_bytes: int = CPU_PASS_BYTES

    @property
    def replicas(self) -> int:
        return int(self.strategy.num_replicas_in_sync)

    def clips_per_pass(self, settings: Settings, stage: Stage, runs_backbone: bool = True) -> int:
        """The stage's own number, or else as many as fit in memory."""
        if stage.clips_per_pass or not runs_backbone:
            return stage.clips_per_pass or stage.batch_size
        pixels = stage.frames * settings.input.height * settings.input.width * settings.head.views
        clip_bytes = pixels * (TRAINED_BYTES if "backbone" in stage.trains else FROZEN_BYTES)
        return max(self.pass_bytes // clip_bytes, 1)

    def __str__(self) -> str:
        if self.workers > 1:
            return f"{self.replicas} {self.kind}s on {self.workers} workers"
        return f"{self.replicas} {self.kind}s" if self.replicas > 1 else f"one {self.kind}"


def choose_devices(device: str = "auto", cpu_accepted: bool = False) -> Devices:
    """Every GPU, else the CPU, on every machine in `TF_CONFIG`. Call it before any other op.

    Args:
        device: "cpu" leaves any GPU alone, and "gpu" insists on one.
        cpu_accepted: Go on without a GPU that the machine has and TensorFlow can't see.
    """
    gpus = use_device(device)
    hidden_on_purpose = device == "cpu" or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if not (gpus or cpu_accepted or hidden_on_purpose) and _cards():
        raise _no_gpu()
    kind, pass_bytes = "GPU" if gpus else "CPU", CPU_PASS_BYTES
    if gpus:
        pass_bytes = int(CARD_SHARE * min(map(_megabytes, gpus)) * 2**20)

    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    cluster = resolver.cluster_spec().as_dict()
    workers = len(cluster.get("chief", ())) + len(cluster.get("worker", ()))
    if workers > 1:
        leader = ("chief" if "chief" in cluster else "worker", 0)
        is_chief = (resolver.task_type, resolver.task_id) == leader
        strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver)
        # All workers must take the same number of passes, whatever their cards.
        agreed = strategy.gather(strategy.run(lambda: tf.constant([float(pass_bytes)])), 0)
        return Devices(strategy, kind, is_chief, workers, int(min(agreed.numpy())))
    local = [each.name for each in tf.config.list_logical_devices(kind)]
    if len(local) > 1:
        return Devices(tf.distribute.MirroredStrategy(local), kind, pass_bytes=pass_bytes)
    return Devices(kind=kind, pass_bytes=pass_bytes)


def use_device(device: str) -> list[tf.config.PhysicalDevice]:
    """The GPUs that "auto", "cpu" or "gpu" leaves in use."""
    if device == "cpu":
        tf.config.set_visible_devices([], "GPU")
    gpus = tf.config.get_visible_devices("GPU")
    if device == "gpu" and not gpus:
        raise _no_gpu()
    return gpus


def _no_gpu() -> UserError:
    on_cpu = f"To use the CPU, pass {option('--device', 'cpu')}."
    if sys.platform == "win32":
        return UserError(f"On Windows, TensorFlow can use a GPU only under WSL 2. {on_cpu}")
    if not _cards():
        return UserError(f"There is no GPU: nvidia-smi is missing, or finds no card. {on_cpu}")
    # TensorFlow gives its reason once, as it starts, and only at a log level that we turn off.
    program = "import tensorflow as tf; tf.config.list_physical_devices('GPU')"
    verbose = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "0", "TF_CPP_VMODULE": "dso_loader=1"}
    log = subprocess.run(
        [sys.executable, "-c", program], env=verbose, capture_output=True, text=True
    )
    reasons = dict.fromkeys(
        f"  {line.partition('] ')[2]}\n"
        for line in log.stderr.splitlines()
        if any(word in line.lower() for word in ("cuda", "gpu")) and "Successfully" not in line
    )
    return UserError(
        "nvidia-smi finds a GPU, but TensorFlow can't see it, and training would take days. "
        f"TensorFlow says:\n{''.join(reasons)}"
        "Install the CUDA libraries with `make install` or `pip install '.[gpu]'`, and check "
        f"that the driver is recent enough for them. {on_cpu}"
    )


def _megabytes(gpu: tf.config.PhysicalDevice) -> int:
    """Found by name, because nvidia-smi lists hidden cards too, and in another order."""
    name = tf.config.experimental.get_device_details(gpu).get("device_name")
    sizes = [int(size) for card, size in _cards() if card == name and size.isdecimal()]
    return min(sizes, default=SMALL_CARD_MEGABYTES)


def _cards() -> list[tuple[str, str]]:
    """The name and the megabytes of each NVIDIA card that TensorFlow could have used."""
    if sys.platform == "win32" or shutil.which("nvidia-smi") is None:
        return []
    query = ["nvidia-smi", "--query-gpu=name,memory.total", "--format=csv,noheader,nounits"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    rows = (
        [] if answer.returncode else [line.rpartition(",") for line in answer.stdout.splitlines()]
    )
    return [(name.strip(), size.strip()) for name, _, size in rows]
