"""One pass through a `Graph` in TensorFlow."""

import itertools
from collections.abc import Mapping
from typing import NamedTuple

from agent.backend.lazy import tf
from agent.interfaces import LayerTrace, Tensor, Weights
from agent.networks.graph import Graph, Node, coordinate_grid
from agent.networks.layers import conv, fc, layer_norm, noisy_fc
from agent.networks.recurrent import lstm
from agent.networks.tilted_head import best_action_logits
from agent.ops.critics import expected_value


class Pass(NamedTuple):
    outputs: dict[str, Tensor]  # each is [steps x sequences, ...]
    memory: Tensor  # [sequences, memory size]: the LSTMs' state after the last step
    traces: dict[str, LayerTrace]  # by layer, for K-FAC


def forward(
    graph: Graph,
    inputs: Tensor,
    weights: Weights,
    memory: Tensor = None,
    first: Tensor = None,
    known: Mapping[int, Tensor] | None = None,
    noise: Tensor = None,
) -> Pass:
    """Run the graph on `inputs` [T x B, ...]. Only LSTMs read `memory` [B, M] and `first` [T, B].

    `known` maps node indices to values already computed by agent/kernels. Those nodes are skipped.
    `noise` [T x B, sum of `graph.noise_sizes`] perturbs the weights of noisy layers.
    """
    values, traces = [inputs], {}
    memories: list[Tensor] = []
    factors = iter(() if noise is None else tf.split(noise, graph.noise_sizes, axis=1))
    for own_place, node in enumerate(graph.nodes[1:], start=1):
        if known and own_place in known:
            values.append(known[own_place])
            continue
        parts, name = [values[place] for place in node.inputs], node.name
        match node.op:
            case "conv":
                kernel, bias = weights[f"{name}/kernel"], weights[f"{name}/bias"]
                stride, padding = node.options["stride"], node.options["padding"]
                x, traces[name] = conv(parts[0], kernel, bias, stride, padding)
            case "dense":
                x, traces[name] = fc(parts[0], weights[f"{name}/kernel"], weights[f"{name}/bias"])
            case "noisy":
                x = noisy_fc(parts[0], weights, name, list(itertools.islice(factors, 2)))
            case "norm" if name:
                normal = layer_norm(parts[0])
                x = normal * weights[f"{name}/gain"] + weights[f"{name}/shift"]
                traces[name] = LayerTrace(normal, x, (1, 1))
            case "lstm":
                steps, batch = tf.shape(first)[0], tf.shape(first)[1]
                own = tf.split(memory, graph.memory_sizes, axis=1)[len(memories)]
                sequences = tf.reshape(parts[0], [steps, batch, parts[0].shape[-1]])
                sequences, own = lstm(sequences, own, first, weights, name)
                x = tf.reshape(sequences, [-1, *node.shape])
                memories.append(own)
            case "weight":
                x = weights[name]
            case _:
                x = _without_weights(node, *parts)
        values.append(x)
    outputs = {name: values[place] for name, place in graph.outputs.items()}
    return Pass(outputs, tf.concat(memories, axis=1) if memories else memory, traces)


def _without_weights(node: Node, x: Tensor, *others: Tensor) -> Tensor:
    options = node.options
    match node.op:
        case "tanh" | "sigmoid" | "add" | "multiply":
            return getattr(tf.math, node.op)(x, *others)
        case "relu":
            return tf.nn.relu(x)
        case "scale":
            return options["factor"] * x
        case "norm":
            return layer_norm(x)
        case "pool":
            pool = tf.nn.max_pool2d if options["kind"] == "max" else tf.nn.avg_pool2d
            return pool(x, options["size"], options["stride"], options["padding"].upper())
        case "concat":
            return tf.concat([x, *others], axis=-1)
        case "flatten" | "reshape":
            return tf.reshape(x, [-1, *node.shape])
        case "coordinates":
            grid = tf.tile(coordinate_grid(*node.shape[:2])[None], [tf.shape(x)[0], 1, 1, 1])
            return tf.concat([x, tf.cast(grid, x.dtype)], axis=-1)
        case "expectation":
            return expected_value(x, options["bins"])[:, None]
        case "action_means":
            return expected_value(x, options["atoms"])
        case "dueling":
            return x + others[0] - tf.reduce_mean(others[0], axis=1, keepdims=True)
        case "tilt":
            return best_action_logits(x, *others)
        case "max":
            return tf.reduce_max(x, axis=-1, keepdims=True)
    result = options["function"](x, *others)
    if not result.shape[1:].is_compatible_with(node.shape):
        raise ValueError(
            f"nn.tensorflow was to give the shape {node.shape} for each observation, and gave "
            f"{tuple(result.shape[1:])}: pass the right one as shape="
        )
    return tf.ensure_shape(result, [None, *node.shape])
