"""The collecting half of an iteration: play a rollout, and keep the observation statistics."""

import contextlib
import functools
import math
from collections.abc import Iterator

from agent.algorithms.batches import Batch, Trajectory
from agent.config.settings import Config
from agent.experience.lanes import Lanes
from agent.interfaces import NO_EXPLORATION, Exploration, Rollout, Sampler, Tensor
from agent.networks.policy import NetworkPolicy
from agent.ops.compilation import compiled
from agent.ops.statistics import Moments
from agent.ops.stopwatch import Phase, timed


class Collector:
    """Learn inside its blocks: observation statistics stay frozen until they end."""

    def __init__(self, policy: NetworkPolicy, config: Config, lanes: Lanes) -> None:
        self._policy, self._config, self._lanes = policy, config, lanes
        self._standardizer = policy.network.standardizer

        def advantages(trajectory: Trajectory) -> Tensor:
            return trajectory.advantages(config.gamma, config.lam)

        self._advantages = compiled(advantages, _rewarded(Trajectory.signature(policy.network)))

    @contextlib.contextmanager
    def play(
        self,
        sampler: Sampler,
        keep_activations: bool = False,
        exploration: Exploration = NO_EXPLORATION,
    ) -> Iterator[Rollout]:
        if self._standardizer and sampler.steps == 0:
            self._warm_up(sampler)
        rollout = sampler.unroll(self._policy, self._config.nsteps, keep_activations, exploration)
        yield rollout
        self._observe(rollout)

    @contextlib.contextmanager
    def collect(
        self, sampler: Sampler, keep_activations: bool = False
    ) -> Iterator[tuple[Rollout, Batch]]:
        """The rollout, and the same with its returns and advantages."""
        with self.play(sampler, keep_activations) as rollout:
            trajectory = Trajectory.of(rollout)
            yield rollout, trajectory.batch(self._advantages(_rewarded(trajectory)).numpy())

    def _warm_up(self, sampler: Sampler) -> None:
        config, random = self._config, Exploration(epsilon=1.0)
        steps = math.ceil(min(config.observation_warmup, config.num_timesteps) / config.num_env)
        for start in range(0, steps, config.nsteps):
            length = min(config.nsteps, steps - start)
            self._observe(sampler.unroll(self._policy, length, exploration=random))

    @timed(Phase.STATISTICS)
    def _observe(self, rollout: Rollout) -> None:
        if standardizer := self._standardizer:
            parts = [rollout.observations[:-1, games] for games in rollout.groups]
            moments = self._lanes.map(standardizer.measure, parts)
            standardizer.absorb(functools.reduce(Moments.merge, moments))


def _rewarded(trajectory: Trajectory) -> Trajectory:
    """Only what advantages depend on: every argument of a compiled call is copied."""
    unused = ("observations", "first", "actions", "log_policy", "initial_memory")
    return trajectory._replace(**dict.fromkeys(unused))
