"""`Builder`, the `nn` in a network function such as `cnn(nn, x)`. It records the layers."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NoReturn

from agent.interfaces import Tensor
from agent.networks.graph import (
    Graph,
    Node,
    Shape,
    WeightSpec,
    layer_specs,
    lstm_specs,
    noisy_specs,
    norm_specs,
    same_padding,
)

RELU_GAIN = math.sqrt(2)
MAX_NODES = 10_000
# Exported models use these names for their own inputs and outputs, so no head may have them.
_RESERVED = ("features", "observations", "probabilities", "memory", "next_memory")


class NeedsFrames(ValueError):
    """A convolution or a pool was given a vector."""


class FramesTooSmall(ValueError):
    """A convolution's or a pool's window is larger than its input."""


@dataclass(frozen=True)
class Features:
    """Stands for a layer's output. `shape` is (rows, columns, channels) or (n,), with no batch."""

    builder: "Builder" = field(repr=False)
    place: int = field(repr=False)
    shape: Shape

    def __add__(self, other: "Features") -> "Features":
        return self.builder.add(self, other) if isinstance(other, Features) else self._refuse()

    def __sub__(self, other: "Features") -> "Features":
        return self + -1 * other

    def __mul__(self, other: "Features | float") -> "Features":
        if isinstance(other, Features):
            return self.builder.multiply(self, other)
        return self.builder.node("scale", [self], self.shape, factor=float(other))

    __rmul__ = __mul__

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("x describes a layer and holds no numbers: use nn.tensorflow(function, x)")

    __array__ = __getitem__ = __pow__ = __radd__ = __rsub__ = __truediv__ = _refuse


class Builder:
    def __init__(self, observation_shape: Shape, num_actions: int) -> None:
        self.nodes = [Node("observation", (), observation_shape, "", {})]
        self.observation = Features(self, 0, observation_shape)
        self.num_actions = num_actions
        self.heads: dict[str, int] = {}  # each named output's index in `nodes`
        self.value_gain, self.separate_value = 1.0, False
        self._weights: dict[str, WeightSpec] = {}
        self._recurrent_weights: dict[str, WeightSpec] = {}
        self._counts: Counter[str] = Counter()

    def conv(
        self,
        x: Features,
        filters: int,
        size: int,
        stride: int = 1,
        padding: str = "valid",
        gain: float = RELU_GAIN,
    ) -> Features:
        """A convolution, with no activation. `padding` is "valid" or "same"."""
        sides, name = _slide(x, size, stride, padding), self._name("conv")
        self._weights |= layer_specs(name, (size, size, x.shape[2], _count(filters)), gain)
        shape = (*sides, filters)
        return self.node("conv", [x], shape, name, size=size, stride=stride, padding=padding)

    def dense(self, x: Features, units: int, gain: float = RELU_GAIN, name: str = "") -> Features:
        """A fully connected layer on all of `x`, with no activation."""
        name = name or self._name("fc")
        if f"{name}/kernel" in self._weights or not name.isidentifier():
            raise ValueError(f"a layer needs a name of one word that is not taken, not {name!r}")
        self._weights |= layer_specs(name, (math.prod(x.shape), _count(units)), gain)
        return self.node("dense", [x], (units,), name)

    def noisy(self, x: Features, units: int, sigma: float, name: str) -> Features:
        """Rainbow's dense layer with noisy weights. `sigma` sets the noise's initial size."""
        self._weights |= noisy_specs(name, math.prod(x.shape), _count(units), sigma)
        return self.node("noisy", [x], (units,), name)

    def pool(
        self,
        x: Features,
        size: int,
        stride: int | None = None,
        padding: str = "valid",
        kind: str = "max",
    ) -> Features:
        """The "max" or the "mean" of each window. Without a `stride`, windows do not overlap."""
        if kind not in ("max", "mean"):
            raise ValueError(f'a pool\'s kind is "max" or "mean", not {kind!r}')
        stride = size if stride is None else stride
        shape = (*_slide(x, size, stride, padding), x.shape[2])
        return self.node("pool", [x], shape, size=size, stride=stride, padding=padding, kind=kind)

    def norm(self, x: Features, learned: bool = True) -> Features:
        """Layer normalisation over the last axis, then, if `learned`, a gain and a shift."""
        name = self._name("norm") if learned else ""
        self._weights |= norm_specs(f"{name}/", x.shape[-1]) if learned else {}
        return self.node("norm", [x], x.shape, name)

    def relu(self, x: Features) -> Features:
        return self.node("relu", [x], x.shape)

    def tanh(self, x: Features) -> Features:
        return self.node("tanh", [x], x.shape)

    def sigmoid(self, x: Features) -> Features:
        return self.node("sigmoid", [x], x.shape)

    def add(self, x: Features, y: Features) -> Features:
        return self.node("add", [x, y], _common([x.shape, y.shape], "add"))

    def multiply(self, x: Features, y: Features) -> Features:
        return self.node("multiply", [x, y], _common([x.shape, y.shape], "multiply"))

    def concat(self, *parts: Features) -> Features:
        """Concatenate `parts` along the last axis."""
        leading = _common([part.shape[:-1] for part in parts], "join")
        return self.node("concat", parts, (*leading, sum(part.shape[-1] for part in parts)))

    def flatten(self, x: Features) -> Features:
        return x if len(x.shape) == 1 else self.node("flatten", [x], (math.prod(x.shape),))

    def coordinates(self, x: Features) -> Features:
        """`x` with two more channels: each position's row and column, from -1 to 1."""
        return self.node("coordinates", [x], (*_slide(x, 1, 1, "valid"), x.shape[2] + 2))

    def lstm(self, x: Features, units: int, layer_norm: bool = False) -> Features:
        """An LSTM, whose memory is carried between steps and cleared when an episode starts."""
        x, name = self.flatten(x), self._name("lstm").replace("lstm1", "lstm")
        self._recurrent_weights |= lstm_specs(name, x.shape[0], _count(units), layer_norm)
        return self.node("lstm", [x], (units,), name)

    def weight(self, shape: Sequence[int], value: float = 0.0) -> Features:
        """A learned input for `nn.tensorflow`. It starts at `value`, and has no batch axis."""
        name, shape = self._name("weight"), tuple(map(_count, shape))
        self._weights[name] = WeightSpec(shape, False, value)
        return self.node("weight", [], shape, name)

    def add_weights(self, specs: dict[str, WeightSpec]) -> None:
        """Add trainable weights that belong to no layer, for a subclass of `Network` to use."""
        self._weights |= specs

    def tensorflow(
        self, function: Callable[..., Tensor], *inputs: Features, shape: Sequence[int] = ()
    ) -> Features:
        """Apply `function` to tensors [batch, ...].

        Give the result's `shape` if it differs from the shape of the first input.
        """
        return self.node("tensorflow", inputs, tuple(shape) or inputs[0].shape, function=function)

    def head(self, name: str, x: Features) -> None:
        """Make `x` an output of the network, as `output.heads[name]`."""
        if name in (*self.heads, *_RESERVED) or not name.isidentifier():
            raise ValueError(f"a head's name must be a word that is not taken, not {name!r}")
        if not isinstance(x, Features) or self.nodes[x.place].op == "weight":
            raise TypeError(f"a head must be a layer's result, not {x!r}")
        self.heads[name] = x.place

    def start_at(self, weight: str, values: Iterable[float]) -> None:
        """Set the initial values of a weight, such as a bias, that is not drawn at random."""
        self._weights[weight] = self._weights[weight]._replace(scale=tuple(values))

    def value_head(self, gain: float = 1.0, separate: bool = False) -> None:
        """Set the value head's initial gain, and whether it gets its own copy of the torso."""
        self.value_gain, self.separate_value = gain, separate

    def node(
        self, op: str, inputs: Sequence[Features], shape: Shape, name: str = "", **options: object
    ) -> Features:
        if len(self.nodes) >= MAX_NODES:
            raise ValueError(f"a network is limited to {MAX_NODES:,} operations")
        self.nodes.append(Node(op, [each.place for each in inputs], shape, name, options))
        return Features(self, len(self.nodes) - 1, shape)

    def copy(self, x: Features, prefix: str) -> Features:
        """Duplicate the layers that lead to `x`. The copies have weights of their own."""
        places, names = {0: 0}, set()
        for place in sorted(self._sources([x.place]) - {0}):
            node, places[place] = self.nodes[place], len(self.nodes)
            inputs = [places[each] for each in node.inputs]
            self.nodes.append(node._replace(inputs=inputs, name=node.name and prefix + node.name))
            names.add(node.name)
        for specs in (self._weights, self._recurrent_weights):
            specs |= {prefix + k: spec for k, spec in specs.items() if k.split("/")[0] in names}
        return Features(self, places[x.place], x.shape)

    def check_all_used(self, features: Features | None, start: int = 1) -> None:
        """Raise if a layer's result is never used, as after `nn.relu(x)` without `x =`."""
        used = self._sources([*self.heads.values(), features.place if features else 0])
        if unused := set(range(start, len(self.nodes))) - used:
            node = self.nodes[max(unused)]
            raise ValueError(
                f"the result of {node.name or node.op} is never used: "
                "return it, or make it an output with nn.head"
            )

    def graph(self, features: Features | None = None) -> Graph:
        outputs = self.heads | ({"features": self.flatten(features).place} if features else {})
        return Graph(self.nodes, self._weights | self._recurrent_weights, outputs)

    def _sources(self, places: Sequence[int]) -> set[int]:
        """The node indices `places`, plus those of all the nodes that they are computed from."""
        found = set(places)
        for place in range(max(found), 0, -1):
            found.update(self.nodes[place].inputs if place in found else ())
        return found

    def _name(self, kind: str) -> str:
        self._counts[kind] += 1
        return f"{kind}{self._counts[kind]}"


def _count(number: int) -> int:
    if operator.index(number) < 1:
        raise ValueError(f"a size must be at least 1, not {number}")
    return int(number)


def _common(shapes: Sequence[Shape], verb: str) -> Shape:
    if len(set(shapes)) != 1:
        raise ValueError(f"cannot {verb} shapes that differ: {' and '.join(map(str, shapes))}")
    return shapes[0]


def _slide(x: Features, size: int, stride: int, padding: str) -> list[int]:
    """The rows and columns of the output, when a window slides over `x`."""
    size, stride = _count(size), _count(stride)
    if padding not in ("valid", "same"):
        raise ValueError(f'padding is "valid" or "same", not {padding!r}')
    if len(x.shape) != 3:
        raise NeedsFrames(f"this layer needs rows, columns and channels, not the shape {x.shape}")
    sides = [n + sum(same_padding(n, size, stride)) * (padding == "same") for n in x.shape[:2]]
    if min(sides) < size:
        raise FramesTooSmall(f"a window of {size}x{size} does not fit in the shape {x.shape}")
    return [(side - size) // stride + 1 for side in sides]
