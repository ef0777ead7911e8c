"""A trained agent, to act with."""

import os
import threading
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from agent.api.parts import NamedParts, part_names
from agent.config.learners import learner_of
from agent.errors import BadInput
from agent.messages import warn
from agent.playing import loading as backend
from agent.playing.transfer import of_one_game
from agent.storage.checkpoint import Checkpoint, choose_checkpoint


class _Choice(NamedTuple):
    actions: np.ndarray  # [N], as the environment numbers them
    probabilities: np.ndarray  # [N, actions]
    values: np.ndarray  # [N]
    memory: np.ndarray  # to pass to the next `act`; matters only to a recurrent network


class Choice(_Choice):
    """It unpacks as those four."""

    heads: dict[str, np.ndarray]  # [N, ...] each: "logits", "value" and any of `nn.head`
    features: np.ndarray  # [N, F]: what the policy's head reads


class Agent:
    """Made by `load_policy`."""

    def __init__(self, checkpoint: Checkpoint, seed: int, trusted: Mapping[str, str]) -> None:
        """`trusted` are the plug-ins that the user has named, by setting."""
        self._parts = NamedParts(trusted)
        self._checkpoint, spaces = checkpoint, checkpoint.spaces
        self.game, self.agent_steps = checkpoint.config.game_title, checkpoint.agent_steps
        self.action_names, self.observation_shape = spaces.action_names, spaces.observation_shape
        self._random = np.random.default_rng(seed)
        self._runtime = learner_of(checkpoint.config).runtime
        with self._runtime.on_the_cpu():
            policy = backend.load_policy(checkpoint)
            policy.shows_heads = True
            self._policy, self._acting = policy.snapshot(), threading.Lock()

    def act(
        self, observations: np.ndarray, memory: np.ndarray | None = None, greedy: bool = False
    ) -> Choice:
        """For a batch [N, *observation_shape]. Leave `memory` out at an episode's start."""
        batch = self._checked_observations(np.asarray(observations))
        memory, first = self._checked_memory(memory, len(batch)), np.zeros(len(batch), bool)
        draws = None if greedy else self._random.random(len(batch))
        with self._acting, self._runtime.on_the_cpu():
            decision = self._policy.act(batch, memory, first, draws)
        actions = decision.actions + self._checkpoint.spaces.first_action
        choice = Choice(actions, np.exp(decision.log_policy), decision.values, decision.memory)
        choice.heads = dict(decision.heads)
        choice.features = choice.heads.pop("features")
        return choice

    def _checked_observations(self, batch: np.ndarray) -> np.ndarray:
        dtype = self._checkpoint.spaces.observation_dtype
        fits = batch.dtype.kind in "biuf" if dtype.kind == "f" else batch.dtype == dtype
        if batch.shape[1:] != self.observation_shape or not fits:
            raise BadInput(
                f"expected a {dtype} batch of shape {('N', *self.observation_shape)}, "
                f"not {batch.dtype} {batch.shape}."
            )
        game = self._checkpoint.config.game_spec()
        if game.ram and not game.wrappers and batch.max(initial=0) > 1:
            raise BadInput("expected the RAM's bytes divided by 255.")
        return batch.astype(dtype, copy=False)

    def _checked_memory(self, memory: np.ndarray | None, count: int) -> np.ndarray:
        initial = self._policy.initial_memory(count)
        if memory is None:
            return initial
        memory = np.asarray(memory)
        if memory.shape != initial.shape or memory.dtype.kind not in "iuf":
            raise BadInput(
                f"expected a memory of shape {initial.shape}, a row for each observation, not "
                f"{memory.dtype} {memory.shape}: pass the last Choice's, or None at the start."
            )
        return memory.astype(initial.dtype, copy=False)


def load_policy(
    checkpoint: str | os.PathLike[str],
    which: str = "latest",
    seed: int = 0,
    member: int | None = None,
    network: object = None,
    alg: object = None,
    env: str | None = None,
    allow_code_change: bool = False,
) -> Agent:
    """From a run directory, a file or "pretrained:GAME". `seed` seeds the sampling of actions.

    A network or a learner of your own must be named again, since a file alone imports no code.
    `env` chooses among the games of an agent that plays several.
    """
    trusted = part_names(network=network, alg=alg)
    found, _ = choose_checkpoint(
        os.path.expanduser(checkpoint),
        which,
        warn,
        member,
        alg=trusted.get("alg"),
        network=trusted.get("network"),
        allow_code_change=allow_code_change,
    )
    return Agent(of_one_game(found, env), seed, trusted)
