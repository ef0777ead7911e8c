"""The collecting half of an iteration: play a rollout, and keep the observation statistics."""

import contextlib
import functools
import math
from collections.abc import Iterator

from agent.backend.stopwatch import Phase, timed
from agent.config.settings import Config
from agent.interfaces import NO_EXPLORATION, Exploration, Rollout, Sampler
from agent.networks.policy import NetworkPolicy
from agent.ops.statistics import Moments


class Collector:
    def __init__(self, policy: NetworkPolicy, config: Config) -> None:
        self._policy, self._config = policy, config
        self._standardizer, self._shards = policy.network.standardizer, policy.network.shards

    @contextlib.contextmanager
    def play(
        self,
        sampler: Sampler,
        keep_activations: bool = False,
        exploration: Exploration = NO_EXPLORATION,
    ) -> Iterator[Rollout]:
        """Learn inside the block: observation statistics stay frozen until it ends."""
        if self._standardizer and sampler.steps == 0:
            self._warm_up(sampler)
        rollout = sampler.unroll(self._policy, self._config.nsteps, keep_activations, exploration)
        self._shards.latest = rollout
        yield rollout
        self._shards.latest = None
        self._observe(rollout)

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
            moments = self._shards.map(standardizer.measure, parts)
            standardizer.absorb(functools.reduce(Moments.merge, moments))
