"""`FeudalNetwork` in ONNX."""

from typing import Any


def feudal_step(graph: Any) -> tuple[dict[str, str], str, int]:
    """Add one step to an `OnnxGraph`. Returns its heads, its next memory and its width."""
    config = graph.config
    add, actions = graph.add, graph.spaces.num_actions
    horizon, latent, parts = config.horizon, config.latent_size, config.memory_parts(graph.spaces)
    manager, goals, age, worker = graph.columns("memory", *parts)

    def unit(vectors: str) -> str:
        return str(add("Div", vectors, add("Max", add("ReduceL2", vectors, axes=[1]), 1e-6)))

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
    return {"logits": logits, "value": graph.dense(plan, "manager/value")}, memory, sum(parts)
