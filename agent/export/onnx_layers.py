"""An ONNX graph under construction, and the layers that the networks are made of."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from agent.export.metadata import exported_state
from agent.ops.statistics import STANDARD_CLIP, Moments, standard_scale
from agent.runs.checkpoint import Checkpoint


class Graph:
    """Tensors go by name, and are [N, F] but for frames."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.config, self.spaces = checkpoint.config, checkpoint.spaces
        self._state = exported_state(checkpoint)
        self.weights: dict[str, np.ndarray] = self._state["weights"]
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

    def columns(self, matrix: str, *widths: int) -> list[str]:
        ends = np.cumsum(widths)
        pairs = zip(ends, widths, strict=True)
        return [self.add("Slice", matrix, [end - width], [end], [1]) for end, width in pairs]

    def join(self, *matrices: str) -> str:
        return self.add("Concat", *matrices, axis=1)

    def scaled_observations(self) -> str:
        values, pixels = self.add("Cast", "observations", to=TensorProto.FLOAT), self.spaces.pixels
        if not self.config.standardize_observations:
            return self.add("Mul", values, 1 / 255) if pixels else values
        moments = Moments(**self._state["statistics"])
        values = self.add("Sub", values, moments.mean)
        values = self.add("Mul", values, standard_scale(moments, pixels))
        return self.add("Clip", values, -STANDARD_CLIP, STANDARD_CLIP)

    def torso(self, hidden: str, prefix: str = "") -> str:
        architecture = self.config.architecture
        activation = architecture.activation.title()
        if architecture.convolutions:  # ONNX convolves with the channels first
            hidden = self.add("Transpose", hidden, perm=[0, 3, 1, 2])
            for number, convolution in enumerate(architecture.convolutions, start=1):
                layer, strides = f"{prefix}conv{number}", [convolution.stride] * 2
                kernel = self.weights[f"{layer}/kernel"].transpose(3, 2, 0, 1)
                hidden = self.add(
                    "Conv", hidden, kernel, self.weights[f"{layer}/bias"], strides=strides
                )
                hidden = self.add(activation, hidden)
                if convolution.pool > 1:
                    window = [convolution.pool] * 2
                    hidden = self.add("MaxPool", hidden, kernel_shape=window, strides=window)
            hidden = self.add("Transpose", hidden, perm=[0, 2, 3, 1])
        hidden = self.add("Flatten", hidden)
        for number, units in enumerate(architecture.dense, start=1):
            hidden = self.dense(hidden, f"{prefix}fc{number}")
            if architecture.dense_norm:
                hidden = self.add("LayerNormalization", hidden, np.ones(units), epsilon=1e-5)
            hidden = self.add(activation, hidden)
        return hidden

    def dense(self, inputs: str, layer: str) -> str:
        return self.add("Gemm", inputs, *(self.weights[f"{layer}/{p}"] for p in ("kernel", "bias")))

    def lstm_step(self, inputs: str, memory: str, name: str) -> tuple[str, str]:
        """The output, and the memory afterwards."""
        weights, units = self.weights, len(self.weights[f"{name}/hidden_kernel"])

        def normalize(values: str, part: str) -> str:
            if f"{name}/{part}_gain" not in weights:
                return values
            gain, shift = weights[f"{name}/{part}_gain"], weights[f"{name}/{part}_shift"]
            return self.add("LayerNormalization", values, gain, shift, epsilon=1e-5)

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
