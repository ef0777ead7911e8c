"""The base classes of all learners: ours, and a user's own."""

import dataclasses
import difflib
import functools
import inspect
import math
import warnings
from collections.abc import Callable, Collection
from typing import Any, ClassVar

import numpy as np

from agent.algorithms.attributes import restore_attributes, save_attributes
from agent.algorithms.divergence import divergence, sampled_envs
from agent.algorithms.optimizers import check_optimizer, optimizer_memory
from agent.algorithms.runtime import Runtime
from agent.algorithms.torso_choice import (
    explaining_mistakes,
    suitable_network,
    torso_keywords,
    torso_of,
)
from agent.backend.stopwatch import Phase, timed
from agent.backend.threads import ThreadPool
from agent.config.learners import ALGORITHMS, find_learner
from agent.config.settings import Config
from agent.errors import BadInput
from agent.experience.rollout import Rollout
from agent.interfaces import (
    NO_EXPLORATION,
    Exploration,
    Metrics,
    Plan,
    Sampler,
    State,
    TrainedPolicy,
)
from agent.networks.builder import Builder, Features
from agent.networks.graph import Graph
from agent.networks.heads import Heads, actor_critic, further_graph, main_graph
from agent.networks.network import Network
from agent.networks.policy import NetworkPolicy
from agent.ops.rewards import RewardScale
from agent.ops.statistics import Moments
from agent.plugins import blaming_if_plugin
from agent.seeds import Stream, generator
from envs.protocol import Spaces, split_list
from envs.vector import split_evenly

# `get_state` skips these attributes: they are made again on resuming, or are saved separately.
_NOT_STATE = ("config", "spaces", "policy", "steps", "random")
_MISSPELT = 0.87  # how alike two names must be, from 0 to 1, to suspect a typing mistake
_BYTES_AN_EMULATOR = 3_000_000


class Learner:
    """A learner asks for experience and learns from it. Checkpoints save the learner's attributes.

    The class methods need only the settings, so they can run before TensorFlow is loaded.
    """

    Settings: ClassVar[type[Config]] = Config
    runtime: ClassVar[Runtime] = Runtime()

    def __init__(self, config: Any, spaces: Spaces, pool: ThreadPool | None = None) -> None:
        if not isinstance(config, Config):  # as in Stable-Baselines3's PPO("MlpPolicy", env)
            raise BadInput(
                f"{type(self).__name__} is not called directly. To train, write "
                'api.learn("CartPole-v1", alg="ppo"), with your environment and algorithm.'
            )
        self.config: Any = config
        self.spaces = spaces
        self.steps = 0  # agent steps so far
        # Each iteration seeds a new generator from the step count, so checkpoints need not save it.
        self.random = generator(config.seed, Stream.OBJECTIVE)
        self.policy = self.build_policy(config, spaces, pool)
        self.setup()

    @staticmethod
    def standard_heads(config: Any) -> Heads:
        """The function that adds this learner's output layers, such as a policy and a value."""
        return actor_critic

    @staticmethod
    def add_heads(nn: Builder, features: Features, config: Any) -> None:
        """Override this to add outputs with `nn.head`. `features` is the last hidden layer."""

    @classmethod
    def build_graph(cls, config: Any, spaces: Spaces) -> Graph:
        def add_heads(nn: Builder, features: Features) -> None:
            with blaming_if_plugin(config.alg):
                cls.add_heads(nn, features, config)

        sharing = config.value_network if config.offers("value_network") else "shared"
        # With None, the network function decides whether the value gets hidden layers of its own.
        separate_value = None if sharing is None else sharing == "copy"
        with explaining_mistakes(config, spaces):
            torso, heads = torso_of(config), cls.standard_heads(config)
            return main_graph(torso, heads, add_heads, spaces, separate_value)

    @classmethod
    def fit_network(cls, config: Any, spaces: Spaces, typed: Collection[str] = ()) -> Any:
        """Return `config`, with another network if the default one cannot read the observations.

        Network settings that have no effect become None, so that they do not make two otherwise
        identical runs look different.
        """
        if config.has_default("network"):
            config = dataclasses.replace(config, network=suitable_network(config.network, spaces))
        config = dataclasses.replace(config, **torso_keywords(config, typed))
        if not config.value_network:
            return config
        unset = dataclasses.replace(config, value_network=None)
        same = cls.build_graph(unset, spaces).weights == cls.build_graph(config, spaces).weights
        return unset if same else config

    @staticmethod
    def network_class(config: Any) -> Callable[..., Network]:
        """The class that runs the network's layers: `Network`, or a subclass such as FeUdal's."""
        return Network

    @classmethod
    def build_network(cls, config: Any, spaces: Spaces, to_load: bool = False) -> Network:
        graph = cls.build_graph(config, spaces)
        if to_load:  # orthogonal weights are slow to draw, and saved weights will replace them
            constant = {name: w._replace(orthogonal=False) for name, w in graph.weights.items()}
            graph = graph._replace(weights=constant)
        with explaining_mistakes(config, spaces):
            return cls.network_class(config)(
                graph,
                spaces,
                config.seed,
                config.standardize_observations,
                config.keep_background,
                config.kernels,
            )

    @classmethod
    def build_policy(
        cls, config: Any, spaces: Spaces, pool: ThreadPool | None = None, to_load: bool = False
    ) -> TrainedPolicy:
        """The untrained policy. With `to_load`, the caller must give it saved weights."""
        network, groups = cls.build_network(config, spaces, to_load), config.groups
        network.frozen = split_list(config.freeze)
        network.pool, network.shard_count = pool or network.pool, config.shard_count
        root, scale = config.reward_transform == "root", None
        if root or network.graph.bins:
            limit = max(network.graph.bins, default=math.inf)
            scale = RewardScale(len(spaces.own_actions) or 1, root, limit)
        sizes = {each.stop - each.start for each in groups + sampled_envs(groups, config.nsteps)}
        return NetworkPolicy(network, config.greedy_epsilon, sizes, scale)

    @classmethod
    def check_settings(cls, config: Any, spaces: Spaces) -> None:
        """Raise `BadInput` if the learner cannot train this network with these settings."""
        config.check(spaces)
        _warn_of_misspelt_methods(cls)
        graph, frozen = cls.build_graph(config, spaces), set(split_list(config.freeze))
        if graph.memory_sizes and not config.recurrent:
            able = " or ".join(alg for alg in ALGORITHMS if find_learner(alg).Settings.recurrent)
            raise BadInput(
                f"{config.alg} cannot train the recurrent network {config.network}: "
                f"use --alg {able} with it, or a feed-forward network."
            )
        check_optimizer(config, graph)
        if graph.weight_count > config.max_weights:
            raise BadInput(
                f"network {config.network} would have {graph.weight_count:,} weights on these "
                f"observations; the limit is {config.max_weights:,}. "
                "Lower frame_size, or choose a smaller network."
            )
        layers = f"It has {', '.join(graph.layers)}."
        if unknown := frozen - set(graph.layers):
            raise BadInput(f"freeze: {config.network} has no layer {min(unknown)}. {layers}")
        if frozen == set(graph.layers):
            raise BadInput(f"freeze: {config.network} needs one layer that learns. {layers}")

    @classmethod
    def memory_needs(cls, config: Any, spaces: Spaces) -> dict[str, int]:
        """Roughly how many bytes a run needs, by part: "training", and others such as "replay"."""
        graph, observation = cls.build_graph(config, spaces), math.prod(spaces.observation_shape)
        rollout = config.num_env * (config.nsteps + 1) * observation
        total = 3 * rollout * spaces.observation_dtype.itemsize
        total += 4 * config.update_size * (observation + 3 * graph.activation_count)
        total += 4 * graph.weight_count * (6 + config.group_count)
        total += _BYTES_AN_EMULATOR * config.num_env * config.atari
        return {"training": int(total)} | optimizer_memory(config, graph)

    def setup(self) -> None:
        """Create attributes such as the optimiser. A resumed run then loads their saved state."""

    def begin(self) -> None:
        """Called once before a new run starts, after any `--load_path` has set the weights."""

    def plan_warm_up(self) -> list[Plan]:
        """Rollouts to play before learning starts. Each is passed to `absorb_observations`."""
        return []

    def absorb_observations(self, rollout: Rollout) -> None: ...

    def plan_iteration(self, steps: int, progress: float) -> Any:
        """What to play next, given the `steps` so far and the share `progress` of the run done."""
        raise NotImplementedError

    def play(self, sampler: Sampler, plan: Any, progress: float) -> Any:
        return sampler.collect(self.policy, plan)

    def finish_iteration(self, plan: Any, played: Any, progress: float) -> Metrics:
        raise NotImplementedError

    def get_state(self) -> State:
        return save_attributes(self._own_attributes())

    def set_state(self, state: State) -> None:
        vars(self).update(restore_attributes(self._own_attributes(), state))

    def _own_attributes(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name not in _NOT_STATE}


def _warn_of_misspelt_methods(learner: type) -> None:
    """A method whose name is nearly that of an inherited one would silently never be called."""
    own = {name for name, value in vars(learner).items() if inspect.isroutine(value)}
    inherited = {name for base in learner.__bases__ for name in dir(base)}
    for name in sorted(own - inherited):
        if near := difflib.get_close_matches(name, inherited - own, n=1, cutoff=_MISSPELT):
            warnings.warn(
                f"{learner.__name__}.{name} replaces no method. Did you mean {near[0]}?",
                stacklevel=1,
            )


def iterate(learner: Learner, sampler: Sampler, progress: float) -> Metrics:
    """One iteration: play what the learner asks for, then learn. `progress` goes from 0 to 1."""
    for warm_up in learner.plan_warm_up():
        if (played := sampler.collect(learner.policy, warm_up)) is not None:
            learner.absorb_observations(played)
    plan = learner.plan_iteration(sampler.steps, progress)
    if (played := learner.play(sampler, plan, progress)) is None:
        return {}
    metrics = learner.finish_iteration(plan, played, progress)
    return {str(name): float(value) for name, value in metrics.items()}


class RolloutLearner(Learner):
    """Plays `nsteps` steps in each of `num_env` environments, and passes them to `learn`."""

    policy: NetworkPolicy
    random: np.random.Generator
    _reward_sums: np.ndarray | float = 0.0  # each episode's discounted rewards so far

    @property
    def network(self) -> Network:
        return self.policy.network

    def new_network(self, name: str, function: Callable[..., Features | None]) -> Network:
        """Build an extra network on the same observations. Checkpoints save it under `name`."""
        return self.network.add_to_family(name, further_graph(function, self.spaces))

    def exploration(self, progress: float) -> Exploration:
        """Extra exploration for the next rollout, such as a chance of taking a random action."""
        return NO_EXPLORATION

    def learn(self, rollout: Rollout, progress: float) -> Metrics:
        """Learn from a rollout. Returns numbers to log, under the same names each time."""
        raise NotImplementedError(f"{type(self).__name__} must define learn(rollout, progress)")

    def plan_warm_up(self) -> list[Plan]:
        """Plan rollouts to measure the observations' mean and variance, if a game lacks them."""
        config, standardizer = self.config, self.network.standardizer
        if not standardizer or np.all(standardizer.moments.count):
            return []
        # Act at random, unless the agent was loaded and has already trained on one of the games.
        exploration = NO_EXPLORATION if np.any(standardizer.moments.count) else Exploration(1.0)
        steps = math.ceil(min(config.observation_warmup, config.num_timesteps) / config.num_env)
        lengths = [min(config.nsteps, steps - start) for start in range(0, steps, config.nsteps)]
        return [Plan(length, exploration) for length in lengths]

    @timed(Phase.STATISTICS)
    def absorb_observations(self, rollout: Rollout) -> None:
        if standardizer := self.network.standardizer:
            # The environments cycle through the games, and `measure` needs whole cycles.
            size = len(self.spaces.own_actions) or 1
            cuts = split_evenly(self.config.num_env // size, self.network.shard_count)
            parts = [rollout.observations[:-1, size * c.start : size * c.stop] for c in cuts]
            moments = self.network.pool.map(standardizer.measure, parts)
            standardizer.absorb(functools.reduce(Moments.merge, moments))

    def plan_iteration(self, steps: int, progress: float) -> Plan:
        self.steps, self.random = steps, generator(self.config.seed, Stream.MINIBATCHES, steps)
        return Plan(self.config.nsteps, self.exploration(progress))

    def finish_iteration(self, plan: Plan, played: Rollout, progress: float) -> Metrics:
        self.steps += played.actions.size
        if scale := self.policy.reward_scale:
            self._reward_sums = scale.absorb(
                played.rewards, played.first, self.config.gamma, self._reward_sums
            )
        metrics = self.learn(self._scaled(played), progress)
        if not isinstance(metrics, dict):
            raise TypeError(f"learn must return a dictionary of numbers to log, not {metrics!r}")
        if self.config.greedy_epsilon is None and not np.any(plan.exploration.epsilon):
            metrics = {"kl": divergence(self.policy, played, self.config.groups)} | metrics
        # Update the observation statistics last, so `learn` scales its inputs as acting did.
        self.absorb_observations(played)
        return dict(self.config.schedules(progress)) | metrics

    def _scaled(self, played: Rollout) -> Rollout:
        scale = self.policy.reward_scale
        return played._replace(rewards=scale(played.rewards)) if scale else played
