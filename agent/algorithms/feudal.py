"""FeUdal networks (Vezhnevets et al. 2017): A2C for a worker, and goals for its manager."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from agent.algorithms.a2c import a2c_loss
from agent.algorithms.batches import Trajectory
from agent.algorithms.collector import Collector
from agent.algorithms.gradients import SharedGradient
from agent.config.settings import Config
from agent.experience.lanes import Lanes
from agent.interfaces import Exploration, Metrics, Sampler, State, Tensor
from agent.networks.decoder import decoder_loss
from agent.networks.feudal import FeudalNetwork, FeudalOutput
from agent.networks.policy import NetworkPolicy
from agent.ops.compilation import floats
from agent.ops.geometry import closeness, cosine, reward_for_closeness
from agent.ops.schedules import schedule
from agent.optimizers.descent import Descent
from agent.optimizers.first_order import RMSProp
from envs.protocol import Spaces
from envs.seeds import Stream, generator

MODULES = ("manager", "worker", "decoder")
DECODER_WEIGHT = 0.02
_DECODED_EVERY = 4  # steps; neighbouring frames teach the decoder little more


class Noisy(NamedTuple):
    """A trajectory, with the noise that it was played under and the decoder's, [T+1, B, D] each."""

    played: Trajectory
    goal_noise: Tensor
    decoder_noise: Tensor

    @property
    def actions(self) -> Tensor:
        return self.played.actions

    @staticmethod
    def signature(network: FeudalNetwork) -> "Noisy":
        noise = floats(None, None, network.noise_size)
        return Noisy(Trajectory.signature(network), noise, noise)

    def through(self, network: FeudalNetwork, _: Sequence[Tensor] = ()) -> FeudalOutput:
        played = self.played
        return network(played.observations, played.initial_memory, played.first, self.goal_noise)

    def sequences(self, chosen: slice) -> "Noisy":
        return Noisy(self.played.sequences(chosen), *(noise[:, chosen] for noise in self[1:]))


def unbroken(first: Tensor, span: int) -> Tensor:
    """[T+1-span, B]: 1 where steps t and t + span lie in one episode."""
    episodes = tf.cumsum(tf.cast(first, tf.int32))
    return tf.cast(episodes[span:] == episodes[:-span], tf.float32)


def intrinsic_rewards(config: Config, states: Tensor, goals: Tensor, first: Tensor) -> Tensor:
    """[T, B], for the action that led to each state, from the windows that end there whole."""
    if config.absolute_goals:
        return unbroken(first, 1) * reward_for_closeness(states[1:], goals[:-1])
    total = count = 0.0
    for span in range(1, config.horizon + 1):
        whole, padding = unbroken(first, span), [[span - 1, 0], [0, 0]]
        total += tf.pad(whole * cosine(states[span:] - states[:-span], goals[:-span]), padding)
        count += tf.pad(whole, padding)
    return tf.math.divide_no_nan(total, count)


def worker_loss(config: Config, output: FeudalOutput, played: Trajectory) -> dict[str, Tensor]:
    intrinsic = intrinsic_rewards(config, output.states, output.goals, played.first)
    values = tf.stop_gradient(output.worker_values)
    own = played._replace(
        rewards=played.rewards + config.intrinsic_coef * tf.stop_gradient(intrinsic),
        values=values,
        final_values=values[:-1],  # at a time limit, the last value stands in for the next
    )
    acting: Any = output._replace(logits=output.logits[:-1], values=output.worker_values[:-1])
    terms = a2c_loss(config, acting, own.batch(own.advantages(config.worker_gamma, config.lam)))
    return terms | {"intrinsic_reward": tf.reduce_mean(intrinsic)}


def manager_loss(config: Config, output: FeudalOutput, played: Trajectory) -> dict[str, Tensor]:
    span, states = config.horizon, tf.stop_gradient(output.states)
    batch = played.batch(played.advantages(config.gamma, config.lam))
    if config.absolute_goals:
        agreement = closeness(states[span:], output.proposals[:-span])
    else:
        agreement = cosine(states[span:] - states[:-span], output.proposals[:-span])
    counted = unbroken(played.first, span) * tf.cast(output.own[:-span], tf.float32)
    gains = counted * batch.advantages[: tf.shape(counted)[0]] * agreement
    goal_loss = -config.goal_lifetime * tf.reduce_mean(gains)
    value_loss = tf.reduce_mean(tf.square(batch.returns - output.values[:-1]))
    return {
        "loss": goal_loss + config.vf_coef * value_loss,
        "manager_loss": goal_loss,
        "manager_value_loss": value_loss,
    }


def feudal_loss(
    config: Config, network: FeudalNetwork, output: FeudalOutput, batch: Noisy
) -> dict[str, Tensor]:
    worker, manager = (loss(config, output, batch.played) for loss in (worker_loss, manager_loss))
    terms = worker | manager | {"loss": worker["loss"] + manager["loss"]}
    if network.draw_goal:
        states, normal = (
            tf.reshape(each[::_DECODED_EVERY], [-1, config.latent_size])
            for each in (output.states, batch.decoder_noise)
        )
        shape = network.spaces.frame_shape
        frames = tf.reshape(output.inputs[..., -1:], [tf.shape(output.states)[0], -1, *shape])
        frames = tf.reshape(frames[::_DECODED_EVERY], [-1, *shape])
        bound = decoder_loss(states, frames, network.weights, network.spaces, normal)
        terms |= {"decoder_loss": bound, "loss": terms["loss"] + DECODER_WEIGHT * bound}
    return terms


class Feudal:
    def __init__(self, config: Config, spaces: Spaces, lanes: Lanes) -> None:
        self.policy, self._config = NetworkPolicy(config, spaces), config
        network = self.policy.network
        self._collector = Collector(self.policy, config, lanes)
        loss = functools.partial(feudal_loss, config, network)
        self._gradient = SharedGradient(network, loss, lanes, kind=Noisy)
        self._descent = Descent(
            network.weights,
            RMSProp(config.alpha, config.epsilon),
            config.max_grad_norm,
            config.group_count,
            MODULES if config.clip_per_module else (),
        )
        self._learning_rate = schedule(config.lrschedule, config.lr)

    def iterate(self, sampler: Sampler, progress: float) -> Metrics:
        learning_rate = self._learning_rate(progress)
        goal_noise, decoder_noise = self._draw_noise(sampler.steps)
        exploration = Exploration(noise=goal_noise[:-1])
        with self._collector.play(sampler, exploration=exploration) as rollout:
            batch = Noisy(Trajectory.of(rollout), goal_noise, decoder_noise)
            gradients, metrics = self._gradient(batch, rollout.groups)
            metrics |= self._descent.step(gradients, learning_rate)
        return metrics | {"learning_rate": learning_rate}

    def _draw_noise(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """A random goal lasts one horizon, so that the worker has time to follow it."""
        config, random = self._config, generator(self._config.seed, Stream.GOAL_NOISE, step)
        shape = (config.nsteps // config.horizon + 1, config.num_env, config.latent_size)
        goals = random.standard_normal(shape, np.float32)
        goals *= random.random((*shape[:2], 1)) < config.goal_noise
        goals = goals.repeat(config.horizon, axis=0)[: config.nsteps + 1]
        return goals, random.standard_normal(goals.shape, np.float32) if config.decoder else goals

    def schedules(self, progress: float) -> Metrics:
        return {"learning_rate": self._learning_rate(progress)}

    def get_state(self) -> State:
        return {"optimizer": self._descent.get_state()}

    def set_state(self, state: State) -> None:
        self._descent.set_state(state["optimizer"])


build = Feudal
