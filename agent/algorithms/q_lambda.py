"""Peng's Q(lambda) on sequences from replay (Peng and Williams 1996; Daley and Amato 2019).

After each rollout, it draws sequences from replay and works out their lambda-returns with the
current network. It then fits the action values to those returns, in one pass of minibatches.
No target network is needed, because the returns stay fixed during that pass.
"""

import functools
import math
import statistics
from typing import Any, TypeAlias

import numpy as np

from agent.algorithms.actor_critic import BINS, RANGE
from agent.algorithms.replay_learner import ReplayLearner, ReplaySettings
from agent.algorithms.updater import Terms
from agent.backend.compilation import compiled, flags, floats
from agent.backend.lazy import tf
from agent.backend.stopwatch import Phase, timed
from agent.config.schema import setting
from agent.experience.rollout import Rollout, shuffled_steps
from agent.interfaces import Metrics
from agent.networks.heads import Heads
from agent.networks.network import Output
from agent.networks.tilted_head import distribution_at, tilted_head
from agent.ops.critics import CategoricalCritic, value_bins
from agent.ops.losses import pick
from agent.ops.returns import lambda_returns
from envs.protocol import Spaces

_FRAMES_AT_ONCE = 144  # the most frames that one thread passes through the network in one call


class QLambdaSettings(ReplaySettings):
    model = "tilted_q_network"

    alg: str = "q_lambda"

    lam: float = setting(0.8, "lambda: 0 gives one-step returns, and 1 the longest", 0, 1)
    replay_ratio: int = setting(3, "old sequences replayed for each new one", 0, 1000)
    value_bins: int = setting(101, *BINS, shapes=True)
    value_range: float = setting(100.0, *RANGE, shapes=True)


class QLambda(ReplayLearner):
    Settings: TypeAlias = QLambdaSettings
    config: QLambdaSettings
    block_rows = 32  # it reads whole sequences, and long blocks shrink more

    @staticmethod
    def standard_heads(config: Any) -> Heads:
        bins = value_bins(config.value_bins, config.value_range)
        return functools.partial(tilted_head, bins=bins)

    @classmethod
    def memory_needs(cls, config: Any, spaces: Spaces) -> dict[str, int]:
        observation = math.prod(spaces.observation_shape) * spaces.observation_dtype.itemsize
        drawn: int = (1 + config.replay_ratio) * config.num_env * (config.nsteps + 1)
        needs = super().memory_needs(config, spaces)
        needs["training"] += drawn * observation
        return needs

    def setup(self) -> None:
        super().setup()
        observations = self.network.observation_spec(None, None)
        self._best_values = compiled(lambda each: self.network(each).values, observations)
        returns = functools.partial(lambda_returns, gamma=self.config.gamma, lam=self.config.lam)
        signature = floats(None, None), floats(None, None), flags(None, None), flags(None, None)
        self._lambda_returns = compiled(returns, *signature, fuse=True)

    def learn_from_replay(self, new_steps: int, progress: float) -> Metrics:
        config, rate = self.config, self.config.learning_rate(progress)
        sequences = self._with_values(self._draw_sequences())
        batch = self.batch_of(sequences).as_single_steps()
        count = math.ceil(batch.actions.size / config.batch_size)
        by_sequence = self.network.stem is not None
        minibatches = shuffled_steps(sequences.actions.shape, count, self.random, by_sequence)
        history = [self.updater.step(batch, rate, chosen) for chosen in minibatches]
        return {name: statistics.fmean(each[name] for each in history) for name in history[0]}

    def _draw_sequences(self) -> Rollout:
        """Draw from replay the newest sequence of each environment, then some random sequences."""
        count = self.config.num_env
        rows, envs = self.sample(self.config.replay_ratio * count, self.random)
        newest = np.full(count, self.replay.usable_rows[-1])
        return self.replay.sequences(np.append(newest, rows), np.append(np.arange(count), envs))

    @timed(Phase.TARGETS)
    def _with_values(self, sequences: Rollout) -> Rollout:
        """Add the value of each observation: its best action value, by the current network."""
        length, count = sequences.first.shape
        size = max(1, _FRAMES_AT_ONCE // length)
        pieces = [sequences.observations[:, n : n + size] for n in range(0, count, size)]
        values = np.concatenate(self.network.pool.map(self._best_values, pieces), axis=1)
        # Replay lacks a truncated episode's last observation, so the one before it stands in.
        return sequences._replace(values=values, final_values=values[:-1] * sequences.truncated)

    def compute_returns(self, rollout: Rollout) -> np.ndarray:
        """The targets [T, B] for the values of the actions that were taken."""
        inputs = rollout.rewards, rollout.values, rollout.terminated, rollout.truncated
        return np.asarray(self._lambda_returns(*inputs))

    def batch_of(self, rollout: Rollout) -> Rollout:
        return rollout.with_returns(self.compute_returns)

    def loss(self, output: Output, batch: Rollout) -> Terms:
        slopes, best = output.logits, output.critic
        assert isinstance(best, CategoricalCritic)
        errors = distribution_at(pick(slopes, batch.actions), slopes, best).loss(batch.returns)
        # A truncated step has no target, since replay lacks the observation after it.
        mean = tf.reduce_mean(tf.where(batch.truncated, 0.0, errors))
        return {"loss": mean, "value_loss": mean, "mean_q": tf.reduce_mean(best.mean)}

    def example_batch(self, rollout: Rollout) -> Rollout:
        return self.batch_of(rollout._replace(log_policy=None))
