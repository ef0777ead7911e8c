"""A child process that runs `train`, once or many times, so that TensorFlow loads only once."""

import contextlib
import signal
from collections.abc import Sequence
from multiprocessing import Pipe
from pathlib import Path

from agent.processes import reap, receive, send, spawn
from agent.study.jobs import Outcome, output_path

_MODULE = "agent.cli.train_process"


class TrainProcess:
    def __init__(self, card: str | None = None) -> None:
        """With a `card`, it sees that GPU alone."""
        self.card = card
        self.channel, theirs = Pipe()
        with theirs:
            self._process = spawn(_MODULE, [theirs.fileno()], [theirs.fileno(), card])
        self.runs, self._signalled = 0, False

    def train(self, directory: Path, arguments: Sequence[str]) -> None:
        directory.parent.mkdir(parents=True, exist_ok=True)
        self.runs, self._signalled = self.runs + 1, False
        request = {
            "arguments": [*arguments, f"--log_path={directory}"],
            "output": str(output_path(directory)),
        }
        with contextlib.suppress(OSError):  # if it has died, `outcome` says so
            send(self.channel, request)

    def outcome(self, wait_seconds: float = 0.0) -> Outcome | None:
        """Of the latest `train`; None while that goes on."""
        if not self.channel.poll(wait_seconds):
            return None
        try:
            return Outcome(*receive(self.channel)[0])
        except (EOFError, OSError):
            code = self._process.wait()
        if code < 0 or code > 128:
            number = abs(code) % 128
            return Outcome(128 + number, f"it was stopped by signal {number}.")
        return Outcome(code or 1, "its process ended without a result.")

    def stop(self) -> None:
        """Have it save and stop. Repeats do not hurry it."""
        self._signalled = True
        self._process.send_signal(signal.SIGTERM)

    def can_go_on(self, outcome: Outcome) -> bool:
        """Not after a failure, nor after a signal that came too late for the run."""
        return not outcome.error and self._signalled == (outcome.status > 128)

    def close(self) -> None:
        self.channel.close()
        reap(self._process, grace_seconds=5)
