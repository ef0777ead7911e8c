"""FeUdal networks (Vezhnevets et al. 2017): A2C for a worker, and goals for its manager."""
# ruff: noqa: E501

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from agent.algorithms.a2c import a2c_loss
from agent.algorithms.actor_critic import AdvantageSettings
from agent.algorithms.feudal.decoder import decoder_loss
from agent.algorithms.feudal.network import (
    FeudalNetwork,
    FeudalNetworkSettings,
    FeudalOutput,
    with_feudal_weights,
)
from agent.algorithms.learner import RolloutLearner
from agent.algorithms.optimizers import OptimizerSettings, build_optimizer, optimizer_setting
from agent.algorithms.updater import Terms, Updater
from agent.backend.lazy import tf
from agent.config.schema import setting
from agent.errors import BadInput
from agent.experience.rollout import Rollout
from agent.interfaces import Exploration, Metrics, Tensor
from agent.networks.graph import Graph
from agent.networks.heads import Heads, no_heads
from agent.networks.network import Network, Output
from agent.ops.geometry import cosine, length
from agent.seeds import Stream, generator
from envs.protocol import Spaces

ARRIVAL = 0.9  # the closeness at which a goal counts as reached
MODULES = ("manager", "worker", "decoder")
DECODER_WEIGHT = 0.02
_DECODED_EVERY = 4  # steps; neighbouring frames teach the decoder little more


class FeudalSettings(FeudalNetworkSettings, OptimizerSettings, AdvantageSettings):
    """The paper's network, horizon and discounts. It searched over the rest, so those are ours."""

    optimizer: str = optimizer_setting("rmsprop", "adam")
    alg: str = "feudal"
    network: str = "cnn_small"
    nsteps: int = 40
    alpha: float = 0.9
    lam: float = 0.95
    epsilon: float = 1e-10  # the decoder's gradients are far below the root of A2C's 1e-5
    log_interval: int = 10

    # fmt: off
    worker_gamma: float = setting(0.95, "the worker's discount; gamma is the manager's", 0, 1, of_agent=True)
    intrinsic_coef: float = setting(0.1, "weight of the worker's reward for following goals", 0, 100)
    goal_noise: float = setting(0.05, "chance that a random goal replaces the manager's for one horizon", 0, 1)
    clip_per_module: bool = setting(False, "clip each module's gradient on its own instead of jointly")
    # fmt: on

    def check(self, spaces: Spaces) -> None:
        if self.decoder and not spaces.pixels:
            raise BadInput(f"the decoder draws frames, and {self.game_title} gives a vector.")
        if self.horizon > self.nsteps:
            raise BadInput("horizon must not exceed nsteps.")
        if self.absolute_goals and not self.decoder:
            raise BadInput("absolute_goals needs --decoder.")


def closeness(states: Tensor, goals: Tensor) -> Tensor:
    """1 - |s - g| / (|s| + |g|): from 0 for opposites to 1 at the goal, on any scale."""
    return 1 - length(states - goals) / tf.maximum(length(states) + length(goals), 0.1)


def reward_for_closeness(states: Tensor, goals: Tensor) -> Tensor:
    """The closeness, and 1 more on arrival."""
    near = closeness(states, goals)
    return near + tf.cast(near >= ARRIVAL, near.dtype)


def unbroken(first: Tensor, span: int) -> Tensor:
    """[T+1-span, B]: 1 where steps t and t + span lie in one episode."""
    episodes = tf.cumsum(tf.cast(first, tf.int32))
    return tf.cast(episodes[span:] == episodes[:-span], tf.float32)


def intrinsic_rewards(
    config: FeudalSettings, states: Tensor, goals: Tensor, first: Tensor
) -> Tensor:
    """[T, B], for the action that led to each state, from the windows that end there whole."""
    if config.absolute_goals:
        return unbroken(first, 1) * reward_for_closeness(states[1:], goals[:-1])
    total = count = 0.0
    for span in range(1, config.horizon + 1):
        whole, padding = unbroken(first, span), [[span - 1, 0], [0, 0]]
        total += tf.pad(whole * cosine(states[span:] - states[:-span], goals[:-span]), padding)
        count += tf.pad(whole, padding)
    return tf.math.divide_no_nan(total, count)


def worker_loss(config: FeudalSettings, output: FeudalOutput, played: Rollout) -> Terms:
    intrinsic = intrinsic_rewards(config, output.states, output.goals, played.first)
    values = tf.stop_gradient(output.worker_values)
    own = played._replace(
        rewards=played.rewards + config.intrinsic_coef * tf.stop_gradient(intrinsic),
        values=values,
        final_values=values[:-1],  # at a time limit, the last value stands in for the next
    )
    acting = Output({"logits": output.logits[:-1], "value": output.worker_values[:-1, :, None]})
    batch = own.with_advantages(own.estimate_advantages(config.worker_gamma, config.lam))
    terms = a2c_loss(acting, batch, config.vf_coef, config.ent_coef)
    return terms | {"intrinsic_reward": tf.reduce_mean(intrinsic)}


def manager_loss(config: FeudalSettings, output: FeudalOutput, played: Rollout) -> Terms:
    span, states = config.horizon, tf.stop_gradient(output.states)
    batch = played.with_advantages(played.estimate_advantages(config.gamma, config.lam))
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


class Feudal(RolloutLearner):
    Settings = FeudalSettings
    config: FeudalSettings

    @staticmethod
    def standard_heads(config: Any) -> Heads:
        return no_heads

    @classmethod
    def build_graph(cls, config: Any, spaces: Spaces) -> Graph:
        torso = super().build_graph(config, spaces)
        if torso.further_heads:
            raise BadInput(f"{config.alg} puts its own heads on a torso, and takes no nn.head.")
        return with_feudal_weights(torso, config, spaces)

    @staticmethod
    def network_class(config: Any) -> Callable[..., Network]:
        return functools.partial(FeudalNetwork, config)

    @classmethod
    def memory_needs(cls, config: Any, spaces: Spaces) -> dict[str, int]:
        needs = super().memory_needs(config, spaces)
        needs["training"] += 36 * config.update_size * config.horizon * config.latent_size  # goals
        return needs

    def setup(self) -> None:
        optimizer = build_optimizer(
            self.config, self.network, MODULES * self.config.clip_per_module
        )
        self.updater = Updater(self.network, self.loss, optimizer)

    def exploration(self, progress: float) -> Exploration:
        """A random goal lasts one horizon, so that the worker has time to follow it."""
        config, random = self.config, generator(self.config.seed, Stream.GOAL_NOISE, self.steps)
        shape = (config.nsteps // config.horizon + 1, config.num_env, config.latent_size)
        goals = random.standard_normal(shape, np.float32)
        goals *= random.random((*shape[:2], 1)) < config.goal_noise
        return Exploration(noise=goals.repeat(config.horizon, axis=0)[: config.nsteps + 1])

    def loss(self, output: FeudalOutput, played: Rollout) -> Terms:
        worker, manager = (
            loss(self.config, output, played) for loss in (worker_loss, manager_loss)
        )
        terms = worker | manager | {"loss": worker["loss"] + manager["loss"]}
        if self.config.decoder:
            terms |= self._decoder_terms(output, played)
            terms["loss"] += DECODER_WEIGHT * terms["decoder_loss"]
        return terms

    def _decoder_terms(self, output: FeudalOutput, played: Rollout) -> Terms:
        network, newest = cast(FeudalNetwork, self.network), self.spaces.depth - 1
        inputs = tf.reshape(output.inputs, tf.shape(played.observations))
        states, normal, frames, pixels = (
            tf.reshape(each[::_DECODED_EVERY], [-1, *shape])
            for each, shape in (
                (output.states, [self.config.latent_size]),
                (played.extras["decoder_noise"], [self.config.latent_size]),
                (inputs[..., newest], [*self.spaces.frame_shape[:2], 1]),
                (played.observations[..., newest], [*self.spaces.frame_shape[:2], 1]),
            )
        )
        bound, decoded = decoder_loss(states, frames, network.weights, self.spaces, normal)
        pixels = tf.cast(pixels, tf.float32)
        error = tf.reduce_mean(tf.square(network.as_pixels(decoded) - pixels))
        about_mean_frame = tf.reduce_mean(tf.math.reduce_variance(pixels, axis=0))
        explained = 1 - tf.math.divide_no_nan(error, about_mean_frame)
        return {"decoder_loss": bound, "decoder_explained": explained}

    def learn(self, rollout: Rollout, progress: float) -> Metrics:
        if self.config.decoder:
            normal = self.random.standard_normal(rollout.extras["noise"].shape, np.float32)
            rollout = rollout._replace(extras=rollout.extras | {"decoder_noise": normal})
        return self.updater.step(rollout, self.config.learning_rate(progress))
