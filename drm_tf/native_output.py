"""Keeping what native code prints, at any log level, from the terminal."""

import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from drm_tf.errors import UserError

TENSORFLOW_ENVIRONMENT = {
    "KERAS_BACKEND": "tensorflow",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    # Off by default on some processors, where it nearly halves a training step.
    "TF_ENABLE_ONEDNN_OPTS": "1",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
}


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
def start_tensorflow() -> None:
    """Imports it without its notices. A program that has done so itself keeps its own settings."""
    is_first = "tensorflow" not in sys.modules
    for name, value in TENSORFLOW_ENVIRONMENT.items() if is_first else ():
        os.environ.setdefault(name, value)
    try:
        with muted():
            import tensorflow as tf

            tf.config.list_physical_devices()
    except ModuleNotFoundError as error:
        raise UserError(
            f"This needs TensorFlow ({error}). Only a modern model of 0.3.0 or later runs without "
            "it. Install drm-tf with all of its dependencies."
        ) from error
    for logger in ("absl", "tensorflow") if is_first else ():
        logging.getLogger(logger).setLevel(logging.ERROR)
