"""The child process of `agent.study.process`: it runs each command that its parent sends."""

import os
import resource
import sys
import traceback
from multiprocessing.connection import Connection
from typing import Any

from agent.cli import evaluate, sweep, train
from agent.cli.main import guarded
from agent.errors import NotFinite
from agent.processes import enter_child, receive, send
from agent.study.process import CommandResult

_WITH_A_RESULT = {"evaluate": evaluate.run, "sweep": sweep.run}


def serve(channel: Connection) -> None:
    os.set_inheritable(channel.fileno(), False)
    while True:
        try:
            request, _ = receive(channel)
        except (EOFError, OSError):
            return
        send(channel, _run(*request))


def _run(command: str, arguments: list[str], output: str) -> CommandResult:
    details: dict[str, Any] = {}

    def run() -> int:
        with open(output, "ab") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        if command in _WITH_A_RESULT:
            return _WITH_A_RESULT[command](arguments, lambda report: details.update(report=report))
        try:
            return train.run(arguments)
        except NotFinite:
            details["diverged"] = True
            raise

    def fail(status: int, message: str) -> int:
        details["error"] = message
        return status

    try:
        status = guarded(run, fail)
    except Exception as error:
        traceback.print_exc()
        status = fail(1, f"{type(error).__name__}: {error}")
    unit = 1 if sys.platform == "darwin" else 1024
    peak_memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return CommandResult(status, peak_memory=peak_memory, **details)


if __name__ == "__main__":
    descriptor, gpu, quick_exit = enter_child()
    os.environ |= {"CUDA_VISIBLE_DEVICES": gpu} if gpu else {}
    serve(Connection(descriptor))
    if quick_exit:  # the run's files are closed, and unloading TensorFlow would take a second
        os._exit(0)
