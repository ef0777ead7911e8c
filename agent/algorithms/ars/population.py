"""The policies of random search. Each is one flat vector of weights, and runs in NumPy."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from agent.interfaces import Decision, State
from agent.networks.graph import NORM_EPSILON, Graph, Node, WeightSpec
from agent.ops.sampling import log_policy_of
from agent.ops.statistics import STANDARD_CLIP, Moments, standard_scale

Shapes = Mapping[str, Sequence[int]]  # each weight's shape, in the order that `flatten` joins them


def flatten(weights: Mapping[str, np.ndarray], shapes: Shapes) -> np.ndarray:
    parts = [np.reshape(weights[name], math.prod(shape)) for name, shape in shapes.items()]
    return np.concatenate(parts, dtype=np.float32)


def unflatten(vector: np.ndarray, shapes: Shapes) -> dict[str, np.ndarray]:
    parts = np.split(vector, np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1])
    return {name: part.reshape(shapes[name]) for name, part in zip(shapes, parts, strict=True)}


class Whitening(NamedTuple):
    """Observations are standardised as (observation - mean) * scale."""

    mean: np.ndarray
    scale: np.ndarray


_ELEMENTWISE: dict[str, Callable[..., np.ndarray]] = {
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "sigmoid": lambda x: 0.5 + 0.5 * np.tanh(0.5 * x),
    "add": np.add,
    "multiply": np.multiply,
    "concat": lambda *parts: np.concatenate(parts, axis=-1),
}
NUMPY_OPS = frozenset({"observation", "dense", "norm", "scale", *_ELEMENTWISE})


class Perceptron:
    """Runs a network in NumPy, on one observation or a batch. Its layers must be in `NUMPY_OPS`."""

    def __init__(self, vector: np.ndarray, graph: Graph, whitening: Whitening | None) -> None:
        weights = unflatten(vector, graph.shapes)
        self._layers = [(_layer(node, weights), node.inputs) for node in graph.nodes[1:]]
        self._outputs, self._whitening = graph.outputs, whitening

    def logits(self, observations: np.ndarray) -> np.ndarray:
        return self._run(observations)[self._outputs["logits"]]

    def heads(self, observations: np.ndarray) -> dict[str, np.ndarray]:
        values = self._run(observations)
        return {name: values[place] for name, place in self._outputs.items()}

    def _run(self, observations: np.ndarray) -> list[np.ndarray]:
        if self._whitening:
            observations = (observations - self._whitening.mean) * self._whitening.scale
            observations = np.minimum(np.maximum(observations, -STANDARD_CLIP), STANDARD_CLIP)
        values = [observations]
        for layer, inputs in self._layers:
            values.append(layer(*map(values.__getitem__, inputs)))
        return values


def _layer(node: Node, weights: Mapping[str, np.ndarray]) -> Callable[..., np.ndarray]:
    match node.op:
        case "dense":
            kernel, bias = weights[f"{node.name}/kernel"], weights[f"{node.name}/bias"]
            return lambda x: x @ kernel + bias
        case "norm":
            gain, shift = weights.get(f"{node.name}/gain", 1), weights.get(f"{node.name}/shift", 0)
            return lambda x: gain * _layer_norm(x) + shift
        case "scale":
            return lambda x: node.options["factor"] * x
    return _ELEMENTWISE[node.op]


def _layer_norm(x: np.ndarray) -> np.ndarray:
    variance = x.var(axis=-1, keepdims=True)
    return (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(variance + NORM_EPSILON)


class Population:
    """One or more policies, called members. `act` uses the leader: the member that scored best."""

    shows_heads = True

    def __init__(
        self,
        graph: Graph,
        size: int,
        head_spread: float,
        standardize: bool,
        random: np.random.Generator,
    ) -> None:
        self.graph, self.shapes = graph, graph.shapes
        self.moments = Moments.empty(graph.nodes[0].shape) if standardize else None

        def draw(name: str, spec: WeightSpec) -> np.ndarray:
            if not spec.orthogonal:
                return np.full(spec.shape, spec.scale)
            spread = head_spread if name == "policy/kernel" else spec.shape[0] ** -0.5
            return random.normal(0, spread, spec.shape)

        specs = self.graph.weights.items()
        members = [{name: draw(name, spec) for name, spec in specs} for _ in range(size)]
        self.members = np.stack([flatten(member, self.shapes) for member in members])
        self.leader = 0

    @property
    def whitening(self) -> Whitening | None:
        if not (moments := self.moments):
            return None
        scale = standard_scale(moments.variance, pixels=False)
        return Whitening(moments.mean.astype("f4"), scale.astype("f4"))

    def snapshot(self, action_values: bool = False) -> "Population":
        return self

    def initial_memory(self, count: int) -> np.ndarray:
        return np.zeros((count, 0), np.float32)

    def act(
        self,
        observations: np.ndarray,
        memory: np.ndarray,
        first: np.ndarray,
        draws: np.ndarray | None,
        noise: np.ndarray | None = None,
        game_ids: np.ndarray | None = None,
    ) -> Decision:
        """The best member's greedy actions. ARS has no critic, so the values are 0."""
        leader = Perceptron(self.members[self.leader], self.graph, self.whitening)
        heads = leader.heads(observations)
        logits, values = heads["logits"], np.zeros(len(observations), np.float32)
        log_policy = log_policy_of(logits, 0.0)
        return Decision(logits.argmax(axis=-1), logits, log_policy, values, memory, heads=heads)

    def get_state(self) -> State:
        each = [unflatten(member.copy(), self.shapes) for member in self.members]
        state: State = {"weights": each[self.leader]}
        if len(each) > 1:
            state |= {"leader": self.leader, "members": {str(n): w for n, w in enumerate(each)}}
        return state | ({"statistics": dict(vars(self.moments))} if self.moments else {})

    def set_state(self, state: State) -> None:
        """Load the members. If their number has changed, all start as the best saved member."""
        saved, count = state.get("members", {}), len(self.members)
        each = [saved[str(n)] if len(saved) == count else state["weights"] for n in range(count)]
        self.members = np.stack(
            [flatten({name: own[name] for name in self.shapes}, self.shapes) for own in each]
        )
        self.leader = state["leader"] if len(saved) == count else 0
        if self.moments:
            self.moments = Moments(**state["statistics"])
