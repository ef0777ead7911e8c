"""DQN (Mnih et al. 2015), with double Q, a dueling head, n-step returns and prioritised replay.

Its other form, which learns from whole stretches of play, is in q_lambda.py.
"""

import functools
import math
import statistics
from typing import NamedTuple

import numpy as np

from agent.algorithms import q_lambda
from agent.algorithms.dqn_settings import DQNSettings
from agent.backend.compilation import compiled
from agent.backend.lazy import tf
from agent.backend.variables import assign, variables_of
from agent.experience.priorities import Priorities
from agent.experience.replay import Replay, Transitions
from agent.interfaces import Exploration, Metrics, Rollout, State, Tensor, Weights
from agent.learning.learner import RolloutLearner
from agent.learning.updater import Updater
from agent.networks.network import Output
from agent.ops.losses import huber_loss, pick
from agent.optimizers.first_order import FirstOrder
from agent.optimizers.rules import Adam
from agent.optimizers.soap import RotatedAdam, Soap
from envs.seeds import Stream, generator


class Replayed(NamedTuple):
    """`Transitions` as a batch of one-step sequences, [1, B, ...]."""

    observations: Tensor
    actions: Tensor
    rewards: Tensor
    discounts: Tensor
    next_observations: Tensor
    weights: Tensor  # of each in the loss: 0 if it is not valid, and less than 1 if it is favoured

    @staticmethod
    def of(sample: Transitions, weights: np.ndarray | float = 1.0) -> "Replayed":
        fields = (*sample[:-1], (weights * sample.valid).astype(np.float32))
        return Replayed._make(field[np.newaxis] for field in fields)


def td_errors(q: Tensor, online_q: Tensor, target_q: Tensor, batch: Replayed) -> Tensor:
    """Of the next observation, `online_q` picks the action and `target_q` says what it is worth."""
    future = pick(target_q, tf.argmax(online_q, axis=-1))
    return pick(q, batch.actions) - tf.stop_gradient(batch.rewards + batch.discounts * future)


def move_towards(target: Weights, source: Weights, tau: float) -> None:
    assign(target, {name: (1 - tau) * target[name] + tau * source[name] for name in target})


def _build_optimizer(config: DQNSettings, weights: Weights) -> FirstOrder:
    if config.soap:
        rule = RotatedAdam.of(config.epsilon)
        return Soap(weights, rule, config.max_grad_norm, config.soap_interval)
    return FirstOrder(weights, Adam(config.epsilon), config.max_grad_norm)


class DQN(RolloutLearner):
    Settings = DQNSettings
    config: DQNSettings

    def setup(self) -> None:
        config, weights = self.config, self.network.weights
        self.replay = Replay(
            self.spaces, config.num_env, config.buffer_size, config.window, config.gamma
        )
        self.priorities = None
        if config.prioritized_replay:
            self.priorities = Priorities(config.buffer_size // config.num_env, config.num_env)
        if not config.q_lambda:
            self.target = target = variables_of(weights)
            self._move_target = compiled(lambda: move_towards(target, weights, config.target_tau))
        loss = q_lambda.loss if config.q_lambda else self.loss
        self.updater = Updater(self.network, loss, _build_optimizer(config, weights))
        self._metric_names = functools.cache(self._find_metric_names)

    def exploration(self, progress: float) -> Exploration:
        if self.steps == 0 and not self.config.q_lambda:  # the weights may be those of --load_path
            assign(self.target, self.network.weights)
        return Exploration(self.config.extra_epsilon(progress))

    def loss(self, output: Output, batch: Replayed) -> dict[str, Tensor]:
        target_q = self.network(batch.next_observations, weights=self.target).logits
        online_q = (
            self.network(batch.next_observations).logits if self.config.double_q else target_q
        )
        errors = td_errors(output.logits, online_q, target_q, batch)
        loss = tf.reduce_mean(batch.weights * huber_loss(errors))
        mean_q = tf.reduce_mean(pick(output.logits, batch.actions))
        terms = {"loss": loss, "value_loss": loss, "mean_q": mean_q}
        return terms | ({"td_error": tf.abs(errors)} if self.priorities else {})

    def learn(self, rollout: Rollout, progress: float) -> Metrics:
        config = self.config
        metrics = dict.fromkeys(self._metric_names(), math.nan)  # until it starts to learn
        self.replay.add(rollout)
        if self.steps <= config.learning_starts or not self.replay.usable_rows:
            return metrics
        if config.q_lambda:
            return self._learn_from_stretches(progress)
        for step in range(self.steps - rollout.actions.size + 1, self.steps + 1):
            if step <= config.learning_starts:
                continue
            if step % config.train_freq == 0:
                metrics = self._update(generator(config.seed, Stream.REPLAY, step), progress)
            if step % config.target_network_update_freq == 0:
                self._move_target()
        return metrics

    def _find_metric_names(self) -> list[str]:
        """The first row of progress.csv fixes its columns, and comes before the first update."""
        frames = np.zeros((1, 2, *self.spaces.observation_shape), self.spaces.observation_dtype)
        zeros = np.zeros((1, 2), np.float32)
        actions = zeros.astype(np.int32)
        blank = (
            q_lambda.Steps(frames, actions, zeros, zeros)
            if self.config.q_lambda
            else Replayed(frames, actions, zeros, zeros, frames, zeros)
        )
        return [*self.updater.term_names(blank), "grad_norm"]

    def _learn_from_stretches(self, progress: float) -> Metrics:
        config, rate = self.config, self.config.learning_rate(progress)
        stretches = self.replay.stretches(config.replay_ratio * config.num_env, self.random)
        steps = q_lambda.with_returns(stretches, self.policy, config.gamma, config.lam)
        order = self.random.permutation(stretches.actions.size)
        minibatches = np.array_split(order, math.ceil(len(order) / config.batch_size))
        history = [self.updater.step(steps, rate, chosen) for chosen in minibatches]
        return {name: statistics.fmean(each[name] for each in history) for name in history[0]}

    def _update(self, random: np.random.Generator, progress: float) -> Metrics:
        config, rate = self.config, self.config.learning_rate(progress)
        if not self.priorities:
            return self.updater.step(
                Replayed.of(self.replay.sample(config.batch_size, random)), rate
            )
        self.priorities.cover(self.replay.usable_rows)
        rows, games, rarities = self.priorities.sample(config.batch_size, random)
        sample = self.replay.gather(rows, games)
        metrics = self.updater.step(Replayed.of(sample, rarities ** config.beta(progress)), rate)
        errors = self.updater.per_step["td_error"][0] * sample.valid + config.prioritized_replay_eps
        self.priorities.set(rows, games, errors.astype(float) ** config.prioritized_replay_alpha)
        return metrics

    def get_state(self) -> State:
        state = super().get_state()
        replay = state.pop("replay")  # a checkpoint has its parts at the top
        return state | replay

    def set_state(self, state: State) -> None:
        replay = {part: state[part] for part in Replay.PARTS}
        others = {name: value for name, value in state.items() if name not in replay}
        super().set_state(others | {"replay": replay})
