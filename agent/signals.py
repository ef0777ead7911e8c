"""Handling Ctrl-C and other stop signals: exit at once, or first let the work be saved."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Iterator
from types import FrameType

from agent.processes import STOP_SIGNALS

_ECHO_SECONDS = 0.05  # ignore a repeat this soon: the `timeout` command sends one Ctrl-C twice


class StopSignals:
    """Normally a stop signal ends the process at once, which cannot corrupt any of our files.

    Within `deferred`, the signal only sets `received`. A second Ctrl-C still ends the process.
    """

    def __init__(self) -> None:
        self.received: signal.Signals | None = None
        self._deferring = False
        self._received_at = 0.0
        self._standard_error = 2

    def install(self) -> None:
        self._standard_error = os.dup(2)  # a copy, as stderr is redirected while TensorFlow loads
        for number in STOP_SIGNALS:
            # If the `nohup` command has set SIGHUP to be ignored, leave it ignored.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._handle)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)  # `spawn` blocks them in a child

    @contextlib.contextmanager
    def deferred(self) -> Iterator[None]:
        self._deferring = True
        try:
            yield
        finally:
            self._deferring = False

    def _handle(self, number: int, _: FrameType | None) -> None:
        if self.received is None and self._deferring:
            self.received, self._received_at = signal.Signals(number), time.monotonic()
        elif self.received is None or (
            number == signal.SIGINT and time.monotonic() - self._received_at > _ECHO_SECONDS
        ):
            self._leave(number)

    def _leave(self, number: int) -> None:
        with contextlib.suppress(OSError):
            show_cursor = "\x1b[?25h\n" if os.isatty(self._standard_error) else ""
            message = f"{show_cursor}Stopped at once by {signal.Signals(number).name}.\n"
            os.write(self._standard_error, message.encode())
        os._exit(128 + number)


class KeyboardSignals(StopSignals):
    """For a notebook or script: handles only Ctrl-C, and raises `KeyboardInterrupt` to stop."""

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        # Python lets only the main thread handle signals.
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        previous = signal.signal(signal.SIGINT, self._handle)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, previous)

    def _leave(self, number: int) -> None:
        raise KeyboardInterrupt
