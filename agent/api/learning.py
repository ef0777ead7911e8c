"""Training in the caller's own process, where functions and classes can be passed directly."""

import dataclasses
import functools
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from agent.api.agents import Agent, AgentWithParts, listed, part_names
from agent.api.commands import evaluate_here
from agent.api.wording import in_python_terms, reworded
from agent.backend.stopwatch import timed
from agent.cli.train import outcome
from agent.config.files import parse_settings
from agent.display.summaries import profile
from agent.display.terminal import say
from agent.errors import BadInput
from agent.messages import warn
from agent.playing.transfer import of_one_game
from agent.signals import KeyboardSignals
from agent.storage.finding import find_checkpoint
from agent.storage.logs import PROGRESS, read_rows
from agent.training.continuation import named_plugins
from agent.training.run import Run
from agent.training.starting import read_request
from agent.training.trainer import train


class Result(AgentWithParts):
    """What `learn` returns. It can be passed wherever the path of its run directory is wanted."""

    def __init__(self, run: Run) -> None:
        self.directory, self.steps = run.directory.absolute(), run.steps
        self.score = run.stats.score  # the mean score of the last 100 episodes
        # Read the files now, so that further training changes neither the history nor the policy.
        self.history = _read_history(self.directory / PROGRESS)
        agent = dataclasses.replace(find_checkpoint(self.directory, warn), training=None)
        super().__init__(agent, named_plugins(run.config))

    @functools.cached_property
    def policy(self) -> Agent:
        return Agent(of_one_game(self._checkpoint, None), seed=0, trusted=self._trusted_parts())

    @in_python_terms
    def evaluate(self, **options: Any) -> dict[str, Any]:
        """Like `api.evaluate`, but in this process, reusing the objects that `learn` was given."""
        # Skip the check for edited code: it would mistake an object's changed attribute for an
        # edit.
        own = self._trusted_parts() | {"allow_code_change": True}
        return evaluate_here(own | options | {"checkpoint": self.directory})

    def __fspath__(self) -> str:
        return str(self.directory)

    __str__ = __fspath__

    def __repr__(self) -> str:
        return f"Result(steps={self.steps}, score={self.score:.2f}, directory={str(self)!r})"


@in_python_terms
def learn(
    env: object = None,
    *,
    network: object = None,
    alg: object = None,
    wrappers: Sequence[object] = (),
    callbacks: Sequence[object] = (),
    config: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Result:
    """Train, or resume, with a TOML file and any of `train`'s flags.

    `env`, `network`, `alg` and each wrapper can be a name, or the function or class itself. Ctrl-C
    saves the run and then raises `KeyboardInterrupt`.
    """
    started = time.perf_counter()
    settings = part_names(env=env, network=network, alg=alg, wrappers=wrappers) | settings
    if not isinstance(settings.get("callback") or "", str):
        raise BadInput("callback takes names: give objects as callbacks=[...].")
    given = {name: str(value) for name, value in settings.items() if value is not None}
    file = Path(config).expanduser() if config else None
    request = read_request(parse_settings(given, "learn()"), file)
    if request.typed.get("play") or request.typed.get("evaluate"):
        raise BadInput("learn() has no play or evaluate: call result.evaluate() afterwards.")

    signals = KeyboardSignals()
    with signals.installed():
        run = train(request, signals, listed(callbacks))
    if signals.received:
        say(f"Interrupted, and saved at step {run.steps:,}. The same call resumes the run.")
        raise KeyboardInterrupt
    if run.config.profile and run.trained:
        say(profile(timed, time.perf_counter() - started))
    say(reworded(outcome(run)))
    return Result(run)


def _read_history(path: Path) -> dict[str, np.ndarray]:
    """Each column of progress.csv. An empty cell is NaN."""
    if not (rows := read_rows(path, growing=False)):  # the user may have edited the file
        warn(f"{path} is not as the run wrote it, so the history is empty.")
        return {}
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}
