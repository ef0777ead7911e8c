"""Starting child processes that end with their parent, and exchanging messages with them."""

import contextlib
import ctypes
import json
import math
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from multiprocessing.connection import Connection
from typing import IO, Any

import numpy as np

from agent.errors import EnvFailure, WorkerFailure
from agent.streams import forgive_closed_streams

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1)
_PR_SET_PDEATHSIG = 1
_PULSE_SECONDS = 0.5

Reply = tuple[dict[str, Any], list[np.ndarray]]


@contextlib.contextmanager
def with_variables(values: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables for the block only, so that a calling script keeps its own."""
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

    The child ignores stop signals, which the parent handles. Everything that the child prints goes
    to the descriptor `output`, since standard output is reserved for the parent's results.
    Call this on the main thread: Linux kills the child when the thread that started it ends.
    """
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(os.path.abspath(entry) for entry in sys.path),
        "OPENBLAS_NUM_THREADS": "1",
        "OMP_NUM_THREADS": "1",
    }
    # The child inherits the blocked signals, so Ctrl-C cannot kill it even while it starts up.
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
    """A spawned module calls this first. Returns the `setup` that was given to `spawn`."""
    if sys.platform == "linux":  # elsewhere, a child exits when it finds its channel closed
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != int(sys.argv[1]):
        sys.exit(1)
    forgive_closed_streams()
    return json.loads(sys.argv[2])


def reap(process: subprocess.Popen[bytes], grace_seconds: float = 1.0) -> None:
    """Wait for a process to exit, and kill it if that takes longer than `grace_seconds`."""
    try:
        process.wait(grace_seconds)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def send(channel: Connection, value: Any, *arrays: np.ndarray) -> None:
    """Send a JSON value and arrays. We avoid `Connection.send`, because it uses pickle."""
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


class WorkerConnection:
    """The parent's end of a channel to a worker. A dead or hung worker raises `WorkerFailure`."""

    def __init__(
        self, channel: Connection, process: subprocess.Popen[bytes], timeout: float
    ) -> None:
        self.channel, self._process, self._timeout = channel, process, timeout
        # The socket needs timeouts too, in case the worker stops in the middle of a long message.
        with socket.socket(fileno=os.dup(channel.fileno())) as end:
            for option in (socket.SO_SNDTIMEO, socket.SO_RCVTIMEO):
                end.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", math.ceil(timeout), 0))
        self._poll = select.poll()
        self._poll.register(channel, select.POLLIN)

    def ask(self, *request: Any, arrays: Sequence[np.ndarray] = ()) -> None:
        try:
            send(self.channel, request, *arrays)
        except OSError:
            self.answer()  # raises an error that says how the worker ended

    def answer(
        self, extra_seconds: float = 0.0, on_busy: Callable[[int], None] = lambda steps: None
    ) -> Reply:
        """Wait for the reply. During a long request, `on_busy` gets the steps played so far."""
        while "busy" in (message := self._next_message(self._timeout + extra_seconds))[0]:
            on_busy(message[0]["busy"])
        return message

    def _next_message(self, seconds: float) -> Reply:
        # Count polls of 0.1 s rather than read the clock, so that time spent suspended (Ctrl-Z)
        # does not count towards the timeout.
        for _ in range(round(10 * seconds)):
            if self._poll.poll(100):
                break
        else:
            self._process.kill()
            raise WorkerFailure(f"an emulator process gave no answer for {seconds:g} s")
        try:
            reply, arrays = receive(self.channel)
        except (EOFError, OSError):
            reap(self._process)
            status = self._process.returncode
            how = f"signal {-status}" if status < 0 else f"status {status}"
            raise WorkerFailure(f"an emulator process died ({how})") from None
        if "failure" in reply:
            raise EnvFailure(reply["failure"])
        if "error" in reply:
            raise WorkerFailure(f"an environment raised {reply['error']}")
        return reply, arrays

    def close(self) -> None:
        self.channel.close()


def pulse(serving: Connection, channels: list[Connection]) -> Callable[[], None]:
    """Return a function for a worker to call at each step of a long request on channel `serving`.

    Twice a second, it sends "busy" on every channel that awaits a reply, so that none times out.
    """
    last, steps = time.monotonic(), 0

    def beat() -> None:
        nonlocal last, steps
        steps += 1
        if time.monotonic() - last >= _PULSE_SECONDS:
            for channel in channels:
                if channel is serving or channel.poll():
                    send(channel, {"busy": steps if channel is serving else 0})
            last = time.monotonic()

    return beat


def nameless_file() -> IO[bytes]:
    """A file for sharing memory. It has no name, so a killed process cannot leave it behind."""
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("atari-agent"), "r+b")
    return tempfile.TemporaryFile()
