"""What this machine is good at. Asking changes no setting of the process."""

import os
from functools import cache
from pathlib import Path

import tensorflow as tf

CPU_INFO = Path("/proc/cpuinfo")


def bfloat16_pays() -> bool:
    """Whether models run on a CPU that has bfloat16 instructions, and oneDNN to use them."""
    onednn = os.environ.get("TF_ENABLE_ONEDNN_OPTS", "1").lower() not in ("0", "false")
    return onednn and _cpu_has_bfloat16() and not tf.config.get_visible_devices("GPU")


@cache
def _cpu_has_bfloat16() -> bool:
    return CPU_INFO.exists() and bool({"avx512_bf16", "amx_bf16"} & {*CPU_INFO.read_text().split()})
