"""The base classes of the learners, a user's own among them."""

from typing import ClassVar, Generic, TypeVar

import numpy as np

from agent.backend.threads import ThreadPool
from agent.config.settings import Config
from agent.interfaces import (
    NO_EXPLORATION,
    Exploration,
    Metrics,
    Rollout,
    Sampler,
    State,
    StepSource,
    TrainedPolicy,
)
from agent.learning.attributes import restore_attributes, save_attributes
from agent.learning.collector import Collector
from agent.networks.network import Network
from agent.networks.policy import NetworkPolicy
from envs.protocol import Spaces
from envs.seeds import Stream, generator

Source = TypeVar("Source", bound=StepSource)

# What these classes hold themselves. The policy is saved beside a learner's state, not within it.
_NOT_STATE = ("config", "spaces", "policy", "network", "steps", "random", "_collector")


class Learner(Generic[Source]):
    """Its attributes are saved in each checkpoint, unless it overrides `get_state`."""

    Settings: ClassVar[type[Config]] = Config
    network_class: ClassVar[type[Network]] = Network
    policy: TrainedPolicy

    def __init__(self, config: Config, spaces: Spaces, pool: ThreadPool | None = None) -> None:
        self.config, self.spaces = config, spaces
        self.policy = self.build_policy(config, spaces)
        self.setup()

    @classmethod
    def build_policy(cls, config: Config, spaces: Spaces) -> TrainedPolicy:
        """What acts, untrained."""
        return NetworkPolicy(config, spaces, cls.network_class)

    def setup(self) -> None:
        """Make the parts. A resumed run gets their saved state afterwards."""

    def begin(self) -> None:
        """A new run is about to start, with any weights from `--load_path` in place."""

    def iterate(self, sampler: Source, progress: float) -> Metrics:
        """Collect and learn once. `progress` is the share of the step budget already spent."""
        raise NotImplementedError

    def get_state(self) -> State:
        own = {name: value for name, value in vars(self).items() if name not in _NOT_STATE}
        return save_attributes(own)

    def set_state(self, state: State) -> None:
        own = {name: value for name, value in vars(self).items() if name not in _NOT_STATE}
        vars(self).update(restore_attributes(own, state))


class RolloutLearner(Learner[Sampler]):
    """Plays `nsteps` of `num_env` games with its network, hands them to `learn`, and repeats."""

    # Whether its first update on a rollout takes the whole of it, with the weights that played it.
    # That update can then skip its forward pass.
    on_policy: ClassVar[bool] = False

    policy: NetworkPolicy
    steps: int  # agent steps so far
    random: np.random.Generator  # a new one in each iteration, which a resumed run gets too

    @property
    def network(self) -> Network:
        return self.policy.network

    def __init__(self, config: Config, spaces: Spaces, pool: ThreadPool | None = None) -> None:
        self.steps, self.random = 0, generator(config.seed, Stream.OBJECTIVE)
        super().__init__(config, spaces, pool)
        self.network.shards.pool = pool or ThreadPool()
        self._collector = Collector(self.policy, config)

    def exploration(self, progress: float) -> Exploration:
        """Randomness to add to the policy's own in the next rollout."""
        return NO_EXPLORATION

    def learn(self, rollout: Rollout, progress: float) -> Metrics:
        """Returns numbers to log, under the same names each time."""
        raise NotImplementedError(f"{type(self).__name__} must define learn(rollout, progress)")

    def iterate(self, sampler: Sampler, progress: float) -> Metrics:
        self.steps = sampler.steps
        self.random = generator(self.config.seed, Stream.MINIBATCHES, sampler.steps)
        with self._collector.play(sampler, self.on_policy, self.exploration(progress)) as rollout:
            self.steps = sampler.steps
            metrics = self.learn(rollout, progress)
        if not isinstance(metrics, dict):
            raise TypeError(f"learn must return a dictionary of numbers to log, not {metrics!r}")
        numbers = {name: n if isinstance(n, int) else float(n) for name, n in metrics.items()}
        return self.config.schedules(progress) | numbers
