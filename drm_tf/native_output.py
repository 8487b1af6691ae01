"""Keeping what TensorFlow's native code prints, at any log level, from the terminal."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

# NVIDIA's driver makes the first, and WSL the second.
CARD_DEVICES = (Path("/dev/nvidiactl"), Path("/dev/dxg"))


@contextmanager
def muted() -> Iterator[None]:
    standard_error = os.dup(2)
    with tempfile.TemporaryFile() as notices:
        os.dup2(notices.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)


@cache
def skip_cuda_notice() -> None:
    """Call before a library's first op, at which TensorFlow would call a missing card an error."""
    import tensorflow as tf

    if not any(device.exists() for device in CARD_DEVICES):
        with muted():
            tf.config.list_physical_devices()
