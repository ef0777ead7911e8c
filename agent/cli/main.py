"""The entry point: picks the command, and turns failures into messages and exit statuses."""

import errno
import importlib
import io
import os
import sys
from collections.abc import Callable, Sequence

from agent import __version__
from agent.cli.common_flags import COMMON_HELP, apply_common_flags
from agent.errors import DISK_FULL, BadInput, RunFailure, suggestion

COMMANDS = {
    "train": "train an agent, or resume a run",
    "evaluate": "score a checkpoint, or watch it play",
    "sweep": "train games x seeds x methods x settings",
    "tune": "search for better settings, with Optuna",
    "status": "show how far the runs in a folder have come",
    "plot": "draw learning curves",
    "report": "tabulate scores, with aggregates and intervals",
    "play": "play a game yourself",
    "record": "write an agent's episodes, or yours, as a Minari data set",
    "export": "write a policy as ONNX or a TensorFlow SavedModel",
    "inspect": "describe a checkpoint as JSON",
    "games": "list the Atari games",
}
_FOR_LESS_MEMORY = {
    "train": " Lower --num_env, --nsteps or --frame_size.",
    "evaluate": " Lower --num_env.",
    "sweep": " Lower --jobs.",
    "tune": " Lower --jobs.",
    "plot": " Name fewer runs.",
    "report": " Name fewer runs.",
}
_CURES: dict[int | None, str] = {
    errno.EMFILE: " Raise the limit with ulimit -n, or lower --workers or --jobs.",
    **dict.fromkeys(
        DISK_FULL, " The disk or quota is full: make room and run the same command again."
    ),
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, such as ["train", "--env", "Pong"], and return its exit status."""
    _fill_closed_descriptors()
    if isinstance(sys.stdout, io.TextIOWrapper):  # escape what its encoding lacks, such as ±
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if arguments is None else arguments)
    advice = _FOR_LESS_MEMORY.get(words[0], "") if words else ""
    return guarded(lambda: _dispatch(words), for_less_memory=advice)


def _fail(status: int, message: str) -> int:
    print(f"error: {message}", file=sys.stderr, flush=True)
    return status


def guarded(
    command: Callable[[], int],
    fail: Callable[[int, str], int] = _fail,
    for_less_memory: str = _FOR_LESS_MEMORY["train"],
) -> int:
    """Run `command` and return its exit status. `fail` gets the message of an expected error."""
    try:
        status = command()
        if sys.stdout:
            sys.stdout.flush()
        return status
    except BadInput as error:
        return fail(2, str(error))
    except RunFailure as error:
        return fail(1, str(error))
    except MemoryError:
        return fail(1, f"out of memory.{for_less_memory}")
    except BrokenPipeError:  # as in `atari-agent games | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 141
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        return fail(1, f"{place}{error.strerror or error}.{_CURES.get(error.errno, '')}")
    except KeyboardInterrupt:
        return 130


def _dispatch(arguments: list[str]) -> int:
    arguments = apply_common_flags(arguments)
    command = arguments[0] if arguments else ""
    if "--version" in arguments:
        print(f"atari-agent {__version__}")
        return 0
    if command in ("-h", "--help", "help"):
        print("usage: atari-agent COMMAND [--help]\n")
        print("\n".join(f"  {name:<10}{purpose}" for name, purpose in COMMANDS.items()))
        print(f"\nWith any of them:\n{COMMON_HELP}")
        return 0
    if command not in COMMANDS:
        raise BadInput(f"expected a command: {', '.join(COMMANDS)}.{suggestion(command, COMMANDS)}")
    status: int = importlib.import_module(f"agent.cli.{command}").run(arguments[1:])
    return status


def _fill_closed_descriptors() -> None:
    """Point closed standard streams at /dev/null, or a log file could become stdout by accident."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
