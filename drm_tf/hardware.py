"""What this machine is good at. Asking changes no setting of the process."""

import os
import sys
from collections.abc import Collection
from functools import cache
from pathlib import Path

CPU_INFO = Path("/proc/cpuinfo")
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def bfloat16_pays(gpus: Collection[object]) -> bool:
    """Whether models run on a CPU that has bfloat16 instructions, and oneDNN to use them."""
    onednn = os.environ.get("TF_ENABLE_ONEDNN_OPTS", "1").lower() not in ("0", "false")
    return onednn and _cpu_has_bfloat16() and not gpus


def peak_memory() -> int:
    """The most bytes that this process has held, or 0 on Windows."""
    if sys.platform == "win32":
        return 0
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


@cache
def _cpu_has_bfloat16() -> bool:
    return CPU_INFO.exists() and bool({"avx512_bf16", "amx_bf16"} & {*CPU_INFO.read_text().split()})
