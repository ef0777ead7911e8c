"""Keeping standard output for our results only, and surviving a closed pipe, as in `| head`."""

import contextlib
import ctypes
import io
import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from typing import Any

from agent.errors import BadInput

_C_LIBRARY = ctypes.CDLL(None)
_redirection = threading.RLock()  # the streams belong to the process, so threads take turns


class _ForgivingFile(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data) or len(data)
        except OSError:
            return len(data)


def forgive_closed_streams() -> None:
    """From now on, what cannot be written to standard output or error is dropped."""
    for name, descriptor in (("stdout", 1), ("stderr", 2)):
        stream = io.BufferedWriter(_ForgivingFile(descriptor, "w", closefd=False))
        encoding = getattr(getattr(sys, name), "encoding", "utf-8")
        setattr(sys, name, io.TextIOWrapper(stream, encoding, "backslashreplace", None, True))


@contextlib.contextmanager
def printing_to_stderr() -> Iterator[None]:
    """Send whatever the block prints, even from C, to stderr. For running a user's environment."""
    with _redirection, contextlib.redirect_stdout(sys.stderr):
        _flush_stdout()
        original = os.dup(1)
        os.dup2(2, 1)
        try:
            yield
        finally:
            _flush_stdout()
            os.dup2(original, 1)
            os.close(original)


@contextlib.contextmanager
def hold_back_standard_error() -> Iterator[None]:
    """Capture the block's standard error, even from C, and show it only if the block fails."""
    sys.stderr.flush()
    with tempfile.TemporaryFile() as held, open(os.dup(2), "wb") as original:
        os.dup2(held.fileno(), 2)
        try:
            yield
        except BadInput:
            raise  # the error's message is enough, so drop the captured output
        except Exception:
            held.seek(0)
            original.write(held.read())
            raise
        finally:
            os.dup2(original.fileno(), 2)


def _flush_stdout() -> None:
    _C_LIBRARY.fflush(None)
    if sys.__stdout__:
        with contextlib.suppress(OSError):
            sys.__stdout__.flush()
