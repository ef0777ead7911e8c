"""A policy as an ONNX graph, built from its weights without TensorFlow."""

from pathlib import Path
from typing import NamedTuple, cast

import onnx
from onnx import TensorProto, helper

from agent.algorithms import learner_class
from agent.export.metadata import describe_policy
from agent.export.onnx_layers import OnnxGraph
from agent.networks.feudal import FeudalNetwork, FeudalNetworkSettings
from agent.networks.network import Network
from agent.storage.checkpoint import Checkpoint
from envs.errors import BadInput

_OPSET, _IR_VERSION = 17, 8


class _Step(NamedTuple):
    logits: str
    value: str
    memory: str = ""
    memory_size: int = 0


def write_onnx(checkpoint: Checkpoint, path: Path) -> None:
    graph, spaces, config = OnnxGraph(checkpoint), checkpoint.spaces, checkpoint.config
    kind_of_network = learner_class(config).network_class
    if not (build := {Network: _plain, FeudalNetwork: _feudal}.get(kind_of_network)):
        raise BadInput(f"{config.alg}'s network has no form in ONNX: export it as a SavedModel.")
    step = build(graph)
    if (epsilon := config.greedy_epsilon) is None:
        graph.add("Softmax", step.logits, name="probabilities")
    else:
        best = graph.add("Mul", graph.add("Hardmax", step.logits), 1.0 - epsilon)
        graph.add("Add", best, epsilon / spaces.num_actions, name="probabilities")
    graph.add("Reshape", step.value, [-1], name="value")

    kind = TensorProto.UINT8 if spaces.pixels else TensorProto.FLOAT
    inputs = [helper.make_tensor_value_info("observations", kind, ["N", *spaces.observation_shape])]
    outputs = [_floats("probabilities", spaces.num_actions), _floats("value")]
    if step.memory:
        graph.add("Identity", step.memory, name="next_memory")
        inputs.append(_floats("memory", step.memory_size))
        outputs.append(_floats("next_memory", step.memory_size))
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


def _plain(graph: OnnxGraph) -> _Step:
    """A policy without a critic gets a value of 0."""
    outputs, memory = graph.forward()
    logits = outputs["logits"]
    value = outputs.get("value") or graph.add("Mul", graph.columns(logits, 1)[0], 0.0)
    return _Step(logits, value, memory, sum(graph.graph.memory_sizes))


def _feudal(graph: OnnxGraph) -> _Step:
    """One step of `FeudalNetwork`."""
    config = cast(FeudalNetworkSettings, graph.config)
    add, actions = graph.add, graph.spaces.num_actions
    horizon, latent, parts = config.horizon, config.latent_size, config.memory_parts(graph.spaces)
    manager, goals, age, worker = graph.columns("memory", *parts)

    def unit(vectors: str) -> str:
        return add("Div", vectors, add("Max", add("ReduceL2", vectors, axes=[1]), 1e-6))

    features = graph.forward()[0]["features"]
    state = add("Identity" if config.decoder else "Relu", graph.dense(features, "manager/state"))
    oldest, others = graph.columns(manager, 2 * latent, parts.manager - 2 * latent)
    manager = graph.join(others, graph.lstm_step(state, oldest, "manager/lstm")[1])
    plan = add("Mean", *graph.columns(manager, *[latent] * (2 * horizon))[1::2])
    offered = graph.dense(plan, "manager/goal")

    queue, age = (
        graph.columns(goals, *[latent] * horizon),
        add("Mod", age, float(config.goal_lifetime), fmod=1),
    )
    offered = offered if config.absolute_goals else unit(offered)
    queue = [*queue[1:], add("Where", add("Equal", age, 0.0), offered, queue[-1])]
    if config.absolute_goals:
        heading = add("Mul", unit(add("Sub", queue[-1], state)), float(horizon))
    else:
        heading = add("Sum", *queue)
    embedded = add("Unsqueeze", add("MatMul", heading, graph.weights["worker/embedding"]), [2])

    outputs, worker = graph.lstm_step(features, worker, "worker/lstm")
    by_action = add("Reshape", outputs, [-1, actions, config.goal_embedding])
    logits = add("Flatten", add("MatMul", by_action, embedded))
    memory = graph.join(manager, *queue, add("Add", age, 1.0), worker)
    return _Step(logits, graph.dense(plan, "manager/value"), memory, sum(parts))
