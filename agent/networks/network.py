"""A graph with its weights and its scaling of observations, unrolled over time."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from agent.backend.lazy import tf
from agent.backend.shards import Shards
from agent.backend.variables import arrays_of, assign, variables_of
from agent.config.settings import Config
from agent.interfaces import LayerTrace, State, Tensor, Weights
from agent.networks.forward import forward
from agent.networks.layers import initial_weights
from agent.networks.standardizer import Standardizer
from agent.ops.critics import CategoricalCritic, Critic, ScalarCritic
from envs.protocol import Spaces
from envs.seeds import Stream, generator


class Output(NamedTuple):
    logits: Tensor  # [T, B, A]; for DQN, the action values
    critic: Critic
    memory: Tensor = None  # [B, M], after the last step
    activations: Sequence[Tensor] = ()  # [T B, ...] each
    traces: dict[str, LayerTrace] = {}  # noqa: RUF012

    @property
    def values(self) -> Tensor:
        """[T, B]"""
        return self.critic.mean

    @property
    def features(self) -> Tensor:
        """[T, B, F]: what the policy's head reads."""
        inputs, shape = self.traces["policy"].inputs, tf.shape(self.logits)
        return tf.reshape(inputs, [shape[0], shape[1], inputs.shape[-1]])


class Network:
    noise_size = 0  # the width of the noise that it can be given to explore with
    # From an observation and the memory after it, what the network is after, as a grey frame.
    draw_goal: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None

    def __init__(self, config: Config, spaces: Spaces) -> None:
        self.spaces, self.graph = spaces, config.graph(spaces)
        self.memory_size = sum(self.graph.memory_sizes)
        self.activation_shapes = [node.shape for node in self.graph.find("relu")]
        self.standardizer = Standardizer(spaces) if config.standardize_observations else None
        self.shards = Shards(config.num_groups, config.group_count)
        random = generator(config.seed, Stream.WEIGHTS)
        self.weights = variables_of(initial_weights(self.graph.weights, random))
        if self.graph.find("tensorflow"):  # a user's own code, whose mistakes should show at once
            with config.explaining_mistakes(spaces):
                blank = tf.zeros([1, 2, *spaces.observation_shape], spaces.observation_dtype)
                memory, first = tf.zeros([2, self.memory_size]), tf.zeros([1, 2], tf.bool)
                forward(self.graph, self._scale(blank), self.weights, memory, first)

    def __call__(
        self,
        observations: Tensor,
        memory: Tensor = None,
        first: Tensor = None,
        noise: Tensor = None,
        *,
        weights: Weights | None = None,
        activations: Sequence[Tensor] = (),
    ) -> Output:
        """Unroll over observations [T, B, ...], on the network's own weights or supplied ones."""
        steps, batch = tf.shape(observations)[0], tf.shape(observations)[1]
        inputs = self._scale(observations)
        result = forward(self.graph, inputs, weights or self.weights, memory, first, activations)
        heads = result.outputs

        def by_step(name: str) -> Tensor:
            return tf.reshape(heads[name], [steps, batch, heads[name].shape[-1]])

        logits = by_step("logits")
        values = (
            tf.reshape(heads["value"], [steps, batch]) if "value" in heads else 0 * logits[..., 0]
        )
        critic: Critic = ScalarCritic(values)
        for node in self.graph.find("expectation"):
            critic = CategoricalCritic(values, by_step("value_logits"), node.options["bins"])
        return Output(logits, critic, result.memory, result.activations, result.traces)

    def _scale(self, observations: Tensor) -> Tensor:
        """[T, B, ...] as the torso's input, [T B, ...]."""
        observations = tf.reshape(observations, [-1, *self.spaces.observation_shape])
        if self.standardizer:
            return self.standardizer(observations)
        if self.spaces.pixels:
            return tf.cast(observations, tf.float32) * (1 / 255)
        return observations

    def observation_spec(self, *leading: int | None) -> Tensor:
        shape = (*leading, *self.spaces.observation_shape)
        return tf.TensorSpec(shape, self.spaces.observation_dtype)

    def get_state(self) -> State:
        state: State = {"weights": arrays_of(self.weights)}
        if self.standardizer:
            state["statistics"] = self.standardizer.get_state()
        return state

    def set_state(self, state: State) -> None:
        assign(self.weights, state["weights"])
        if self.standardizer:
            self.standardizer.set_state(state["statistics"])
