"""FeUdal networks (Vezhnevets et al. 2017): the losses of the worker, the manager and the decoder."""
# ruff: noqa: E501

import functools
import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from agent.algorithms.a2c import a2c_loss
from agent.algorithms.actor_critic import AdvantageSettings
from agent.algorithms.feudal_network import FeudalNetwork, FeudalNetworkSettings, manager_and_worker
from agent.algorithms.learner import RolloutLearner
from agent.algorithms.optimizers import OptimizerSettings, build_optimizer, optimizer_setting
from agent.algorithms.updater import Terms, Updater
from agent.backend.lazy import tf
from agent.config.schema import setting
from agent.errors import BadInput
from agent.experience.rollout import Rollout
from agent.interfaces import Exploration, Metrics, Tensor
from agent.networks.heads import Heads
from agent.networks.layers import dense
from agent.networks.network import Network, Output
from agent.ops.geometry import cosine, length
from agent.seeds import Stream, generator
from envs.protocol import Spaces

ARRIVAL = 0.9  # a goal counts as reached when `closeness(state, goal)` is at least this
MODULES = ("manager", "worker", "decoder")
DECODER_WEIGHT = 0.02
_DECODED_EVERY = 4  # the decoder learns from every fourth step, since neighbouring frames are alike
_INITIAL_LOG_DEVIATION = -2.0


class FeudalSettings(FeudalNetworkSettings, OptimizerSettings, AdvantageSettings):
    """FeUdal's settings. The network, horizon and discounts are the paper's; the rest are ours."""

    optimizer: str = optimizer_setting("rmsprop", "adam")
    alg: str = "feudal"
    network: str = "cnn_small"
    nsteps: int = 40
    alpha: float = 0.9
    lam: float = 0.95
    epsilon: float = 1e-10  # RMSProp's epsilon; A2C's 1e-5 would swamp the decoder's gradients
    log_interval: int = 10

    # fmt: off
    worker_gamma: float = setting(0.95, "the worker's discount; gamma is the manager's", 0, 1, of_agent=True)
    intrinsic_coef: float = setting(0.1, "weight of the worker's reward for following goals", 0, 100)
    goal_noise: float = setting(0.05, "chance that a random goal replaces the manager's for one horizon", 0, 1)
    clip_per_module: bool = setting(False, "clip each module's gradient on its own instead of jointly")
    # fmt: on

    def check(self, spaces: Spaces) -> None:
        if self.decoder and not spaces.pixels:
            raise BadInput(f"the decoder draws frames, but {self.game_title} gives a vector.")
        if self.horizon > self.nsteps:
            raise BadInput("horizon must not exceed nsteps.")
        if self.absolute_goals and not self.decoder:
            raise BadInput("absolute_goals needs --decoder.")


def closeness(states: Tensor, goals: Tensor) -> Tensor:
    """1 - |s - g| / (|s| + |g|), which is 1 at the goal and 0 for opposite vectors."""
    return 1 - length(states - goals) / tf.maximum(length(states) + length(goals), 0.1)


def reward_for_closeness(states: Tensor, goals: Tensor) -> Tensor:
    """How close each state is to its goal, from 0 to 1, plus 1 if the goal counts as reached."""
    near = closeness(states, goals)
    return near + tf.cast(near >= ARRIVAL, near.dtype)


def same_episode(first: Tensor, span: int) -> Tensor:
    """[T+1-span, B]: 1 where steps t and t + span lie in one episode."""
    episodes = tf.cumsum(tf.cast(first, tf.int32))
    return tf.cast(episodes[span:] == episodes[:-span], tf.float32)


def intrinsic_rewards(
    config: FeudalSettings, states: Tensor, goals: Tensor, first: Tensor
) -> Tensor:
    """The worker's reward [T, B] for moving the latent state towards this episode's goals."""
    if config.absolute_goals:
        return same_episode(first, 1) * reward_for_closeness(states[1:], goals[:-1])
    total = count = 0.0
    for span in range(1, config.horizon + 1):
        counted, padding = same_episode(first, span), [[span - 1, 0], [0, 0]]
        total += tf.pad(counted * cosine(states[span:] - states[:-span], goals[:-span]), padding)
        count += tf.pad(counted, padding)
    return tf.math.divide_no_nan(total, count)


def worker_loss(config: FeudalSettings, output: Output, played: Rollout) -> Terms:
    """A2C's loss, with the intrinsic reward added to the environment's reward."""
    heads = output.heads
    intrinsic = intrinsic_rewards(config, heads["state"], heads["goal"], played.first)
    values = tf.stop_gradient(heads["worker_value"][..., 0])
    rollout = played._replace(
        rewards=played.rewards + config.intrinsic_coef * tf.stop_gradient(intrinsic),
        values=values,
        # A truncated episode's last observation has no worker value, so use the one before it.
        final_values=values[:-1],
    )
    worker = Output({"logits": output.logits[:-1], "value": heads["worker_value"][:-1]})
    batch = rollout.with_advantages(rollout.estimate_advantages(config.worker_gamma, config.lam))
    terms = a2c_loss(worker, batch, config.vf_coef, config.ent_coef)
    return terms | {"intrinsic_reward": tf.reduce_mean(intrinsic)}


def manager_loss(config: FeudalSettings, output: Output, played: Rollout) -> Terms:
    """Move each goal towards where the state really went, in proportion to the advantage."""
    span, states = config.horizon, tf.stop_gradient(output.heads["state"])
    proposals, adopted = output.heads["proposal"][:-span], output.heads["adopted"][:-span]
    batch = played.with_advantages(played.estimate_advantages(config.gamma, config.lam))
    if config.absolute_goals:
        agreement = closeness(states[span:], proposals)
    else:
        agreement = cosine(states[span:] - states[:-span], proposals)
    counted = same_episode(played.first, span) * tf.cast(adopted, tf.float32)
    gains = counted * batch.advantages[: tf.shape(counted)[0]] * agreement
    goal_loss = -config.goal_lifetime * tf.reduce_mean(gains)
    value_loss = tf.reduce_mean(tf.square(batch.returns - output.values[:-1]))
    return {
        "loss": goal_loss + config.vf_coef * value_loss,
        "manager_loss": goal_loss,
        "manager_value_loss": value_loss,
    }


def decoder_terms(network: FeudalNetwork, output: Output, played: Rollout) -> Terms:
    """The decoder's loss per pixel, as a variational autoencoder (Kingma and Welling 2014)."""
    frames, pixels = network.newest_frames(played.observations[::_DECODED_EVERY])
    means, normal = (
        tf.reshape(each[::_DECODED_EVERY], [-1, network.noise_size])
        for each in (output.heads["state"], played.extras["decoder_noise"])
    )
    log_deviation = dense(means, network.weights, "decoder/deviation") + _INITIAL_LOG_DEVIATION
    deviation = tf.exp(log_deviation)
    decoded = network.decode(means + deviation * normal)
    errors = tf.square(decoded - frames)
    divergence = 0.5 * (tf.square(means) + tf.square(deviation) - 1) - log_deviation
    # Model each pixel as a Gaussian, with a standard deviation of 0.1 x that of all the pixels.
    variance = 0.01 * tf.stop_gradient(tf.math.reduce_variance(frames)) + 1e-6
    bound = tf.reduce_sum(errors, [1, 2, 3]) / (2 * variance) + tf.reduce_sum(divergence, axis=1)
    pixel_error = tf.reduce_mean(tf.square(network.as_pixels(decoded) - pixels))
    pixel_variance = tf.reduce_mean(tf.math.reduce_variance(pixels, axis=0))
    return {
        "decoder_loss": tf.reduce_mean(bound) / math.prod(network.spaces.frame_shape[:2]),
        "decoder_explained": 1 - tf.math.divide_no_nan(pixel_error, pixel_variance),
    }


class Feudal(RolloutLearner):
    Settings = FeudalSettings
    config: FeudalSettings

    @staticmethod
    def standard_heads(config: Any) -> Heads:
        return functools.partial(manager_and_worker, config)

    @staticmethod
    def network_class(config: Any) -> Callable[..., Network]:
        return functools.partial(FeudalNetwork, config)

    @classmethod
    def memory_needs(cls, config: Any, spaces: Spaces) -> dict[str, int]:
        needs = super().memory_needs(config, spaces)
        # Every step of the batch holds a queue of `horizon` goals. We allow 36 bytes, or nine
        # floats, for each number in a goal, to cover its copies and gradients.
        needs["training"] += 36 * config.update_size * config.horizon * config.latent_size
        return needs

    def setup(self) -> None:
        clipped_apart = MODULES if self.config.clip_per_module else ()
        optimizer = build_optimizer(self.config, self.network, clipped_apart)
        self.updater = Updater(self.network, self.loss, optimizer)

    def exploration(self, progress: float) -> Exploration:
        """Explore by replacing some goals with random ones, each held for `horizon` steps."""
        config, random = self.config, generator(self.config.seed, Stream.GOAL_NOISE, self.steps)
        shape = (config.nsteps // config.horizon + 1, config.num_env, config.latent_size)
        goals = random.standard_normal(shape, np.float32)
        goals *= random.random((*shape[:2], 1)) < config.goal_noise
        return Exploration(noise=goals.repeat(config.horizon, axis=0)[: config.nsteps + 1])

    def loss(self, output: Output, played: Rollout) -> Terms:
        worker = worker_loss(self.config, output, played)
        manager = manager_loss(self.config, output, played)
        terms = worker | manager | {"loss": worker["loss"] + manager["loss"]}
        if self.config.decoder:
            terms |= decoder_terms(cast(FeudalNetwork, self.network), output, played)
            terms["loss"] += DECODER_WEIGHT * terms["decoder_loss"]
        return terms

    def learn(self, rollout: Rollout, progress: float) -> Metrics:
        if self.config.decoder:
            normal = self.random.standard_normal(rollout.extras["noise"].shape, np.float32)
            rollout = rollout._replace(extras=rollout.extras | {"decoder_noise": normal})
        return self.updater.step(rollout, self.config.learning_rate(progress))
