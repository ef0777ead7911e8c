"""A manager that sets goals in a latent space, and a worker that acts (Vezhnevets et al. 2017)."""
# ruff: noqa: E501

from typing import Any, NamedTuple

from agent.algorithms.feudal.decoder import decode, decoder_specs
from agent.backend.compilation import compiled, floats, scan
from agent.backend.lazy import tf
from agent.config.schema import setting
from agent.config.settings import Config
from agent.interfaces import Tensor
from agent.networks.builder import RELU_GAIN
from agent.networks.graph import Graph, WeightSpec, layer_specs, lstm_specs
from agent.networks.layers import dense
from agent.networks.network import Network
from agent.networks.recurrent import dilated_lstm, lstm
from agent.ops.geometry import length, unit
from envs.protocol import Spaces

_GOAL_REACH = 0.5  # how far a direction is followed for its picture, as a share of |state|


class FeudalMemory(NamedTuple):
    """The widths of the parts of the recurrent state, in order."""

    manager: int
    goals: int
    age: int
    worker: int


class FeudalNetworkSettings(Config):
    model = "feudal"
    unused_settings = ("value_network", "policy_lr_factor")
    recurrent = False  # its torso, that is: the manager and the worker bring their own LSTMs

    # fmt: off
    horizon: int = setting(10, "steps that a goal looks ahead; also the manager's dilation", 1, 100, shapes=True)
    latent_size: int = setting(256, "width of the manager's state and goals", 2, 1024, shapes=True)
    goal_embedding: int = setting(16, "width of a goal as the worker sees it", 1, 256, shapes=True)
    decoder: bool = setting(False, "train a variational decoder, which draws the goals", only=("pixels",), shapes=True)
    absolute_goals: bool = setting(False, "goals are points in the decoder's latent space, not directions", only=("pixels",), shapes=True)
    # fmt: on

    @property
    def goal_lifetime(self) -> int:
        """Steps for which a goal is held."""
        return self.horizon if self.absolute_goals else 1

    def memory_parts(self, spaces: Spaces) -> FeudalMemory:
        goals = self.horizon * self.latent_size
        return FeudalMemory(2 * goals, goals, 1, 2 * spaces.num_actions * self.goal_embedding)


def with_feudal_weights(torso: Graph, config: FeudalNetworkSettings, spaces: Spaces) -> Graph:
    """The torso, with the weights of all that `FeudalNetwork` puts on it."""
    latent = config.latent_size
    (width,) = torso.nodes[torso.outputs["features"]].shape
    worker = spaces.num_actions * config.goal_embedding
    own = (
        layer_specs("manager/state", (width, latent), RELU_GAIN)
        | layer_specs("manager/goal", (latent, latent), 1.0)
        | layer_specs("manager/value", (latent, 1), 1.0)
        | layer_specs("worker/value", (worker + config.goal_embedding, 1), 0.1)
        | lstm_specs("manager/lstm", latent, latent)
        | lstm_specs("worker/lstm", width, worker)
        | {"worker/embedding": WeightSpec((latent, config.goal_embedding), True, 1.0)}
        | (decoder_specs(latent, spaces) if config.decoder else {})
    )
    return torso._replace(weights=torso.weights | own)


class FeudalOutput(NamedTuple):
    logits: Tensor  # [T, B, A]
    values: Tensor  # [T, B], the manager's
    memory: Tensor  # [B, M]
    worker_values: Tensor  # [T, B]
    states: Tensor  # [T, B, D]
    proposals: Tensor  # [T, B, D], the manager's goals
    own: Tensor  # [T, B], whether its proposal became the goal
    goals: Tensor  # [T, B, D], those in force; no gradient passes through them
    inputs: Tensor  # [T B, ...], the scaled observations
    features: Tensor  # [T, B, F], the torso's

    @property
    def heads(self) -> dict[str, Tensor]:
        return {"logits": self.logits, "value": self.values[..., None], "goal": self.goals}


class FeudalNetwork(Network):
    """Weights belong to a module by name: manager/..., worker/..., decoder/..., or the torso."""

    def __init__(self, config: FeudalNetworkSettings, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._config, self._parts = config, config.memory_parts(self.spaces)
        self.memory_size, self.noise_size = sum(self._parts), config.latent_size
        if config.decoder:
            draw = compiled(self._draw, self.observation_spec(), floats(self.memory_size))
            self.draw_goal = lambda observation, memory: draw(observation, memory).numpy()

    def __call__(  # type: ignore[override]
        self,
        observations: Tensor,
        memory: Tensor,
        first: Tensor,
        noise: Tensor = None,
        stem_outputs: Tensor = None,
        **unused: object,
    ) -> FeudalOutput:
        """Where `noise` [T, B, D] is not zero, it is the goal in place of the manager's."""
        config, weights, shape = self._config, self.weights, tf.shape(first)
        manager, past_goals, age, worker = tf.split(memory, list(self._parts), axis=1)
        inputs = self._scale(observations)
        features, states = self._perceive(observations, shape, stem_outputs)

        manager = tf.reshape(manager, [-1, config.horizon, 2 * config.latent_size])
        plans, manager = dilated_lstm(states, manager, first, weights, "manager/lstm")
        proposals = dense(plans, weights, "manager/goal")
        if not config.absolute_goals:
            proposals = unit(proposals)
        noise = tf.zeros_like(proposals) if noise is None else noise
        imposed = tf.reduce_any(noise != 0, axis=-1)
        offered = tf.stop_gradient(
            tf.where(imposed[..., None], self._as_goal(noise, states), proposals)
        )

        past_goals = tf.reshape(past_goals, [-1, config.horizon, config.latent_size])
        queues, ages = scan(self._keep_goal, (offered, first), (past_goals, age))
        goals = queues[:, :, -1]
        if config.absolute_goals:
            heading = config.horizon * unit(goals - tf.stop_gradient(states))
        else:
            heading = tf.reduce_sum(queues, axis=2)
        embedded = heading @ weights["worker/embedding"]

        outputs, worker = lstm(features, worker, first, weights, "worker/lstm")
        by_action = [shape[0], shape[1], self.spaces.num_actions, config.goal_embedding]
        logits = tf.reduce_sum(tf.reshape(outputs, by_action) * embedded[:, :, None], axis=-1)
        worker_values = dense(tf.concat([outputs, embedded], -1), weights, "worker/value")
        parts = zip((manager, queues[-1], ages[-1], worker), self._parts, strict=True)
        return FeudalOutput(
            logits=logits,
            values=dense(plans, weights, "manager/value")[..., 0],
            memory=tf.concat([tf.reshape(part, [-1, width]) for part, width in parts], axis=1),
            worker_values=worker_values[..., 0],
            states=states,
            proposals=proposals,
            own=~imposed & (ages[..., 0] == 1),
            goals=goals,
            inputs=inputs,
            features=features,
        )

    def _perceive(
        self, observations: Tensor, shape: Tensor, stem_outputs: Tensor = None
    ) -> tuple[Tensor, Tensor]:
        """The torso's features and the manager's states, [T, B, ...]."""
        features = self._pass(observations, self.weights, stem_outputs=stem_outputs).outputs[
            "features"
        ]
        features = tf.reshape(features, [shape[0], shape[1], features.shape[-1]])
        states = dense(features, self.weights, "manager/state")
        # The decoder's prior pulls states to zero, where a ReLU would die.
        return features, states if self._config.decoder else tf.nn.relu(states)

    def _as_goal(self, noise: Tensor, states: Tensor) -> Tensor:
        if self._config.absolute_goals:
            return _follow(states, unit(noise))
        return unit(noise)

    def _keep_goal(
        self, kept: tuple[Tensor, Tensor], now: tuple[Tensor, Tensor]
    ) -> tuple[Tensor, Tensor]:
        """The last goals [B, horizon, D], and the newest's age [B, 1]. A point is held a while."""
        (queue, age), (offered, first) = kept, now
        keep = 1 - tf.cast(first, tf.float32)[:, None]
        queue, age = queue * keep[:, None], (age * keep) % self._config.goal_lifetime
        goal = tf.where(age == 0, offered, queue[:, -1])
        return tf.ensure_shape(tf.concat([queue[:, 1:], goal[:, None]], 1), queue.shape), age + 1

    def _draw(self, observation: Tensor, memory: Tensor) -> Tensor:
        goal = tf.split(memory, list(self._parts))[1][-self._config.latent_size :][None]
        if not self._config.absolute_goals:
            pair = tf.stack([observation] * 2)[None]  # oneDNN is slow on just one
            goal = _follow(self._perceive(pair, [1, 2])[1][0, :1], goal)
        frame = decode(tf.tile(goal, [2, 1]), self.weights, self.spaces)[0]
        return tf.saturate_cast(self.as_pixels(frame)[..., 0], tf.uint8)

    def as_pixels(self, frames: Tensor) -> Tensor:
        """From the scale of the torso's input to 0 to 255."""
        return self.standardizer.undo(frames) if self.standardizer else 255 * frames


def _follow(states: Tensor, directions: Tensor) -> Tensor:
    return states + _GOAL_REACH * length(states)[..., None] * directions
