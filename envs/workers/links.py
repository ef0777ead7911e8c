"""Talking to a worker process that may die or hang, and sharing memory with it."""

import math
import os
import select
import socket
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import IO, Any

import numpy as np

from agent.errors import EnvFailure, WorkerFailure
from agent.processes import reap, receive, send

_PULSE_SECONDS = 0.5

Reply = tuple[dict[str, Any], list[np.ndarray]]


class WorkerConnection:
    """The parent's end of a channel to a worker. No call waits for ever."""

    def __init__(
        self, channel: Connection, process: subprocess.Popen[bytes], timeout: float
    ) -> None:
        self.channel, self._process, self._timeout = channel, process, timeout
        # A long message must not block for ever either, if the worker stops half way through it.
        with socket.socket(fileno=os.dup(channel.fileno())) as end:
            for option in (socket.SO_SNDTIMEO, socket.SO_RCVTIMEO):
                end.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", math.ceil(timeout), 0))
        self._poll = select.poll()
        self._poll.register(channel, select.POLLIN)

    def ask(self, *request: Any, arrays: Sequence[np.ndarray] = ()) -> None:
        try:
            send(self.channel, request, *arrays)
        except OSError:
            self.answer()  # reports how the worker ended

    def answer(
        self, extra_seconds: float = 0.0, on_busy: Callable[[int], None] = lambda steps: None
    ) -> Reply:
        """`on_busy` hears now and then how many steps a long request has played."""
        while "busy" in (message := self._next_message(self._timeout + extra_seconds))[0]:
            on_busy(message[0]["busy"])
        return message

    def _next_message(self, seconds: float) -> Reply:
        # Patience is counted in short waits, not by the clock, so a suspended job is not a hang.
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
            raise WorkerFailure(f"a game raised {reply['error']}")
        return reply, arrays


def pulse(serving: Connection, channels: list[Connection]) -> Callable[[], None]:
    """Call it at each step of long work: it tells all who are waiting that this is no hang."""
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
    """Memory with no name cannot be left behind, however its users die."""
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("games"), "r+b")
    return tempfile.TemporaryFile()
