"""What both formats take from a checkpoint."""

import json

from agent.storage.checkpoint import Checkpoint


def describe_policy(checkpoint: Checkpoint) -> dict[str, str]:
    """Every value is JSON."""
    config, spaces = checkpoint.config, checkpoint.spaces
    facts = {
        "game": config.game_title,
        "agent_steps": checkpoint.agent_steps,
        "action_names": spaces.action_names,
        "first_action": spaces.first_action,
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
