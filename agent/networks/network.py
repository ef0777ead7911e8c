"""A network: a graph, its weights, and how it scales observations. It runs on sequences."""

import copy
import zlib
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from agent.backend.lazy import tf
from agent.backend.threads import ThreadPool
from agent.backend.variables import variables_of
from agent.interfaces import LayerTrace, Tensor, Weights
from agent.networks.forward import Pass, forward
from agent.networks.graph import Graph, stem_places
from agent.networks.layers import initial_weights
from agent.networks.standardizer import Standardizer
from agent.networks.tilted_head import tilted_action_values
from agent.ops.critics import CategoricalCritic, Critic, ScalarCritic
from agent.seeds import Stream, generator
from envs.protocol import Spaces

_BARRED = -1e4  # added to the logit of an action that the current game lacks, to rule it out


class Output(NamedTuple):
    heads: dict[str, Tensor]  # each is [T, B, ...], for T steps of B sequences
    features: Tensor = None  # [T, B, width]: the hidden layer that the policy's head reads
    memory: Tensor = None  # [B, memory size]: the recurrent state after the last step
    traces: dict[str, LayerTrace] = {}  # noqa: RUF012
    graph: Graph | None = None  # the network's graph, from which to tell the kind of heads

    @property
    def logits(self) -> Tensor:
        """[T, B, actions]: a policy's logits, DQN's Q-values, or Q(lambda)'s action rankings."""
        return self.heads["logits"]

    @property
    def action_values(self) -> Tensor:
        """Q(s, a), [T, B, A]."""
        if self.graph and self.graph.find("tilt"):
            best = self.critic
            assert isinstance(best, CategoricalCritic)
            return tilted_action_values(self.logits, best)
        if self.graph and self.graph.find("max"):
            return self.logits
        raise ValueError("only the networks of DQN, Rainbow and Q(lambda) have action values")

    @property
    def values(self) -> Tensor:
        """The state values [T, B]. They are all 0 if the network has no value head."""
        if "value" not in self.heads:
            return 0 * self.logits[..., 0]
        return tf.squeeze(self.heads["value"], axis=-1)

    @property
    def critic(self) -> Critic:
        if self.graph and self.graph.bins:
            return CategoricalCritic(self.values, self.heads["value_logits"], self.graph.bins)
        return ScalarCritic(self.values)


class Network:
    # FeUdal's network can draw its goal as a grey frame, from an observation and the memory.
    draw_goal: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None

    def __init__(
        self,
        graph: Graph,
        spaces: Spaces,
        seed: int,
        standardize: bool,
        keep_background: bool = False,
        kernels: bool = False,
    ) -> None:
        """With `kernels`, on a CPU, our Numba code (agent/kernels) runs the first convolutions."""
        self._kernels = kernels and spaces.pixels and not tf.config.get_visible_devices("GPU")
        self.spaces, self._seed = spaces, seed
        self.standardizer = Standardizer(spaces, keep_background) if standardize else None
        self.pool, self.shard_count = ThreadPool(), 1  # for splitting a batch among threads
        # All of a learner's networks, by name. The one that acts has the empty name.
        self.family: dict[str, Network] = {}
        self._build("", graph, generator(seed, Stream.WEIGHTS))

    def _build(self, name: str, graph: Graph, random: np.random.Generator) -> None:
        self.name, self.graph = name, graph
        self.frozen: Collection[str] = ()  # layers that get no gradient
        self.memory_size, self.stem = sum(graph.memory_sizes), None
        self.noise_size = sum(graph.noise_sizes)  # of the exploration noise that `__call__` takes
        if self._kernels and stem_places(graph):
            from agent.networks.stem import KernelStem  # Numba takes half a second to load

            self.stem = KernelStem(graph)
            shape = (len(self.spaces.own_actions) or 1, *self.spaces.observation_shape)
            self._plain_scaling = tf.zeros(shape), tf.fill(shape, 1 / 255)
        self.weights = variables_of(initial_weights(graph.weights, random))
        self.family[name] = self
        if graph.find("tensorflow"):  # run a user's own code once now, to find mistakes early
            blank = tf.zeros([1, 2, *self.spaces.observation_shape], self.spaces.observation_dtype)
            memory, first = tf.zeros([2, self.memory_size]), tf.zeros([1, 2], tf.bool)
            inputs = self._scale(blank, [0, 0] if self.spaces.own_actions else None)
            forward(graph, inputs, self.weights, memory, first)

    def add_to_family(self, name: str, graph: Graph) -> "Network":
        """Another network, which shares this one's observation statistics and threads."""
        if name in self.family or not name.isidentifier():
            raise ValueError(f"a network needs a name of one word that is not taken, not {name!r}")
        other = copy.copy(self)
        other._build(name, graph, generator(self._seed, Stream.WEIGHTS, zlib.crc32(name.encode())))
        return other

    @property
    def layers(self) -> list[str]:
        """The names of the layers that have weights, from the first to the heads."""
        return self.graph.layers

    @property
    def convolves_in_tensorflow(self) -> bool:
        in_kernels = stem_places(self.graph) if self.stem else []
        nodes = enumerate(self.graph.nodes)
        return any(node.op in ("conv", "tensorflow") and n not in in_kernels for n, node in nodes)

    def __call__(
        self,
        observations: Tensor,
        memory: Tensor = None,
        first: Tensor = None,
        noise: Tensor = None,
        *,
        game_ids: Tensor = None,
        weights: Weights | None = None,
        traces: bool = False,
        stem_outputs: Tensor = None,
    ) -> Output:
        """Run on observations [T, B, ...], with the network's own weights or the given ones.

        With `traces`, TensorFlow runs every layer and records its input and output, for K-FAC.
        `stem_outputs` are the results of the first layers, if agent/kernels has already run them.
        """
        if tuple(observations.shape[2:]) != (shape := self.spaces.observation_shape):
            raise ValueError(
                f"expected observations {('T', 'B', *shape)}, not {observations.shape}"
            )
        if self.spaces.own_actions and game_ids is None:
            raise ValueError("with several games, call a network with game_ids=batch.game_ids")
        steps, batch = tf.shape(observations)[0], tf.shape(observations)[1]
        weights = weights or self.weights
        noise = None if noise is None else tf.reshape(noise, [-1, self.noise_size])
        result = self._pass(
            observations, weights, memory, first, noise, game_ids, traces, stem_outputs
        )
        heads = {
            name: tf.reshape(head, [steps, batch, *head.shape[1:]])
            for name, head in result.outputs.items()
        }
        if game_ids is not None and "logits" in heads:
            names, own = self.spaces.action_names, self.spaces.own_actions
            barred = [[0.0 if name in each else _BARRED for name in names] for each in own]
            heads["logits"] += tf.gather(barred, game_ids)
        features = heads.pop("features", None)
        return Output(heads, features, result.memory, result.traces, self.graph)

    def _pass(
        self,
        observations: Tensor,
        weights: Weights,
        memory: Tensor = None,
        first: Tensor = None,
        noise: Tensor = None,
        game_ids: Tensor = None,
        traces: bool = False,
        stem_outputs: Tensor = None,
    ) -> Pass:
        observations = tf.convert_to_tensor(observations)
        inputs, known = self._scale(observations, game_ids), None
        if self.stem and not traces and observations.dtype == tf.uint8:
            if stem_outputs is None:
                games = tf.broadcast_to(
                    0 if game_ids is None else game_ids, tf.shape(observations)[:2]
                )
                stem_outputs = self.stem(observations, games, self.scaling, inputs, weights)
            known = self.stem.by_node(stem_outputs)
        return forward(self.graph, inputs, weights, memory, first, known, noise)

    @property
    def scaling(self) -> tuple[Tensor, Tensor]:
        """The (mean, scale) for computing (frame - mean) * scale. Each game has its own."""
        if self.standardizer:
            return self.standardizer.mean, self.standardizer.scale
        return self._plain_scaling

    def _scale(self, observations: Tensor, game_ids: Tensor = None) -> Tensor:
        """Turn observations [T, B, ...] into the torso's input: floats of [T x B, ...]."""
        observations = tf.reshape(observations, [-1, *self.spaces.observation_shape])
        if self.standardizer:
            return self.standardizer(observations, game_ids)
        floats = tf.cast(observations, tf.float32)
        return floats * (1 / 255) if self.spaces.pixels else floats

    def observation_spec(self, *leading: int | None) -> Tensor:
        shape = (*leading, *self.spaces.observation_shape)
        return tf.TensorSpec(shape, self.spaces.observation_dtype)
