"""How a kernel is compiled: once for each version of this package and each kind of processor."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
from numba.core import event

from agent.messages import note

if numba.config.CPU_FEATURES is None:
    FEATURES = llvmlite.binding.get_host_cpu_features().flatten().split(",")
else:  # the user has chosen the processor to compile for
    FEATURES = numba.config.CPU_FEATURES.split(",")

_SOURCES = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
_VERSION = hashlib.sha256(repr((_SOURCES, FEATURES, numba.config.BOUNDSCHECK)).encode()).hexdigest()
# No kernel allocates, so Numba need not count references to arrays, which is slow in a loop.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """One that only other kernels call."""
    return numba.njit(function, no_cpython_wrapper=True, **_OPTIONS)


def inlined(function: Callable[..., Any]) -> Any:
    """One that is compiled into its callers, so that it can use their constants."""
    return numba.njit(function, no_cpython_wrapper=True, forceinline=True, **_OPTIONS)


def entry_point(function: Callable[..., Any]) -> Any:
    """One that Python calls. It releases the GIL, and its machine code is kept on disk.

    Numba's cache notices a change only in the file of the function itself, and not in what that
    calls. It names its files after the function, so the name carries the version of all of them.
    """
    function.__qualname__ += f"_{_VERSION[:12]}"
    compiled = numba.njit(function, nogil=True, **_OPTIONS)
    with contextlib.suppress(RuntimeError):  # no folder can be written, so each run compiles
        compiled.enable_caching()
    return compiled


class _Announcer(event.Listener):
    """Numba starts to compile only what it has not found in its cache."""

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith(__package__):
            _announce()

    def on_end(self, ended: Any) -> None: ...


@functools.cache
def _announce() -> None:
    note("compiling the kernels for this processor. It takes some seconds, and is kept for later.")


event.register("numba:compile", _Announcer())
