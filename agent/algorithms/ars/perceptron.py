"""A small policy as one flat vector, in NumPy: what random search perturbs."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from agent.networks.graph import NORM_EPSILON, Graph, Node
from agent.ops.statistics import STANDARD_CLIP

Shapes = Mapping[str, Sequence[int]]  # of the weights, in order


def flatten(weights: Mapping[str, np.ndarray], shapes: Shapes) -> np.ndarray:
    parts = [np.reshape(weights[name], math.prod(shape)) for name, shape in shapes.items()]
    return np.concatenate(parts, dtype=np.float32)


def unflatten(vector: np.ndarray, shapes: Shapes) -> dict[str, np.ndarray]:
    parts = np.split(vector, np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1])
    return {name: part.reshape(shapes[name]) for name, part in zip(shapes, parts, strict=True)}


class Whitening(NamedTuple):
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
    """Runs a graph of `NUMPY_OPS`, on one observation or a batch."""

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
