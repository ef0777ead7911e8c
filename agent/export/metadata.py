"""What both formats take from a checkpoint."""

import json

import numpy as np

from agent.interfaces import State
from agent.runs.checkpoint import Checkpoint


def exported_state(checkpoint: Checkpoint) -> State:
    """The policy's state. One without a critic gets a value of 0."""
    if checkpoint.config.learner.unrolls:
        return checkpoint.policy
    width = checkpoint.config.architecture.torso_width(checkpoint.spaces)
    head = {"value/kernel": np.zeros((width, 1), "f4"), "value/bias": np.zeros(1, "f4")}
    return checkpoint.policy | {"weights": checkpoint.policy["weights"] | head}


def describe_policy(checkpoint: Checkpoint) -> dict[str, str]:
    """Every value is JSON."""
    config, spaces = checkpoint.config, checkpoint.spaces
    facts = {
        "game": config.game_title,
        "agent_steps": checkpoint.agent_steps,
        "action_names": spaces.action_names,
        "observation_shape": spaces.observation_shape,
        "preprocessing": config.protocol_settings(spaces.pixels)
        | (_PIXELS if spaces.pixels else _RAM if config.game_spec().ram else {}),
    }
    return {name: json.dumps(value) for name, value in facts.items()}


_RAM = {"scale": "each byte divided by 255"}
_PIXELS = {
    "color": "grey",
    "resize": "area",
    "layout": "NHWC, oldest frame first, zeros at a start",
}
