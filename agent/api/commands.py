"""The commands `train` and `evaluate` as functions.

They run in a child process, so a notebook's own TensorFlow settings, signals and threads neither
change a result nor are changed.
"""

import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agent.config.files import parse_settings
from agent.errors import BadInput, RunFailure
from agent.processes import spawn
from agent.signals import KeyboardSignals
from agent.training.starting import read_request, run_path

PathLike = str | os.PathLike[str]


def train(config: PathLike | None = None, **settings: Any) -> Path:
    """Train, or resume, with a TOML file and any of `train`'s flags. Returns the run directory."""
    file = Path(config).expanduser() if config else None
    given = {name: str(value) for name, value in settings.items() if value is not None}
    directory = run_path(read_request(parse_settings(given, "train()"), file))
    _run("train", given | {"config": file, "log_path": directory})
    return directory


def evaluate(checkpoint: PathLike | None = None, **options: Any) -> dict[str, Any]:
    """Takes `evaluate`'s flags, and returns the object of its --json."""
    return _run("evaluate", options | {"checkpoint": checkpoint, "json": True})


def evaluate_here(options: Mapping[str, object]) -> dict[str, Any]:
    from agent.cli import evaluate as command

    signals = KeyboardSignals()
    with signals.installed():
        result = command.evaluate(command.read_options(_words(options)), signals)
    if signals.received:
        raise KeyboardInterrupt
    return result or {}


def _words(flags: Mapping[str, object]) -> list[str]:
    return [f"--{name}={value}" for name, value in flags.items() if value is not None]


def _run(command: str, flags: Mapping[str, object]) -> dict[str, Any]:
    """The child's output is only passed on, since a game may print anything."""
    ours, theirs = os.pipe()
    with tempfile.TemporaryFile() as file, open(ours, errors="replace") as output:
        setup = {"arguments": [command, *_words(flags)], "outcome": file.fileno()}
        process = spawn("agent.cli.child", [file.fileno()], setup, theirs)
        os.close(theirs)
        try:
            for line in output:
                print(line, end="", flush=True)
        except KeyboardInterrupt:
            process.terminate()  # it saves first
            print(output.read(), end="")
            raise
        finally:
            process.wait()
        file.seek(0)
        outcome = json.loads(file.read() or "{}")
    if status := process.returncode:
        raise (BadInput if status == 2 else RunFailure)(outcome.get("error", f"status {status}"))
    result: dict[str, Any] = outcome.get("result", {})
    return result
