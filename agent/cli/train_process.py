"""The process behind `agent.study.process`: it runs each `train` that it is sent."""

import os
import resource
import sys
import traceback
from multiprocessing.connection import Connection

from agent.cli import train
from agent.cli.main import guarded
from agent.errors import NotFinite
from agent.processes import enter_child, receive, send
from agent.study.jobs import Outcome


def serve(channel: Connection) -> None:
    os.set_inheritable(channel.fileno(), False)
    while True:
        try:
            request, _ = receive(channel)
        except (EOFError, OSError):
            return
        send(channel, _train(request["arguments"], request["output"]))


def _train(arguments: list[str], output: str) -> Outcome:
    errors, diverged = [""], False

    def command() -> int:
        nonlocal diverged
        with open(output, "ab") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        try:
            return train.run(arguments)
        except NotFinite:
            diverged = True
            raise

    def fail(status: int, message: str) -> int:
        print(f"error: {message}", file=sys.stderr, flush=True)
        errors.append(message)
        return status

    try:
        status = guarded(command, fail)
    except Exception as error:
        traceback.print_exc()
        status = 1
        errors.append(f"{type(error).__name__}: {error}")
    return Outcome(status, errors[-1], _peak_memory(), diverged)


def _peak_memory() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024)


if __name__ == "__main__":
    descriptor, card = enter_child()
    os.environ |= {"CUDA_VISIBLE_DEVICES": card} if card else {}
    serve(Connection(descriptor))
    os._exit(0)  # every file is closed, and TensorFlow takes a second to unload
