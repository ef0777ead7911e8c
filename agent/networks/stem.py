"""Running a network's first convolutions and pools, its *stem*, in agent/kernels (Numba)."""

import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from agent.backend.lazy import tf
from agent.interfaces import Tensor, Weights
from agent.kernels.layout import Kind, Layer, Layout
from agent.kernels.stem import Parameters, Stem, Tape
from agent.networks.forward import forward
from agent.networks.graph import Graph, Node, same_padding, stem_places


def stem_layers(graph: Graph) -> tuple[list[Layer], dict[int, int]]:
    """Translate the graph's first convolutions and pools into the `Layer`s of agent/kernels.

    Also returns, for each node that the rest of the graph reads, the number of its layer.
    """
    places = stem_places(graph)
    readers = Counter(place for node in graph.nodes for place in node.inputs)
    readers.update(graph.outputs.values())
    inside = Counter(source for place in places for source in graph.nodes[place].inputs)
    rows, columns, channels = graph.nodes[0].shape
    layers, numbers = [Layer(Kind.FRAME, rows, columns, channels)], {0: 0}
    for place in places:
        node = graph.nodes[place]
        source = numbers[node.inputs[0]]
        fusable = readers[node.inputs[0]] == 1 and layers[source].kind is not Kind.COORDINATES
        if node.op == "relu" and fusable:
            layers[source], numbers[place] = layers[source]._replace(relu=True), source
        else:
            numbers[place] = len(layers)
            layers.append(_layer(node, layers[source], source, numbers[node.inputs[-1]]))
    outputs = {place: numbers[place] for place in places if readers[place] > inside[place]}
    for number in outputs.values():
        layers[number] = layers[number]._replace(output=True)
    return layers, dict(sorted(outputs.items(), key=lambda each: each[1]))


def _layer(node: Node, before: Layer, source: int, other: int) -> Layer:
    kind = {
        "conv": Kind.CONVOLUTION,
        "pool": Kind.MEAN_POOL if node.options.get("kind") == "mean" else Kind.MAX_POOL,
        "relu": Kind.MAX_POOL,
        "add": Kind.SUM,
        "coordinates": Kind.COORDINATES,
    }[node.op]
    size, stride, top, left = node.options.get("size", 1), node.options.get("stride", 1), 0, 0
    if node.options.get("padding") == "same":
        top, left = (same_padding(side, size, stride)[0] for side in (before.rows, before.columns))
    (rows, columns, channels), relu = node.shape, node.op == "relu"
    return Layer(kind, rows, columns, channels, source, other, size, stride, top, left, relu)


class KernelStem:
    """Runs a graph's first layers in Numba, and joins their outputs in one flat tensor."""

    def __init__(self, graph: Graph) -> None:
        layers, outputs = stem_layers(graph)
        self._layout, self._places = Layout(layers), stem_places(graph)
        self.width = int(self._layout.output_count)
        self._graph = graph._replace(outputs={str(place): place for place in outputs})
        layer_names = [graph.nodes[e].name for e in self._places if graph.nodes[e].op == "conv"]
        self._names = [f"{name}/{part}" for name in layer_names for part in ("kernel", "bias")]

    def by_node(self, outputs: Tensor) -> dict[int, Tensor]:
        """Split the flat output into tensors by node index. Nodes that are not output get None."""
        shapes = {place: self._graph.nodes[place].shape for place in self._graph.outputs.values()}
        sizes = [math.prod(shape) for shape in shapes.values()]
        parts = tf.split(tf.reshape(outputs, [-1, self.width]), sizes, axis=1)
        return dict.fromkeys(self._places) | {
            place: tf.reshape(part, [-1, *shape])
            for (place, shape), part in zip(shapes.items(), parts, strict=True)
        }

    def snapshot(self, scaling: Sequence[Tensor], weights: Weights) -> Stem:
        """A copy of these layers, with the given weights, that runs without TensorFlow."""
        return self._stem([e.numpy() for e in (*scaling, *(weights[n] for n in self._names))])

    def _stem(self, arrays: Sequence[np.ndarray]) -> Stem:
        means, scales = (each.reshape(-1, *self._layout.frame_shape) for each in arrays[:2])
        return Stem(self._layout, Parameters(means, scales, arrays[2:]))

    def __call__(
        self,
        frames: Tensor,
        games: Tensor,
        scaling: Sequence[Tensor],
        scaled: Tensor,
        weights: Weights,
    ) -> Tensor:
        """Run the kernels as one TensorFlow operation, with a gradient for the weights.

        `scaling` is the mean and the scale. `scaled` are the frames as TensorFlow standardises
        them, which only a second derivative needs.
        """
        inputs = [frames, games, *map(tf.convert_to_tensor, scaling)]
        # Whether the forward pass must record what the backward pass needs. `backward_pass` sets it
        # while TensorFlow traces the graph, which is before any forward pass runs.
        differentiated = tf.executing_eagerly()

        def run_forward(
            frames: np.ndarray, games: np.ndarray, *arrays: np.ndarray
        ) -> list[np.ndarray]:
            outputs, tape = self._stem(arrays).forward(frames, games, keep=differentiated)
            return [outputs, *tape]

        def run_backward(
            frames: np.ndarray, games: np.ndarray, *arrays: np.ndarray
        ) -> list[np.ndarray]:
            *parameters, changes, values, log, upstream = arrays
            return self._stem(parameters).backward(
                frames, games, Tape(changes, values, log), upstream
            )

        @tf.custom_gradient
        def forward_pass(*weights: Tensor) -> tuple[Tensor, Callable[..., Tensor]]:
            kinds = [tf.float32, tf.uint8, tf.float32, tf.float32]
            outputs, *tape = _call(run_forward, [*inputs, *weights], kinds)

            @tf.custom_gradient
            def backward_pass(
                upstream: Tensor, *weights: Tensor
            ) -> tuple[Tensor, Callable[..., Tensor]]:
                nonlocal differentiated
                differentiated = True
                arrays = [*inputs, *weights, *tape, upstream]
                results = _call(run_backward, arrays, [tf.float32] * len(weights))
                gradients = [tf.reshape(e, w.shape) for e, w in zip(results, weights, strict=True)]
                return gradients, functools.partial(
                    self._second_derivative, scaled, upstream, weights
                )

            return outputs, lambda upstream: backward_pass(upstream, *weights)

        return forward_pass(*(tf.convert_to_tensor(weights[name]) for name in self._names))

    def _second_derivative(
        self, scaled: Tensor, upstream: Tensor, weights: Sequence[Tensor], *by_gradient: Tensor
    ) -> list[Tensor]:
        """Compute second derivatives by rerunning the layers in TensorFlow: our kernels cannot."""
        others = dict.fromkeys(set(range(len(self._graph.nodes))) - set(self._places))
        with tf.GradientTape() as outer:
            outer.watch([upstream, *weights])
            with tf.GradientTape() as inner:
                inner.watch(weights)
                named = dict(zip(self._names, weights, strict=True))
                parts = forward(self._graph, scaled, named, known=others).outputs.values()
                outputs = tf.concat(
                    [tf.reshape(e, [-1, e.shape[1:].num_elements()]) for e in parts], 1
                )
            gradients = inner.gradient(outputs, list(weights), upstream)
        results: list[Tensor] = outer.gradient(
            gradients, [upstream, *weights], list(by_gradient), unconnected_gradients="zero"
        )
        return results


def _call(function: Callable[..., object], arrays: list[Tensor], kinds: list[Tensor]) -> Tensor:
    return tf.numpy_function(function, arrays, kinds, stateful=False)
