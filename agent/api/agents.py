"""Using a trained agent from Python: loading it, acting with it, and making its environment."""

import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from agent import plugins
from agent.api.wording import in_python_terms
from agent.config.files import parse_settings
from agent.config.game import evaluation_settings
from agent.config.learners import learner_of
from agent.config.resolve import resolve
from agent.errors import BadInput, suggestion
from agent.messages import warn
from agent.playing import loading
from agent.playing.transfer import check_one_game, for_own_game, of_one_game
from agent.storage.checkpoint import Checkpoint
from agent.storage.finding import find_checkpoint
from envs.names import resolve as resolve_game
from envs.protocol import split_list

if TYPE_CHECKING:
    import gymnasium

_CHANGES = ("protocol", "mode", "difficulty", "sticky", "max_frames")
_ACT_ON_ONE = "policy.act(observation[None]).actions[0]"


def listed(parts: object) -> list[object]:
    return list(parts) if isinstance(parts, list | tuple) else [parts]


def part_names(wrappers: object = (), **parts: object) -> dict[str, str]:
    """Turn the caller's functions and classes into settings such as {"network": "module:name"}."""
    given = {setting: part for setting, part in parts.items() if part is not None}
    if hasattr(env := given.get("env"), "step") and not callable(env):
        raise BadInput(
            "env is an environment that is already made, but we must make our own copies. Give its "
            'id, as in "CartPole-v1", or a function that makes one, as in lambda: MyEnv(size=5).'
        )
    names = plugins.names_of([*given.values(), *listed(wrappers or ())])
    settings = dict(zip(given, names, strict=False))
    return settings | ({"wrapper": ",".join(names[len(given) :])} if wrappers else {})


class AgentWithParts:
    """A checkpoint, with the user's own network, learner or wrappers (its plug-ins, or parts)."""

    def __init__(self, checkpoint: Checkpoint, names: Mapping[str, str]) -> None:
        self._checkpoint, self._names = checkpoint, dict(names)
        self._objects = plugins.held(split_list(",".join(names.values())))

    def _trusted_parts(self) -> dict[str, str]:
        """The plug-ins' names by setting. Undoes any redefinition of those names in a notebook."""
        plugins.register(self._objects)
        return dict(self._names)

    def predict(self, *arguments: object, **keywords: object) -> NoReturn:
        """Only tells a user of Stable-Baselines3 what to write instead."""
        raise BadInput(
            f"there is no predict(): write {_ACT_ON_ONE}, with greedy=True for deterministic=True. "
            "The policy is result.policy, or comes from api.load_policy()."
        )


class _Choice(NamedTuple):
    actions: np.ndarray  # one for each of the N observations, in the environment's numbering
    probabilities: np.ndarray  # [N observations, number of actions]
    values: np.ndarray  # the value estimate of each of the N observations
    memory: np.ndarray  # to pass to the next `act`; matters only to a recurrent network


class Choice(_Choice):
    """What `Agent.act` returns. It unpacks as (actions, probabilities, values, memory)."""

    heads: dict[str, np.ndarray]  # the network's outputs: "logits", "value" and any extra heads
    features: np.ndarray  # [N observations, units]: the hidden layer that feeds the policy


class Agent(AgentWithParts):
    """A trained policy that acts on NumPy arrays. `load_policy` makes it."""

    def __init__(self, checkpoint: Checkpoint, seed: int, trusted: Mapping[str, str]) -> None:
        super().__init__(checkpoint, trusted)
        self.game, self.agent_steps = checkpoint.config.game_title, checkpoint.agent_steps
        spaces, self._random = checkpoint.spaces, np.random.default_rng(seed)
        self.action_names, self.observation_shape = spaces.action_names, spaces.observation_shape
        self._runtime = learner_of(checkpoint.config).runtime
        with self._runtime.on_the_cpu():
            policy = loading.load_policy(checkpoint)
            policy.shows_heads = True
            self._policy, self._acting = policy.snapshot(), threading.Lock()

    def act(
        self, observations: np.ndarray, memory: np.ndarray | None = None, greedy: bool = False
    ) -> Choice:
        """Choose an action for each of N observations. Omit `memory` on an episode's first step."""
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
            advice = "api.make_env(policy) gives observations as the agent saw them in training."
            if batch.shape == self.observation_shape:
                advice = f"For one observation, write {_ACT_ON_ONE}."
            raise BadInput(
                f"expected a {dtype} batch of shape {('N', *self.observation_shape)}, "
                f"not {batch.dtype} {batch.shape}. {advice}"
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


@in_python_terms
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
    """Load an agent from a run directory, a file or "pretrained:GAME". `seed` seeds its actions.

    If it was trained with your own `network` or `alg`, pass that here: for safety, code that only a
    checkpoint names is never imported. If the agent plays several games, `env` chooses one.
    """
    trusted, path = part_names(network=network, alg=alg), os.path.expanduser(checkpoint)
    agent, _ = loading.CheckpointOptions(
        path, which, member, allow_code_change=allow_code_change, **trusted
    ).load()
    return Agent(of_one_game(agent, env), seed, trusted)


@in_python_terms
def make_env(
    source: AgentWithParts | str | os.PathLike[str],
    render_mode: str | None = None,
    env: object = None,
    wrappers: Sequence[object] = (),
    allow_code_change: bool = False,
    **changes: Any,
) -> "gymnasium.Env[Any, Any]":
    """Make the environment of an `Agent`, a `Result` or a path, preprocessed as in training.

    With a path, also pass any `env` and `wrappers` of your own that the agent was trained with: for
    safety, code that only a checkpoint names is never imported. `source` may also name a game,
    which is then preprocessed as for a new run.
    """
    from envs.view import AgentView

    if unknown := changes.keys() - set(_CHANGES):
        name = min(unknown)
        hint = suggestion(name, (*_CHANGES, "wrappers"))
        raise BadInput(f"make_env() cannot change {name}, only {', '.join(_CHANGES)}.{hint}")
    given = part_names(wrappers, env=env)
    given |= {name: str(value) for name, value in changes.items() if value is not None}
    if _names_a_game(source):
        config, _ = resolve(parse_settings({"env": source} | given, "make_env()"))
        check_one_game(config)
        return AgentView(config.game_spec(), render_mode)
    if isinstance(source, AgentWithParts):
        agent, trusted = source._checkpoint, source._trusted_parts()
    else:
        agent, trusted = find_checkpoint(Path(source).expanduser(), warn), {}
    needed = agent.config.game_plugins().keys()
    given = {setting: trusted[setting] for setting in needed & trusted.keys()} | given
    settings = evaluation_settings(agent.config, parse_settings(given, "make_env()"), warn)
    check_one_game(settings)
    # Refuse an env or wrapper whose code has changed since training. That check is not needed if
    # `source` still holds the objects that were used in training.
    if not (allow_code_change or needed <= trusted.keys()):
        agent.check_code(settings)
    wrapper_state = for_own_game(agent, settings.env).wrapper_state
    return AgentView(settings.game_spec(), render_mode, wrapper_state)


def _names_a_game(source: object) -> bool:
    """Whether `source` is an Atari game or a Gymnasium id, and no file or folder has that name."""
    if not isinstance(source, str) or os.path.exists(source):
        return False
    try:
        return not plugins.is_plugin(resolve_game(source).game)  # such as pretrained:pong
    except BadInput:
        return False
