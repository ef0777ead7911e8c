"""A policy as an ONNX graph, built from its weights without TensorFlow."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from agent.config.architectures import VALUE_TOWER
from agent.export.metadata import describe_policy
from agent.ops.statistics import STANDARD_CLIP, Moments, standard_scale
from agent.runs.checkpoint import Checkpoint

_OPSET, _IR_VERSION = 17, 8


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add(self, operator: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        """Inputs are the names of earlier results, or constants. Returns the result's name."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        name = name or f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def columns(self, matrix: str, parts: int, width: int) -> list[str]:
        return [
            self.add("Slice", matrix, [n * width], [(n + 1) * width], [1]) for n in range(parts)
        ]


def write_onnx(checkpoint: Checkpoint, path: Path) -> None:
    graph, weights = _Graph(), checkpoint.policy["weights"]
    architecture, spaces = checkpoint.config.architecture, checkpoint.spaces
    kind = TensorProto.UINT8 if spaces.pixels else TensorProto.FLOAT
    inputs = [helper.make_tensor_value_info("observations", kind, ["N", *spaces.observation_shape])]
    outputs = [_floats("probabilities", spaces.num_actions), _floats("value")]

    scaled = _scale(graph, checkpoint)
    for_policy = for_value = _torso(graph, checkpoint, scaled, "")
    if architecture.towers == 2:
        for_value = _torso(graph, checkpoint, scaled, VALUE_TOWER)
    if units := architecture.lstm_units:
        for_policy = for_value = _lstm_step(graph, weights, for_policy, units)
        inputs.append(_floats("memory", 2 * units))
        outputs.append(_floats("next_memory", 2 * units))
    graph.add("Softmax", _dense(graph, weights, "policy", for_policy), name="probabilities")
    graph.add("Reshape", _dense(graph, weights, "value", for_value), [-1], name="value")

    model = helper.make_model(
        helper.make_graph(graph.nodes, "policy", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="atari-agent",
    )
    helper.set_model_props(model, describe_policy(checkpoint))
    onnx.checker.check_model(model, full_check=True)
    path.write_bytes(model.SerializeToString())


def _floats(name: str, *shape: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", *shape])


def _scale(graph: _Graph, checkpoint: Checkpoint) -> str:
    values, pixels = (
        graph.add("Cast", "observations", to=TensorProto.FLOAT),
        checkpoint.spaces.pixels,
    )
    if not checkpoint.config.standardize_observations:
        return graph.add("Mul", values, 1 / 255) if pixels else values
    moments = Moments(**checkpoint.policy["statistics"])
    values = graph.add(
        "Mul", graph.add("Sub", values, moments.mean), standard_scale(moments, pixels)
    )
    return graph.add("Clip", values, -STANDARD_CLIP, STANDARD_CLIP)


def _torso(graph: _Graph, checkpoint: Checkpoint, hidden: str, prefix: str) -> str:
    architecture, weights = checkpoint.config.architecture, checkpoint.policy["weights"]
    activation = architecture.activation.title()
    if architecture.convolutions:  # ONNX convolves with the channels first
        hidden = graph.add("Transpose", hidden, perm=[0, 3, 1, 2])
        for number, convolution in enumerate(architecture.convolutions, start=1):
            kernel, bias = (weights[f"{prefix}conv{number}/{part}"] for part in ("kernel", "bias"))
            strides = [convolution.stride] * 2
            hidden = graph.add("Conv", hidden, kernel.transpose(3, 2, 0, 1), bias, strides=strides)
            hidden = graph.add(activation, hidden)
        hidden = graph.add("Transpose", hidden, perm=[0, 2, 3, 1])
    hidden = graph.add("Flatten", hidden)
    for number in range(1, len(architecture.dense) + 1):
        hidden = graph.add(activation, _dense(graph, weights, f"{prefix}fc{number}", hidden))
    return hidden


def _dense(graph: _Graph, weights: dict[str, np.ndarray], layer: str, inputs: str) -> str:
    return graph.add("Gemm", inputs, weights[f"{layer}/kernel"], weights[f"{layer}/bias"])


def _lstm_step(graph: _Graph, weights: dict[str, np.ndarray], inputs: str, units: int) -> str:
    def normalize(values: str, part: str) -> str:
        if f"lstm/{part}_gain" not in weights:
            return values
        gain, shift = weights[f"lstm/{part}_gain"], weights[f"lstm/{part}_shift"]
        return graph.add("LayerNormalization", values, gain, shift, epsilon=1e-5)

    cell, hidden = graph.columns("memory", 2, units)
    drives = (
        normalize(graph.add("MatMul", source, weights[f"lstm/{part}_kernel"]), part)
        for source, part in ((inputs, "input"), (hidden, "hidden"))
    )
    *gates, candidate = graph.columns(graph.add("Sum", *drives, weights["lstm/bias"]), 4, units)
    write, retain, read = (graph.add("Sigmoid", gate) for gate in gates)
    written = graph.add("Mul", write, graph.add("Tanh", candidate))
    cell = graph.add("Add", graph.add("Mul", retain, cell), written)
    hidden = graph.add("Mul", read, graph.add("Tanh", normalize(cell, "cell")))
    graph.add("Concat", cell, hidden, axis=1, name="next_memory")
    return hidden
