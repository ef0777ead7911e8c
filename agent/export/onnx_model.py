"""A policy as an ONNX graph, built from its weights without TensorFlow."""

from pathlib import Path

import onnx
from onnx import TensorProto, helper

from agent.algorithms.feudal.network import FeudalNetworkSettings
from agent.algorithms.feudal.onnx import feudal_step
from agent.export.metadata import describe_policy
from agent.export.normalizer import Normalizer
from agent.export.onnx_layers import OnnxGraph
from agent.storage.checkpoint import Checkpoint

_OPSET, _IR_VERSION = 17, 8


def write_onnx(checkpoint: Checkpoint, path: Path, normalizer: Normalizer | None) -> None:
    graph, spaces, config = OnnxGraph(checkpoint, normalizer), checkpoint.spaces, checkpoint.config
    if isinstance(config, FeudalNetworkSettings):
        heads, memory, memory_size = feudal_step(graph)
    else:
        (heads, memory), memory_size = graph.forward(), sum(graph.graph.memory_sizes)
    logits = heads["logits"]
    if (epsilon := config.greedy_epsilon) is None:
        graph.add("Softmax", logits, name="probabilities")
    else:
        best = graph.add("Mul", graph.add("Hardmax", logits), 1.0 - epsilon)
        graph.add("Add", best, epsilon / spaces.num_actions, name="probabilities")
    value = heads.get("value") or graph.add("Mul", graph.columns(logits, 1)[0], 0.0)  # no critic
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
    helper.set_model_props(model, describe_policy(checkpoint, normalizer))
    onnx.checker.check_model(model, full_check=True)
    path.write_bytes(model.SerializeToString())


def _floats(name: str, *shape: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", *shape])
