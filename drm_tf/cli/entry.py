"""What `drm` and `drm-prep` share: a quiet start, and errors without tracebacks."""

import argparse
import errno
import gc
import io
import json
import os
import re
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from drm_tf import usage
from drm_tf.addresses import hide_addresses
from drm_tf.errors import UserError
from drm_tf.native_output import TENSORFLOW_ENVIRONMENT
from drm_tf.progress import printed

ENVIRONMENT = {
    **TENSORFLOW_ENVIRONMENT,
    "OPENCV_LOG_LEVEL": "SILENT",
    "HF_HUB_VERBOSITY": "error",
}

IN_USE_ON_WINDOWS = (5, 32)


class Parser(argparse.ArgumentParser):
    """Its errors hold no password. Under make, they name the variables that were typed."""

    _words: Sequence[str] = ()

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        self._words = sys.argv[1:] if args is None else list(args)
        return super().parse_known_args(args, namespace)

    @usage.as_command()
    def error(self, message: str) -> NoReturn:
        message = hide_addresses(message, self._words)
        if not usage.target():
            super().error(message)
        message = re.sub(r"^argument (--[\w-]+)[^:]*", lambda flag: usage.option(flag[1]), message)
        if missing := re.fullmatch(r"the following arguments are required: (\S+?)(,.*)?", message):
            message = f"`make {usage.target()}` needs {usage.option(missing[1])}"
        self.exit(2, f"error: {message}\n")


def run(parser: argparse.ArgumentParser, argv: Sequence[str] | None = None) -> None:
    """Parses the flags and calls the `command` that the chosen subparser set as a default."""
    words = sys.argv[1:] if argv is None else argv
    flags, others = parser.parse_known_args(words)
    if others and "other_flags" not in flags:
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    flags.other_flags = others
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    # TensorFlow makes millions of objects as it loads, and at the default Python keeps rescanning.
    gc.set_threshold(100_000)
    # A user's own backbone or head may be in a file here. Last, so that it hides no library.
    sys.path.append("")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A class name may have letters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with usage.as_command(), printed():
            flags.command(flags)
    except UserError as error:
        sys.exit(hide_addresses(f"error: {error}", words))
    except BrokenPipeError:
        sys.exit(1)
    except OSError as error:
        if getattr(error, "winerror", None) in IN_USE_ON_WINDOWS:
            sys.exit(f"error: {error}\nIf a program such as Excel has it open, close it and rerun.")
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            sys.exit("error: The disk is full. Finished work is intact: free some space and rerun.")
        sys.exit(hide_addresses(f"error: {error}", words))
    except KeyboardInterrupt:
        print("\nInterrupted. Finished work is kept: rerun to go on.", file=sys.stderr)
        sys.exit(130)


def print_result(result: object, as_json: bool) -> None:
    import msgspec

    # As escapes, a name's letters survive any terminal's encoding.
    print(json.dumps(json.loads(msgspec.json.encode(result)), indent=2) if as_json else result)
