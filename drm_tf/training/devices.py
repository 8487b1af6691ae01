"""Where training runs: one device, several, or several machines."""

import os
import shutil
import subprocess
from dataclasses import dataclass, field

import tensorflow as tf

from drm_tf.errors import UserError


@dataclass(frozen=True)
class Devices:
    """A distribution strategy. Only the chief writes to the run folder."""

    strategy: tf.distribute.Strategy = field(default_factory=tf.distribute.get_strategy)
    kind: str = "CPU"
    is_chief: bool = True
    workers: int = 1

    @property
    def replicas(self) -> int:
        return int(self.strategy.num_replicas_in_sync)

    def __str__(self) -> str:
        if self.workers > 1:
            return f"{self.replicas} {self.kind}s on {self.workers} workers"
        return f"{self.replicas} {self.kind}s" if self.replicas > 1 else f"one {self.kind}"


def choose_devices(cpu_only: bool = False, cpu_accepted: bool = False) -> Devices:
    """Every GPU, else the CPU, on every machine in `TF_CONFIG`. Call it before any other op.

    Args:
        cpu_only: Leave any GPU alone.
        cpu_accepted: Go on without a GPU that the machine has and TensorFlow can't see.
    """
    if cpu_only:
        tf.config.set_visible_devices([], "GPU")
    gpus = tf.config.get_visible_devices("GPU")
    hidden_on_purpose = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if not (gpus or cpu_only or cpu_accepted or hidden_on_purpose) and _has_nvidia_card():
        raise UserError(
            "nvidia-smi finds a GPU, but TensorFlow can't see it, and training would take days. "
            "Install the CUDA libraries with `make install` or `pip install '.[gpu]'`, and check "
            "that the driver is recent enough for them. To train on the CPU, pass DEVICE=cpu "
            "(--device cpu)."
        )
    kind = "GPU" if gpus else "CPU"

    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    cluster = resolver.cluster_spec().as_dict()
    workers = len(cluster.get("chief", ())) + len(cluster.get("worker", ()))
    if workers > 1:
        leader = ("chief" if "chief" in cluster else "worker", 0)
        is_chief = (resolver.task_type, resolver.task_id) == leader
        return Devices(tf.distribute.MultiWorkerMirroredStrategy(resolver), kind, is_chief, workers)
    local = [device.name for device in tf.config.list_logical_devices(kind)]
    if len(local) > 1:
        return Devices(tf.distribute.MirroredStrategy(local), kind)
    return Devices(kind=kind)


def _has_nvidia_card() -> bool:
    if shutil.which("nvidia-smi") is None:
        return False
    return b"GPU" in subprocess.run(["nvidia-smi", "-L"], capture_output=True, check=False).stdout
