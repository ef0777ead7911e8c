"""Controls a child process that runs `train`, `evaluate` or `sweep`: agent/cli/child.py."""

import contextlib
from collections.abc import Mapping
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, NamedTuple

from agent.processes import reap, receive, send, spawn


class CommandResult(NamedTuple):
    status: int  # the exit status; 128 + N after signal N
    error: str = ""
    diverged: bool = False
    peak_memory: int = 0  # in bytes, or 0 if it is unknown
    report: Any = None  # what `evaluate --json` would print, or the folder of a sweep


class CommandProcess:
    """Runs one command after another, so that TensorFlow is loaded only once."""

    def __init__(self, gpu: str | None = None, quick_exit: bool = True) -> None:
        """Start the child, on `gpu` if given. `quick_exit` skips Python's slow clean-up at exit."""
        self.gpu, self.commands_run = gpu, 0
        self.channel, theirs = Pipe()
        with theirs:
            setup = [theirs.fileno(), gpu, quick_exit]
            self._process = spawn("agent.cli.child", [theirs.fileno()], setup)

    def start(self, command: str, flags: Mapping[str, object], output: Path) -> None:
        """All that the command prints is appended to the file `output`."""
        output.parent.mkdir(parents=True, exist_ok=True)
        self.commands_run += 1
        with contextlib.suppress(OSError):  # if the child has died, `result` reports that
            send(self.channel, [command, as_arguments(flags), str(output)])

    def result(self, wait_seconds: float = 0.0) -> CommandResult | None:
        """The command's result, or None if it is still running after `wait_seconds`."""
        if not self.channel.poll(wait_seconds):
            return None
        try:
            return CommandResult(*receive(self.channel)[0])
        except (EOFError, OSError):
            code = self._process.wait()
        if code < 0 or code > 128:
            number = abs(code) % 128
            return CommandResult(128 + number, f"it was stopped by signal {number}.")
        return CommandResult(code or 1, "its process ended without a result.")

    def stop(self) -> None:
        """Ask the command to save and stop. Asking again does no harm."""
        self._process.terminate()

    def close(self) -> None:
        self.channel.close()
        reap(self._process, grace_seconds=5)


def as_arguments(flags: Mapping[str, object]) -> list[str]:
    return [f"--{name}={value}" for name, value in flags.items() if value is not None]
