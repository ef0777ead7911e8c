"""A network as plain data, which TensorFlow, ONNX and NumPy each know how to run."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

Shape = tuple[int, ...]
NORM_EPSILON = 1e-5


class WeightSpec(NamedTuple):
    """How a weight starts: as an orthogonal matrix times `scale`, or else filled with `scale`."""

    shape: Shape
    orthogonal: bool
    scale: Any  # a number; or, if not `orthogonal`, optionally a number for each column
    uniform: bool = False  # if set, the numbers are instead drawn from -`scale` to `scale`


class Node(NamedTuple):
    op: str
    inputs: Sequence[int]  # indices of earlier nodes; node 0 is the observation
    shape: Shape  # of its output, for one observation
    name: str  # the prefix of its weights' names, if it has weights
    options: Mapping[str, Any]


class Graph(NamedTuple):
    nodes: Sequence[Node]
    weights: dict[str, WeightSpec]  # in the order in which their random values are drawn
    outputs: dict[str, int]  # the node index of each output, such as "logits" or "features"

    @classmethod
    def from_json(cls, parts: Sequence[Any]) -> "Graph":
        nodes, weights, outputs = parts
        specs = {name: WeightSpec(tuple(shape), *rest) for name, (shape, *rest) in weights.items()}
        return cls([Node(*node) for node in nodes], specs, outputs)

    def find(self, *ops: str) -> list[Node]:
        return [node for node in self.nodes if node.op in ops]

    @property
    def further_heads(self) -> list[str]:
        """The names of the heads other than the policy and its critic."""
        return [n for n in self.outputs if n not in ("logits", "value", "value_logits", "features")]

    @property
    def bins(self) -> Sequence[float]:
        """The values of a categorical critic's bins. A scalar critic has none."""
        return next((node.options["bins"] for node in self.find("expectation")), ())

    @property
    def layers(self) -> list[str]:
        """The names of the layers that have weights."""
        return list(dict.fromkeys(layer_of(name) for name in self.weights))

    @property
    def shapes(self) -> dict[str, Shape]:
        return {name: spec.shape for name, spec in self.weights.items()}

    @property
    def weight_count(self) -> int:
        return sum(math.prod(spec.shape) for spec in self.weights.values())

    @property
    def activation_count(self) -> int:
        """How many numbers the layers compute for one observation."""
        layers = "conv", "dense", "noisy", "tensorflow"
        return sum(math.prod(node.shape) for node in self.find(*layers))

    @property
    def memory_sizes(self) -> list[int]:
        """The width of each LSTM's state: its cell, then its output."""
        return [2 * node.shape[0] for node in self.find("lstm")]

    @property
    def noise_sizes(self) -> list[int]:
        """How many random numbers each noisy layer takes for its inputs, then for its outputs."""
        return [n for node in self.find("noisy") for n in self.weights[f"{node.name}/kernel"].shape]


def layer_of(weight: str) -> str:
    """From a weight's name, such as "conv1/kernel", to its layer's."""
    return weight.partition("/")[0]


def stem_places(graph: Graph) -> list[int]:
    """The indices of the *stem*: the leading convolutions and pools that agent/kernels can run."""
    places: dict[int, None] = {}
    for place, node in enumerate(graph.nodes):
        known = [each in places or (each == 0 and node.op == "conv") for each in node.inputs]
        if node.op in ("conv", "pool", "relu", "add", "coordinates") and all(known):
            places[place] = None
    return list(places)


def layer_specs(name: str, kernel: Shape, gain: float) -> dict[str, WeightSpec]:
    return {
        f"{name}/kernel": WeightSpec(kernel, True, gain),
        f"{name}/bias": WeightSpec(kernel[-1:], False, 0.0),
    }


def noisy_specs(name: str, inputs: int, units: int, sigma: float) -> dict[str, WeightSpec]:
    """A noisy layer's means and deviations start as in Fortunato et al. 2018, section 3.2."""
    specs = {}
    for part, shape in (("kernel", (inputs, units)), ("bias", (units,))):
        specs[f"{name}/{part}"] = WeightSpec(shape, False, inputs**-0.5, uniform=True)
        specs[f"{name}/{part}_sigma"] = WeightSpec(shape, False, sigma * inputs**-0.5)
    return specs


def norm_specs(prefix: str, width: int) -> dict[str, WeightSpec]:
    return {
        f"{prefix}gain": WeightSpec((width,), False, 1.0),
        f"{prefix}shift": WeightSpec((width,), False, 0.0),
    }


def lstm_specs(name: str, inputs: int, units: int, norm: bool = False) -> dict[str, WeightSpec]:
    specs = {
        f"{name}/input_kernel": WeightSpec((inputs, 4 * units), True, 1.0),
        f"{name}/hidden_kernel": WeightSpec((units, 4 * units), True, 1.0),
        f"{name}/bias": WeightSpec((4 * units,), False, 0.0),
    }
    if norm:
        for part, width in (("input", 4 * units), ("hidden", 4 * units), ("cell", units)):
            specs |= norm_specs(f"{name}/{part}_", width)
    return specs


def same_padding(side: int, size: int, stride: int) -> tuple[int, int]:
    """The padding before and after an axis of length `side`, for ceil(side / stride) outputs."""
    total = max((math.ceil(side / stride) - 1) * stride + size - side, 0)
    return total // 2, total - total // 2


def coordinate_grid(rows: int, columns: int) -> np.ndarray:
    """Each position's row and column, scaled to run from -1 to 1: [rows, columns, 2]."""
    axes = np.meshgrid(np.linspace(-1, 1, rows), np.linspace(-1, 1, columns), indexing="ij")
    return np.stack(axes, axis=-1).astype(np.float32)
