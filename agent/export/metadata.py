"""What both formats take from a checkpoint."""

import json
from typing import Any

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
        | (_PIXELS if spaces.pixels else _RAM if config.game_spec().ram else {})
        | (_COLOR if spaces.color else {}),
    }
    if lacking := wrappers_left_out(checkpoint):
        facts["wrappers_left_out"] = lacking
    return {name: json.dumps(value) for name, value in facts.items()}


def wrappers_left_out(checkpoint: Checkpoint) -> dict[str, Any]:
    """No model holds the game's wrappers. Their names, and their saved state, by class name."""
    names, state = checkpoint.config.game_spec().wrappers, checkpoint.wrapper_state
    return {"names": names, "state": json.loads(state or "{}")} if names or state else {}


_RAM = {"scale": "each byte divided by 255"}
_COLOR = {"color": "grey frames, then the newest one's Cb and Cr (BT.601, around 128)"}
_PIXELS = {
    "color": "grey",
    "resize": "area",
    "layout": "NHWC, oldest frame first, zeros at a start",
}
