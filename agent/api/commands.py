"""The commands as functions.

`train`, `evaluate` and `sweep` run in a child process. So a notebook's TensorFlow settings, signal
handlers and threads cannot change a result, and the command cannot change them.
"""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from agent.analysis import results
from agent.api.wording import in_python_terms
from agent.config.files import parse_settings
from agent.errors import BadInput, RunFailure
from agent.signals import KeyboardSignals
from agent.study.process import CommandProcess, CommandResult, as_arguments
from agent.training.starting import read_request, run_path
from envs.names import atari_games, title

PathLike = str | os.PathLike[str]
_POLL_SECONDS = 0.1

plot, report = in_python_terms(results.plot), in_python_terms(results.report)


def games() -> list[str]:
    """The names of the Atari games."""
    return [title(game) for game in atari_games()]


@in_python_terms
def train(config: PathLike | None = None, **settings: Any) -> Path:
    """Train, or resume, with a TOML file and any of `train`'s flags. Returns the run directory."""
    file = Path(config).expanduser() if config else None
    given = {name: str(value) for name, value in settings.items() if value is not None}
    directory = run_path(read_request(parse_settings(given, "train()"), file))
    _run("train", given | {"config": file, "log_path": directory})
    return directory


@in_python_terms
def evaluate(checkpoint: PathLike | None = None, **options: Any) -> dict[str, Any]:
    """Takes the flags of the `evaluate` command, and returns what its --json would print."""
    return _run("evaluate", options | {"checkpoint": checkpoint, "json": True}) or {}


@in_python_terms
def sweep(study: PathLike | None = None, **settings: Any) -> Path:
    """Train, or resume, every combination of the settings, each of which may be a list of values.

    Takes a study file and any of `sweep`'s flags. Returns the folder, for `plot` and `report`.
    """
    for name, values in settings.items():
        if isinstance(values, Iterable) and not isinstance(values, str):
            # Without the space, a list such as 0,25 would be refused as a possible decimal comma.
            settings[name] = ", ".join(map(str, values))
    return Path(_run("sweep", settings | {"study": study}))


def evaluate_here(options: Mapping[str, object]) -> dict[str, Any]:
    """Evaluate in this process, where the networks and wrappers that a notebook defines exist."""
    from agent.cli import evaluate as command

    signals = KeyboardSignals()
    with signals.installed():
        result = command.evaluate(command.read_options(as_arguments(options)), signals)
    if signals.received:
        raise KeyboardInterrupt
    return result or {}


def _run(command: str, flags: Mapping[str, object]) -> Any:
    """Run `command` in a child process, echoing its output. Returns its result, if it has one."""
    with (
        tempfile.NamedTemporaryFile("r", errors="replace") as output,
        contextlib.closing(CommandProcess(quick_exit=False)) as process,
    ):

        def wait_for_result() -> CommandResult:
            while True:
                result = process.result(_POLL_SECONDS)
                print(output.read(), end="", flush=True)
                if result:
                    return result

        process.start(command, flags, Path(output.name))
        try:
            result = wait_for_result()
        except KeyboardInterrupt:
            process.stop()
            wait_for_result()  # give the command time to save a checkpoint
            raise
    if result.status:
        failure = BadInput if result.status == 2 else RunFailure
        raise failure(result.error or f"status {result.status}")
    return result.report
