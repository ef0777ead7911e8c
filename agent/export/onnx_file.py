"""A policy as an ONNX file, built from its `Graph` and its weights without TensorFlow."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from agent.algorithms.feudal_network import FeudalNetworkSettings
from agent.config.learners import learner_of
from agent.errors import BadInput
from agent.export.preprocessing import Normalizer, model_metadata
from agent.networks.graph import (
    NORM_EPSILON,
    Node,
    coordinate_grid,
    same_padding,
)
from agent.networks.tilted_head import bin_offsets
from agent.ops.statistics import STANDARD_CLIP, Moments, standardization
from agent.storage.checkpoint import Checkpoint

_OPSET, _IR_VERSION = 17, 8
_SAME_IN_ONNX = {"relu": "Relu", "tanh": "Tanh", "sigmoid": "Sigmoid", "flatten": "Flatten"}
_SAME_IN_ONNX |= {"add": "Add", "multiply": "Mul"}


class OnnxGraph:
    """An ONNX graph being built. Tensors are passed by name, and are shaped as in TensorFlow."""

    def __init__(self, checkpoint: Checkpoint, normalizer: Normalizer | None) -> None:
        self.config, self.spaces = checkpoint.config, checkpoint.spaces
        self._state, self._normalizer = checkpoint.policy, normalizer
        self.graph = learner_of(self.config).build_graph(self.config, self.spaces)
        self.weights: dict[str, np.ndarray] = self._state["weights"]
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add(self, operator: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        """Add an operator, and return its output's name. An input is a tensor's name or a value."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        name = name or f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def columns(self, matrix: str, *widths: int) -> list[str]:
        ends = np.cumsum(widths)
        pairs = zip(ends, widths, strict=True)
        return [self.add("Slice", matrix, [end - width], [end], [1]) for end, width in pairs]

    def join(self, *matrices: str) -> str:
        return self.add("Concat", *matrices, axis=1)

    def forward(self) -> tuple[dict[str, str], str]:
        """Add the network's forward pass. Returns its outputs and its next LSTM state, if any."""
        values, memories = [self._scaled_observations()], []
        before = self.columns("memory", *self.graph.memory_sizes)
        for node in self.graph.nodes[1:]:
            inputs = [values[place] for place in node.inputs]
            if node.op == "lstm":
                x, memory = self.lstm_step(inputs[0], before.pop(0), node.name)
                memories.append(memory)
            else:
                x = self._layer(node, inputs)
            values.append(x)
        outputs = {name: values[place] for name, place in self.graph.outputs.items()}
        return outputs, self.join(*memories) if memories else ""

    def _scaled_observations(self) -> str:
        values, pixels = self.add("Cast", "observations", to=TensorProto.FLOAT), self.spaces.pixels
        if normalizer := self._normalizer:
            values = self.add("Div", self.add("Sub", values, normalizer.mean), normalizer.deviation)
        if not self.config.standardize_observations:
            return self.add("Mul", values, 1 / 255) if pixels else values
        moments = Moments(**self._state["statistics"])
        mean, scale = standardization(moments, self.spaces, self.config.keep_background)
        values = self.add("Mul", self.add("Sub", values, mean), scale)
        return self.add("Clip", values, -STANDARD_CLIP, STANDARD_CLIP)

    def _layer(self, node: Node, inputs: list[str]) -> str:
        add, options = self.add, node.options
        match node.op, *inputs:
            case op, *_ if op in _SAME_IN_ONNX:
                return add(_SAME_IN_ONNX[op], *inputs)
            case "dense" | "noisy", x:  # an exported agent plays without noise
                return self.dense(add("Flatten", x), node.name)
            case "conv" | "pool", x:
                return self._sliding(node, x)
            case "norm", x:
                gain = self.weights.get(f"{node.name}/gain", np.ones(node.shape[-1]))
                shift = self.weights.get(f"{node.name}/shift", np.zeros(node.shape[-1]))
                return add("LayerNormalization", x, gain, shift, epsilon=NORM_EPSILON)
            case "scale", x:
                return add("Mul", x, options["factor"])
            case "concat", *_:
                return add("Concat", *inputs, axis=-1)
            case "coordinates", x:
                each = add("Concat", add("Shape", x, end=1), [1, 1, 1], axis=0)
                return add(
                    "Concat", x, add("Tile", coordinate_grid(*node.shape[:2])[None], each), axis=-1
                )
            case "expectation", x:
                return add("MatMul", add("Softmax", x), np.array(options["bins"])[:, None])
            case "reshape", x:
                return add("Reshape", x, [-1, *node.shape])
            case "action_means", x:
                return add("MatMul", add("Softmax", x), options["atoms"])
            case "dueling", value, q:
                return add("Sub", add("Add", value, q), add("ReduceMean", q, axes=[1]))
            case "tilt", x, slopes:
                ends = (add(f"Reduce{kind}", slopes, axes=[1]) for kind in ("Max", "Mean"))
                return add("Add", x, add("Mul", add("Sub", *ends), bin_offsets(*node.shape)))
            case "max", x:
                return add("ReduceMax", x, axes=[1])
        raise BadInput(
            f"{self.config.network} uses nn.{node.op}, which has no form in ONNX. "
            "Export it as a SavedModel instead, with --out DIRECTORY."
        )

    def _sliding(self, node: Node, x: str) -> str:
        """Add a convolution or pooling node. ONNX's are channels-first, hence the transposes.

        Runtimes remove the opposite transposes between consecutive layers, so those cost nothing.
        """
        options, sides = node.options, self.graph.nodes[node.inputs[0]].shape[:2]
        if node.op == "conv":
            kernel = self.weights[f"{node.name}/kernel"].transpose(3, 2, 0, 1)
            operator, weights = "Conv", [kernel, self.weights[f"{node.name}/bias"]]
        else:
            operator = "MaxPool" if options["kind"] == "max" else "AveragePool"
            weights = []
        size = options["size"]
        margins = np.array([same_padding(side, size, options["stride"]) for side in sides])
        x = self.add(
            operator,
            self.add("Transpose", x, perm=[0, 3, 1, 2]),
            *weights,
            kernel_shape=[size] * 2,
            strides=[options["stride"]] * 2,
            pads=(margins.T.ravel() * (options["padding"] == "same")).tolist(),
        )
        return self.add("Transpose", x, perm=[0, 2, 3, 1])

    def dense(self, inputs: str, layer: str) -> str:
        return self.add("Gemm", inputs, *(self.weights[f"{layer}/{p}"] for p in ("kernel", "bias")))

    def lstm_step(self, inputs: str, memory: str, name: str) -> tuple[str, str]:
        """Add one LSTM step. Returns (output, the next cell and hidden states concatenated)."""
        weights, units = self.weights, len(self.weights[f"{name}/hidden_kernel"])

        def normalize(values: str, part: str) -> str:
            if f"{name}/{part}_gain" not in weights:
                return values
            gain, shift = weights[f"{name}/{part}_gain"], weights[f"{name}/{part}_shift"]
            return self.add("LayerNormalization", values, gain, shift, epsilon=NORM_EPSILON)

        cell, hidden = self.columns(memory, units, units)
        drives = (
            normalize(self.add("MatMul", source, weights[f"{name}/{part}_kernel"]), part)
            for source, part in ((inputs, "input"), (hidden, "hidden"))
        )
        total = self.add("Sum", *drives, weights[f"{name}/bias"])
        *gates, candidate = self.columns(total, *[units] * 4)
        write, retain, read = (self.add("Sigmoid", gate) for gate in gates)
        written = self.add("Mul", write, self.add("Tanh", candidate))
        cell = self.add("Add", self.add("Mul", retain, cell), written)
        hidden = self.add("Mul", read, self.add("Tanh", normalize(cell, "cell")))
        return hidden, self.join(cell, hidden)


def write_onnx(checkpoint: Checkpoint, path: Path, normalizer: Normalizer | None) -> None:
    graph, spaces, config = OnnxGraph(checkpoint, normalizer), checkpoint.spaces, checkpoint.config
    if isinstance(config, FeudalNetworkSettings):
        heads, memory, memory_size = _feudal_step(graph, config)
    else:
        (heads, memory), memory_size = graph.forward(), sum(graph.graph.memory_sizes)
    logits = heads["logits"]
    if (epsilon := config.greedy_epsilon) is None:
        graph.add("Softmax", logits, name="probabilities")
    else:
        best = graph.add("Mul", graph.add("Hardmax", logits), 1.0 - epsilon)
        graph.add("Add", best, epsilon / spaces.num_actions, name="probabilities")
    # A network without a critic gives the value 0.
    value = heads.get("value") or graph.add("Mul", graph.columns(logits, 1)[0], 0.0)
    graph.add("Reshape", value, [-1], name="value")

    kind = TensorProto.UINT8 if spaces.pixels else TensorProto.FLOAT
    inputs = [helper.make_tensor_value_info("observations", kind, ["N", *spaces.observation_shape])]
    outputs = [_floats("probabilities", spaces.num_actions), _floats("value")]
    for name in graph.graph.further_heads:
        graph.add("Identity", heads[name], name=name)
        outputs.append(_floats(name, *graph.graph.nodes[graph.graph.outputs[name]].shape))
    if memory:
        graph.add("Identity", memory, name="next_memory")
        inputs.append(_floats("memory", memory_size))
        outputs.append(_floats("next_memory", memory_size))
    model = helper.make_model(
        helper.make_graph(graph.nodes, "policy", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="atari-agent",
    )
    metadata = model_metadata(checkpoint, normalizer)
    helper.set_model_props(model, {name: json.dumps(value) for name, value in metadata.items()})
    onnx.checker.check_model(model, full_check=True)
    path.write_bytes(model.SerializeToString())


def _feudal_step(
    graph: OnnxGraph, config: FeudalNetworkSettings
) -> tuple[dict[str, str], str, int]:
    """Add one step of `FeudalNetwork`. Returns its outputs, its next state and the state's size."""
    add, actions = graph.add, graph.spaces.num_actions
    horizon, latent, parts = config.horizon, config.latent_size, config.memory_parts(actions)
    manager, goals, age, worker = graph.columns("memory", *parts)

    def unit(vectors: str) -> str:
        return add("Div", vectors, add("Max", add("ReduceL2", vectors, axes=[1]), 1e-6))

    heads, _ = graph.forward()
    features = heads["features"]
    state = add("Identity" if config.decoder else "Relu", graph.dense(features, "manager/state"))
    oldest, others = graph.columns(manager, 2 * latent, parts.manager - 2 * latent)
    manager = graph.join(others, graph.lstm_step(state, oldest, "manager/lstm")[1])
    plan = add("Mean", *graph.columns(manager, *[latent] * (2 * horizon))[1::2])
    offered = graph.dense(plan, "manager/goal")
    offered = offered if config.absolute_goals else unit(offered)

    queue = graph.columns(goals, *[latent] * horizon)
    age = add("Mod", age, float(config.goal_lifetime), fmod=1)
    queue = [*queue[1:], add("Where", add("Equal", age, 0.0), offered, queue[-1])]
    if config.absolute_goals:
        heading = add("Mul", unit(add("Sub", queue[-1], state)), float(horizon))
    else:
        heading = add("Sum", *queue)
    embedded = add("Unsqueeze", add("MatMul", heading, graph.weights["worker/embedding"]), [2])

    outputs, worker = graph.lstm_step(features, worker, "worker/lstm")
    by_action = add("Reshape", outputs, [-1, actions, config.goal_embedding])
    heads["logits"] = add("Flatten", add("MatMul", by_action, embedded))
    heads["value"] = graph.dense(plan, "manager/value")
    return heads, graph.join(manager, *queue, add("Add", age, 1.0), worker), sum(parts)


def _floats(name: str, *shape: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", *shape])
