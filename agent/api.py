"""Training, scoring and using an agent from Python (docs/python.md).

`train` and `evaluate` run the commands in a child process, so a notebook's own TensorFlow settings,
signals and threads neither change a result nor are changed.
"""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agent.algorithms import build_policy
from agent.cli import child
from agent.config.files import parse_settings
from agent.config.resolve import resolve
from agent.display.terminal import hold_back_standard_error, warn
from agent.runs.checkpoint import choose_checkpoint, expecting_valid
from agent.training.trainer import run_path
from envs.errors import BadInput, RunFailure
from envs.processes import spawn

__all__ = ["Agent", "BadInput", "Choice", "RunFailure", "evaluate", "load_policy", "train"]

PathLike = str | os.PathLike[str]


def train(config: PathLike | None = None, **settings: Any) -> Path:
    """Train, or resume, with a TOML file and any of `train`'s flags. Returns the run directory."""
    file = Path(config).expanduser() if config else None
    given = {name: str(value) for name, value in settings.items() if value is not None}
    directory = run_path(resolve(parse_settings(given, "train()"), file)[0])
    _run("train", given | {"config": file, "log_path": directory})
    return directory


def evaluate(checkpoint: PathLike | None = None, **options: Any) -> dict[str, Any]:
    """Takes `evaluate`'s flags, and returns the object of its --json."""
    return _run("evaluate", options | {"checkpoint": checkpoint, "json": True})


def _run(command: str, flags: Mapping[str, object]) -> dict[str, Any]:
    words = [command, *(f"--{name}={value}" for name, value in flags.items() if value is not None)]
    ours, theirs = os.pipe()
    process = spawn(child.__name__, (), words, theirs)
    os.close(theirs)
    result, problem = {}, ""
    with open(ours, errors="replace") as output:
        try:
            for line in output:
                if problem or line.startswith("error: "):
                    problem += line.removeprefix("error: ")
                elif line.startswith('{"game"'):
                    result = json.loads(line)
                else:
                    print(line, end="", flush=True)
        except KeyboardInterrupt:
            process.terminate()  # it saves first
            print(output.read(), end="")
            raise
        finally:
            process.wait()
    if status := process.returncode:
        raise (BadInput if status == 2 else RunFailure)(problem.strip() or f"status {status}")
    return result


class Choice(NamedTuple):
    actions: np.ndarray  # [N]
    probabilities: np.ndarray  # [N, actions]
    values: np.ndarray  # [N]
    memory: np.ndarray  # to pass to the next `act`; matters only to a recurrent network


class Agent:
    """Made by `load_policy`."""

    def __init__(self, checkpoint: PathLike, which: str, seed: int, member: int | None) -> None:
        found, _ = choose_checkpoint(os.path.expanduser(checkpoint), which, warn, member)
        self.game, self.agent_steps = found.config.game_title, found.agent_steps
        self.action_names = found.spaces.action_names
        self.observation_shape = found.spaces.observation_shape
        self._dtype, self._random = found.spaces.observation_dtype, np.random.default_rng(seed)
        self._ram = found.config.game_spec().ram
        with hold_back_standard_error():
            self._policy = build_policy(found.config, found.spaces)
        with expecting_valid(found.path):
            self._policy.set_state(found.policy)

    def act(
        self, observations: np.ndarray, memory: np.ndarray | None = None, greedy: bool = False
    ) -> Choice:
        """For a batch [N, *observation_shape]. Leave `memory` out at an episode's start."""
        batch = np.asarray(observations)
        if batch.shape[1:] != self.observation_shape or not (
            batch.dtype == self._dtype or self._dtype.kind == "f"
        ):
            raise BadInput(
                f"expected a {self._dtype} batch of shape {('N', *self.observation_shape)}, "
                f"not {batch.dtype} {batch.shape}."
            )
        if self._ram and batch.max(initial=0) > 1:
            raise BadInput("expected the RAM's bytes divided by 255.")
        decision = self._policy.act(
            batch.astype(self._dtype, copy=False),
            self._policy.initial_memory(len(batch)) if memory is None else memory,
            np.zeros(len(batch), bool),
            None if greedy else self._random.random(len(batch)),
        )
        return Choice(
            decision.actions, np.exp(decision.log_policy), decision.values, decision.memory
        )


def load_policy(
    checkpoint: PathLike, which: str = "latest", seed: int = 0, member: int | None = None
) -> Agent:
    """From a run directory, a file or "pretrained:GAME". `seed` seeds the sampling of actions."""
    return Agent(checkpoint, which, seed, member)
