"""What both formats take from a checkpoint."""

import json
from typing import Any

from agent.export.normalizer import NORMALIZE_OBSERVATION, NORMALIZE_REWARD, Normalizer
from agent.storage.checkpoint import Checkpoint


def describe_policy(checkpoint: Checkpoint, normalizer: Normalizer | None) -> dict[str, str]:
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
    if normalizer:
        facts["wrapper_in_model"] = normalizer.name
    if lacking := wrappers_left_out(checkpoint, normalizer):
        facts["wrappers_left_out"] = lacking
    return {name: json.dumps(value) for name, value in facts.items()}


def wrappers_left_out(checkpoint: Checkpoint, normalizer: Normalizer | None) -> dict[str, Any]:
    """The names of those that the model's input must have passed, and their saved state."""
    names = [name for name in checkpoint.config.game_spec().wrappers if name != NORMALIZE_REWARD]
    state = json.loads(checkpoint.wrapper_state or "{}")
    state.pop("NormalizeReward", None)
    if normalizer:
        del state[normalizer.name]
        if names.count(NORMALIZE_OBSERVATION) == 1:
            names.remove(NORMALIZE_OBSERVATION)
    return {"names": names, "state": state} if names or state else {}


_RAM = {"scale": "each byte divided by 255"}
_COLOR = {"color": "grey frames, then the newest one's Cb and Cr (BT.601, around 128)"}
_PIXELS = {
    "color": "grey",
    "resize": "area",
    "layout": "NHWC, oldest frame first, zeros at a start",
}
