"""DQN (Mnih et al. 2015), with double Q, a dueling head and n-step returns."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from agent.algorithms.collector import Collector
from agent.algorithms.gradients import SharedGradient
from agent.config.settings import Config
from agent.experience.lanes import Lanes
from agent.experience.replay import Replay, Transitions
from agent.interfaces import Exploration, Metrics, Sampler, State, Tensor, Weights
from agent.networks.actor_critic import Output
from agent.networks.network import Network
from agent.networks.policy import NetworkPolicy
from agent.ops.compilation import compiled, floats
from agent.ops.losses import huber_loss, pick
from agent.ops.schedules import InverseLinearTimeDecay, schedule
from agent.optimizers.adam import Adam
from agent.optimizers.descent import Descent, arrays_of, assign, variables_of
from envs.protocol import Spaces
from envs.seeds import Stream, generator
from envs.vector import split_evenly

_NOT_LEARNING_YET = dict.fromkeys(("value_loss", "mean_q", "grad_norm"), math.nan)


class Replayed(Transitions):
    """Transitions as a batch of one-step sequences, [1, B, ...]."""

    @staticmethod
    def signature(network: Network) -> "Replayed":
        frames, numbers = network.observation_spec(1, None), floats(1, None)
        actions, valid = tf.TensorSpec([1, None], tf.int32), tf.TensorSpec([1, None], tf.bool)
        return Replayed(frames, actions, numbers, numbers, frames, valid)

    def through(self, network: Any, _: Sequence[Tensor]) -> Any:
        return network(self.observations, None, None)

    def sequences(self, chosen: slice) -> "Replayed":
        return Replayed._make(field[:, chosen] for field in self)


def q_loss(values: Tensor, choosers: Tensor, judges: Tensor, batch: Replayed) -> dict[str, Tensor]:
    """Of the next observation, `choosers` pick the action and `judges` say what it is worth."""
    future = pick(judges, tf.argmax(choosers, axis=-1))
    targets = tf.stop_gradient(batch.rewards + batch.discounts * future)
    chosen = pick(values, batch.actions)
    loss = tf.reduce_mean(tf.where(batch.valid, huber_loss(chosen - targets), 0.0))
    return {"loss": loss, "value_loss": loss, "mean_q": tf.reduce_mean(chosen)}


def move_towards(target: Weights, source: Weights, tau: float) -> None:
    assign(target, {name: (1 - tau) * target[name] + tau * source[name] for name in target})


class DQN:
    def __init__(self, config: Config, spaces: Spaces, lanes: Lanes) -> None:
        self.policy, self._config = NetworkPolicy(config, spaces), config
        network = self.policy.network
        self._collector = Collector(self.policy, config, lanes)
        self._replay = Replay(
            spaces, config.num_env, config.buffer_size, config.return_steps, config.gamma
        )
        self._target = target = variables_of(network.weights)
        self._move_target = compiled(
            lambda: move_towards(target, network.weights, config.target_tau)
        )

        def loss(output: Output, batch: Replayed) -> dict[str, Tensor]:
            judges = network(batch.next_observations, None, None, target).logits
            own = network(batch.next_observations, None, None).logits
            return q_loss(output.logits, own if config.double_q else judges, judges, batch)

        self._shares = split_evenly(config.batch_size, config.num_groups)
        self._gradient = SharedGradient(network, loss, lanes, kind=Replayed)
        optimizer = Adam(tf, config.epsilon)
        self._descent = Descent(network.weights, optimizer, config.max_grad_norm, len(self._shares))
        self._learning_rate = schedule(config.lrschedule, config.lr)
        # On top of the policy's own exploration_final_eps.
        self._extra_epsilon = InverseLinearTimeDecay(1.0, config.exploration_fraction)

    def iterate(self, sampler: Sampler, progress: float) -> Metrics:
        config, metrics = self._config, _NOT_LEARNING_YET
        learning_rate, extra = self._learning_rate(progress), self._extra_epsilon(progress)
        if sampler.steps == 0:  # the weights may have come from --load_path
            assign(self._target, self.policy.network.weights)
        with self._collector.play(sampler, exploration=Exploration(extra)) as rollout:
            self._replay.add(rollout)
            for step in range(sampler.steps - rollout.actions.size + 1, sampler.steps + 1):
                if step <= config.learning_starts or not self._replay.usable_rows:
                    continue
                if step % config.train_freq == 0:
                    metrics = self._learn(step, learning_rate)
                if step % config.target_network_update_freq == 0:
                    self._move_target()
        epsilon = extra + (1 - extra) * config.exploration_final_eps
        return metrics | {"exploration": epsilon, "learning_rate": learning_rate}

    def _learn(self, step: int, learning_rate: float) -> Metrics:
        random = generator(self._config.seed, Stream.REPLAY, step)
        sample = self._replay.sample(self._config.batch_size, random)
        batch = Replayed._make(field[np.newaxis] for field in sample)
        gradients, metrics = self._gradient(batch, self._shares)
        return metrics | self._descent.step(gradients, learning_rate)

    def schedules(self, progress: float) -> Metrics:
        extra = self._extra_epsilon(progress)
        epsilon = extra + (1 - extra) * self._config.exploration_final_eps
        return {"learning_rate": self._learning_rate(progress), "exploration": epsilon}

    def get_state(self) -> State:
        own = {"optimizer": self._descent.get_state(), "target": arrays_of(self._target)}
        return own | self._replay.get_state()

    def set_state(self, state: State) -> None:
        self._descent.set_state(state["optimizer"])
        assign(self._target, state["target"])
        self._replay.set_state(state)


build = DQN
