"""Compiling kernels (our Numba functions), once per version of this package and kind of CPU."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
from numba.core import caching, event

from agent.backend.stopwatch import timed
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
    """Compile a function that only other kernels call."""
    return numba.njit(function, no_cpython_wrapper=True, **_OPTIONS)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a function into each of its callers, where constant arguments are optimised away."""
    return numba.njit(function, no_cpython_wrapper=True, forceinline=True, **_OPTIONS)


class _QuickCache(caching.FunctionCache):
    """Numba's cache, except that it does not prepare the compiler before loading machine code.

    Preparing imports much of Numba and SciPy, which takes 0.3 s, and only compiling needs them.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def entry_point(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk.

    Numba's cache misses changes to the other files that a function calls. But it names its entries
    after the function, so we add a hash of the whole package to that name.
    """
    function.__qualname__ += f"_{_VERSION[:12]}"
    compiled = numba.njit(function, nogil=True, **_OPTIONS)
    # If Numba finds no writable folder for its cache, do without: every run then compiles.
    with contextlib.suppress(RuntimeError):
        compiled._cache = _QuickCache(function)
    return compiled


class _Announcer(event.Listener):
    """Tells the user when Numba compiles, which it does only if its cache lacks the kernels."""

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith(__package__):
            _announce()

    def on_end(self, ended: Any) -> None: ...


@functools.cache
def _announce() -> None:
    note("compiling the kernels for this processor. It takes some seconds, and is kept for later.")


class _Timer(event.TimingListener):
    """Counts the time that Numba takes to compile the kernels, or to load them from its cache."""

    def on_end(self, ended: Any) -> None:
        super().on_end(ended)
        timed.kernel_seconds = self.duration if self.done else 0.0


event.register("numba:compile", _Announcer())
event.register("numba:compiler_lock", _Timer())
