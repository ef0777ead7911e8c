"""FeUdal's network (Vezhnevets et al. 2017): a manager sets goals, and a worker chooses actions.

Shapes use T steps, B sequences, and D for `latent_size`.
"""
# ruff: noqa: E501

import math
from typing import Any, NamedTuple

from agent.backend.compilation import compiled, floats, scan
from agent.backend.lazy import tf
from agent.config.schema import setting
from agent.config.settings import Config
from agent.interfaces import Tensor
from agent.networks.builder import RELU_GAIN, Builder, Features
from agent.networks.graph import WeightSpec, layer_specs, lstm_specs
from agent.networks.layers import dense
from agent.networks.network import Network, Output
from agent.networks.recurrent import dilated_lstm, lstm
from agent.ops.geometry import length, unit

# Where a goal must be a point, not a direction, the point is state + 0.5 |state| x direction.
_GOAL_REACH = 0.5
_DECODER_CHANNELS, _DECODER_KERNEL = 16, 4


class FeudalMemory(NamedTuple):
    """The width of each part of the recurrent state, in the order in which they are stored."""

    manager: int
    goals: int
    age: int
    worker: int


class FeudalNetworkSettings(Config):
    model = "feudal"
    unused_settings = ("value_network", "policy_lr_factor")
    recurrent = False  # refuse a `--network` with an LSTM: manager and worker have their own

    # fmt: off
    horizon: int = setting(10, "steps that a goal looks ahead; also the dilation of the manager's LSTM", 1, 100, shapes=True)
    latent_size: int = setting(256, "width of the manager's state and goals", 2, 1024, shapes=True)
    goal_embedding: int = setting(16, "width of a goal as the worker sees it", 1, 256, shapes=True)
    decoder: bool = setting(False, "train a variational decoder, so that goals can be shown as pictures", only=("pixels",), shapes=True)
    absolute_goals: bool = setting(False, "goals are points in the decoder's latent space, not directions", only=("pixels",), shapes=True)
    # fmt: on

    @property
    def goal_lifetime(self) -> int:
        """The steps that pass before the manager's next goal replaces the current goal."""
        return self.horizon if self.absolute_goals else 1

    def memory_parts(self, num_actions: int) -> FeudalMemory:
        goals = self.horizon * self.latent_size
        return FeudalMemory(2 * goals, goals, 1, 2 * num_actions * self.goal_embedding)


def manager_and_worker(
    config: FeudalNetworkSettings, nn: Builder, x: Features, for_value: Features
) -> Features:
    """Declare the weights from which `FeudalNetwork` computes its heads."""
    width, latent = math.prod(x.shape), config.latent_size
    worker = nn.num_actions * config.goal_embedding
    nn.add_weights(
        layer_specs("manager/state", (width, latent), RELU_GAIN)
        | layer_specs("manager/goal", (latent, latent), 1.0)
        | layer_specs("manager/value", (latent, 1), 1.0)
        | layer_specs("worker/value", (worker + config.goal_embedding, 1), 0.1)
        | lstm_specs("manager/lstm", latent, latent)
        | lstm_specs("worker/lstm", width, worker)
        | {"worker/embedding": WeightSpec((latent, config.goal_embedding), True, 1.0)}
    )
    if config.decoder:
        side, channels = math.ceil(nn.observation.shape[0] / 4), _DECODER_CHANNELS
        kernel = (_DECODER_KERNEL, _DECODER_KERNEL, channels)
        nn.add_weights(
            layer_specs("decoder/deviation", (latent, latent), 0.01)
            | layer_specs("decoder/fc", (latent, side * side * channels), RELU_GAIN)
            | layer_specs("decoder/up1", (*kernel, channels), RELU_GAIN)
            | layer_specs("decoder/up2", (*kernel, 1), 1.0)
        )
    return x


class FeudalNetwork(Network):
    """Runs the torso (the layers that turn observations into features), then manager and worker."""

    def __init__(self, config: FeudalNetworkSettings, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._config, self._parts = config, config.memory_parts(self.spaces.num_actions)
        self.memory_size, self.noise_size = sum(self._parts), config.latent_size
        if config.decoder:
            draw = compiled(self._draw_goal, self.observation_spec(), floats(self.memory_size))
            self.draw_goal = lambda observation, memory: draw(observation, memory).numpy()

    def __call__(
        self,
        observations: Tensor,
        memory: Tensor = None,
        first: Tensor = None,
        noise: Tensor = None,
        **options: Any,
    ) -> Output:
        """Run the network. At steps where `noise` is nonzero, it sets the goal, not the manager."""
        config, weights = self._config, self.weights
        torso = super().__call__(observations, **options)
        manager, past_goals, age, worker = tf.split(memory, list(self._parts), axis=1)

        states = self._latent_states(torso.features)
        manager = tf.reshape(manager, [-1, config.horizon, 2 * config.latent_size])
        plans, manager = dilated_lstm(states, manager, first, weights, "manager/lstm")
        proposals = dense(plans, weights, "manager/goal")
        noise = tf.zeros_like(proposals) if noise is None else noise
        if config.absolute_goals:
            random_goals = _point_ahead(states, unit(noise))
        else:
            proposals, random_goals = unit(proposals), unit(noise)
        replaced = tf.reduce_any(noise != 0, axis=-1)
        offered = tf.stop_gradient(tf.where(replaced[..., None], random_goals, proposals))

        past_goals = tf.reshape(past_goals, [-1, config.horizon, config.latent_size])
        queues, ages = scan(self._push_goal, (offered, first), (past_goals, age))
        goals = queues[:, :, -1]
        if config.absolute_goals:
            heading = config.horizon * unit(goals - tf.stop_gradient(states))
        else:
            heading = tf.reduce_sum(queues, axis=2)
        embedded = heading @ weights["worker/embedding"]

        outputs, worker = lstm(torso.features, worker, first, weights, "worker/lstm")
        by_action = [*tf.unstack(tf.shape(first)), self.spaces.num_actions, config.goal_embedding]
        heads = {
            "logits": tf.reduce_sum(tf.reshape(outputs, by_action) * embedded[:, :, None], axis=-1),
            "value": dense(plans, weights, "manager/value"),
            "worker_value": dense(tf.concat([outputs, embedded], -1), weights, "worker/value"),
            "state": states,
            "proposal": proposals,  # the goal that the manager would set
            "adopted": ~replaced & (ages[..., 0] == 1),  # whether that proposal became the goal
            "goal": goals,  # the goal that the worker follows; no gradient passes through it
        }
        parts = zip((manager, queues[-1], ages[-1], worker), self._parts, strict=True)
        memory = tf.concat([tf.reshape(part, [-1, width]) for part, width in parts], axis=1)
        return torso._replace(heads=torso.heads | heads, memory=memory)

    def _latent_states(self, features: Tensor) -> Tensor:
        states = dense(features, self.weights, "manager/state")
        # Training the decoder pulls states towards 0, where a ReLU would block their gradient.
        return states if self._config.decoder else tf.nn.relu(states)

    def _push_goal(
        self, before: tuple[Tensor, Tensor], now: tuple[Tensor, Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Advance the queue of recent goals [B, horizon, D] and the newest goal's age [B, 1]."""
        (queue, age), (offered, first) = before, now
        keep = 1 - tf.cast(first, tf.float32)[:, None]
        queue, age = queue * keep[:, None], (age * keep) % self._config.goal_lifetime
        goal = tf.where(age == 0, offered, queue[:, -1])
        return tf.ensure_shape(tf.concat([queue[:, 1:], goal[:, None]], 1), queue.shape), age + 1

    def decode(self, states: Tensor) -> Tensor:
        """Turn latent states [N, D] into frames [N, H, W, 1], scaled like the torso's input."""
        rows, columns = self.spaces.frame_shape[:2]
        side = math.ceil(rows / 4)
        hidden = dense(states, self.weights, "decoder/fc")
        hidden = tf.reshape(hidden, [-1, side, side, _DECODER_CHANNELS])
        for layer in ("decoder/up1", "decoder/up2"):  # each layer doubles the side
            side *= 2
            kernel = tf.transpose(self.weights[f"{layer}/kernel"], [0, 1, 3, 2])
            shape = [tf.shape(states)[0], side, side, kernel.shape[2]]
            hidden = tf.nn.conv2d_transpose(tf.nn.leaky_relu(hidden), kernel, shape, 2)
            hidden += self.weights[f"{layer}/bias"]
        return hidden[:, :rows, :columns]

    def newest_frames(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """Each observation's newest frame [T x B, H, W, 1]: as network input, and as 0-255."""
        pixels = tf.reshape(observations, [-1, *self.spaces.observation_shape])
        newest = slice(self.spaces.depth - 1, self.spaces.depth)
        return self._scale(observations)[..., newest], tf.cast(pixels[..., newest], tf.float32)

    def as_pixels(self, frames: Tensor) -> Tensor:
        """Turn frames that are scaled like the network's input back into pixels from 0 to 255."""
        return self.standardizer.undo(frames) if self.standardizer else 255 * frames

    def _draw_goal(self, observation: Tensor, memory: Tensor) -> Tensor:
        """Render the goal as a grey frame. Inputs are duplicated, as a batch of one is slow."""
        goal = tf.split(memory, list(self._parts))[1][-self._config.latent_size :][None]
        if not self._config.absolute_goals:
            features = super().__call__(tf.stack([observation] * 2)[None]).features
            goal = _point_ahead(self._latent_states(features)[0, :1], goal)
        frame = self.decode(tf.tile(goal, [2, 1]))[0]
        return tf.saturate_cast(self.as_pixels(frame)[..., 0], tf.uint8)


def _point_ahead(states: Tensor, directions: Tensor) -> Tensor:
    return states + _GOAL_REACH * length(states)[..., None] * directions
