"""A policy as an ONNX graph, built from its weights without TensorFlow."""

import json
from pathlib import Path

import onnx
from onnx import TensorProto, helper

from agent.algorithms.feudal_network import FeudalNetworkSettings
from agent.export.onnx_layers import OnnxGraph
from agent.export.preprocessing import Normalizer, model_metadata
from agent.storage.checkpoint import Checkpoint

_OPSET, _IR_VERSION = 17, 8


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
    """One step of `FeudalNetwork`. Returns the heads, the next memory and the memory's width."""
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
