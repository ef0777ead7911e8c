"""Child processes that leave signals to their parent and never outlive it, and messages to them."""

import contextlib
import ctypes
import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from agent.streams import forgive_closed_streams

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1)
_PR_SET_PDEATHSIG = 1


@contextlib.contextmanager
def with_variables(values: Mapping[str, str]) -> Iterator[None]:
    """In the environment for the block alone: the process may be a user's."""
    before = {name: os.environ.get(name) for name in values}
    os.environ |= values
    try:
        yield
    finally:
        set_variables(before)


def set_variables(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def spawn(
    module: str, descriptors: Sequence[int], setup: Any, output: int = 2
) -> subprocess.Popen[bytes]:
    """Run `module` in a fresh interpreter, where `enter_child()` returns `setup`.

    All that it prints goes to the descriptor `output`: standard output is the parent's to use.
    Call this on the main thread: Linux ties the child's life to the thread that started it.
    """
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(os.path.abspath(entry) for entry in sys.path),
        "OPENBLAS_NUM_THREADS": "1",
        "OMP_NUM_THREADS": "1",
    }
    # A blocked signal stays blocked in the child, from its very first instruction.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", module, str(os.getpid()), json.dumps(setup)],
            pass_fds=descriptors,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def enter_child() -> Any:
    """The first call of a spawned module. Without Linux, a child leaves when its channel closes."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != int(sys.argv[1]):
        sys.exit(1)
    forgive_closed_streams()
    return json.loads(sys.argv[2])


def reap(process: subprocess.Popen[bytes], grace_seconds: float = 1.0) -> None:
    try:
        process.wait(grace_seconds)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def send(channel: Connection, value: Any, *arrays: np.ndarray) -> None:
    """Send a JSON value and arrays. `Connection.send` would pickle."""
    layouts = [(array.dtype.str, array.shape) for array in arrays]
    header = json.dumps([value, layouts]).encode()
    channel.send_bytes(b"".join([header, b"\n", *(array.tobytes() for array in arrays)]))


def receive(channel: Connection) -> tuple[Any, list[np.ndarray]]:
    header, _, data = channel.recv_bytes().partition(b"\n")
    value, layouts = json.loads(header)
    arrays, offset = [], 0
    for dtype, shape in layouts:
        arrays.append(np.ndarray(shape, dtype, data, offset))
        offset += arrays[-1].nbytes
    return value, arrays
