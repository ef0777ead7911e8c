"""Peng's Q(lambda) on sequences from replay (Peng and Williams 1996; Daley and Amato 2019).

The network predicts one distribution of returns, and a slope for each action. An action's own
distribution is that one, tilted: each bin's logit gains the bin's place times the action's slope,
less the mean slope. A steeper slope means a higher Q, so acting needs only the slopes.
"""

import functools
import math
import statistics
from typing import Any, TypeAlias

import numpy as np

from agent.algorithms.actor_critic import BINS, RANGE
from agent.algorithms.replay_learner import ReplayLearner, ReplaySettings
from agent.algorithms.updater import Terms
from agent.backend.compilation import compiled
from agent.backend.lazy import tf
from agent.backend.stopwatch import Phase, timed
from agent.config.schema import setting
from agent.experience.rollout import Rollout, shuffled_steps
from agent.interfaces import Metrics
from agent.networks.graph import centred_places
from agent.networks.heads import Heads, tilted_action_values
from agent.networks.network import Network, Output
from agent.ops.critics import CategoricalCritic, value_bins
from agent.ops.losses import pick
from envs.protocol import Spaces

_FRAMES_AT_ONCE = 144  # replayed sequences are valued in pieces of about this size


class QLambdaSettings(ReplaySettings):
    model = "tilted_q_network"

    alg: str = "q_lambda"

    lam: float = setting(0.8, "lambda of the returns", 0, 1)
    replay_ratio: int = setting(3, "sequences of nsteps from replay for each fresh one", 0, 1000)
    value_bins: int = setting(101, *BINS, shapes=True)
    value_range: float = setting(100.0, *RANGE, shapes=True)


class QLambda(ReplayLearner):
    Settings: TypeAlias = QLambdaSettings
    config: QLambdaSettings

    @staticmethod
    def standard_heads(config: Any) -> Heads:
        bins = value_bins(config.value_bins, config.value_range)
        return functools.partial(tilted_action_values, bins=bins)

    @classmethod
    def memory_needs(cls, config: Any, spaces: Spaces) -> dict[str, int]:
        observation = math.prod(spaces.observation_shape) * spaces.observation_dtype.itemsize
        drawn: int = (1 + config.replay_ratio) * config.num_env * (config.nsteps + 1)
        needs = super().memory_needs(config, spaces)
        needs["training"] += drawn * observation
        return needs

    @classmethod
    def build_network(cls, config: Any, spaces: Spaces) -> Network:
        """It starts out sure of returns near 0. A slight tilt would throw a flat guess far out."""
        network = super().build_network(config, spaces)
        network.weights["value/bias"].assign(-0.5 * np.abs(centred_places(config.value_bins)))
        return network

    def setup(self) -> None:
        super().setup()
        signature = self.network.observation_spec(None, None)
        self._best_values = compiled(lambda frames: self.network(frames).values, signature)

    @timed(Phase.TARGETS)
    def _with_values(self, sequences: Rollout) -> Rollout:
        """Each observation's best action value, by the network as it is now."""
        count, size = (
            sequences.observations.shape[1],
            max(1, _FRAMES_AT_ONCE // len(sequences.first)),
        )
        parts = [sequences.observations[:, n : n + size] for n in range(0, count, size)]
        values = np.concatenate(self.network.pool.map(self._best_values, parts), axis=1)
        # Replay lacks a truncated episode's last observation. The value that stands in for it
        # makes the return of the last step equal to that step's own value.
        stand_in = (values[:-1] - sequences.rewards) / np.float32(self.config.gamma or 1)
        final_values = np.where(sequences.truncated, stand_in, np.float32(0))
        return sequences._replace(values=values, final_values=final_values)

    def batch_of(self, rollout: Rollout) -> Rollout:
        """G[t] = r[t] + gamma ((1 - lam) V[t+1] + lam G[t+1]), where V is the best action value."""
        return Rollout.of(rollout, self.config.gamma, self.config.lam)

    def loss(self, output: Output, batch: Rollout) -> Terms:
        best = output.critic
        assert isinstance(best, CategoricalCritic)
        shortfall = pick(output.logits, batch.actions) - tf.reduce_max(output.logits, axis=-1)
        tilt = shortfall[..., None] * centred_places(len(best.bins))
        errors = best._replace(logits=best.logits + tilt).loss(batch.returns)
        mean = tf.reduce_mean(tf.where(batch.truncated, 0.0, errors))  # what followed is not stored
        return {"loss": mean, "value_loss": mean, "mean_q": tf.reduce_mean(best.mean)}

    def example_batch(self, rollout: Rollout) -> Rollout:
        return self.batch_of(rollout._replace(log_policy=None))

    def learn_from_replay(self, new_steps: int, progress: float) -> Metrics:
        config, rate = self.config, self.config.learning_rate(progress)
        sequences = self.replay.sequences(config.replay_ratio * config.num_env, self.random)
        batch = self.batch_of(self._with_values(sequences)).as_single_steps()
        count = math.ceil(batch.actions.size / config.batch_size)
        by_sequence = self.network.stem is not None
        minibatches = shuffled_steps(sequences.actions.shape, count, self.random, by_sequence)
        history = [self.updater.step(batch, rate, chosen) for chosen in minibatches]
        return {name: statistics.fmean(each[name] for each in history) for name in history[0]}
