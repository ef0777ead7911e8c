"""What must happen to an observation before an exported network sees it.

Gymnasium's NormalizeObservation wrapper can be built into the exported model. The model's user
must apply every other step, so the metadata describes them.
"""

import contextlib
import json
from typing import Any, NamedTuple

import numpy as np

from agent.storage.checkpoint import Checkpoint
from envs.gymnasium_adapter import GymnasiumEnvironment

NORMALIZE_OBSERVATION = "gymnasium.wrappers:NormalizeObservation"
NORMALIZE_REWARD = "gymnasium.wrappers:NormalizeReward"
_RAM = {"scale": "each byte divided by 255"}
_PIXELS = {
    "color": "grey",
    "resize": "area",
    "layout": "NHWC, oldest frame first, zeros at a start",
}
_COLOR = {"color": "grey frames, then the newest one's Cb and Cr (BT.601, around 128)"}


class Normalizer(NamedTuple):
    name: str  # this NormalizeObservation wrapper's key in the checkpoint's wrapper state
    mean: np.ndarray
    deviation: np.ndarray


def has_normalizer(checkpoint: Checkpoint) -> bool:
    states = json.loads(checkpoint.wrapper_state or "{}").values()
    return any(isinstance(state, dict) and "obs_rms" in state for state in states)


def find_normalizer(checkpoint: Checkpoint) -> Normalizer | None:
    """The outermost NormalizeObservation's statistics; None if a later wrapper alters its output.

    A user's code may apply that wrapper anywhere, so we have to make the environment and look.
    """
    from gymnasium.wrappers import NormalizeObservation

    if not has_normalizer(checkpoint):
        return None
    with contextlib.closing(GymnasiumEnvironment(checkpoint.config.game_spec())) as env:
        env.wrappers.set_state(checkpoint.wrapper_state, frozen=True)
        for name, wrapper in reversed(env.wrappers.by_name.items()):
            if getattr(type(wrapper), "observation", None) is NormalizeObservation.observation:
                mean = wrapper.obs_rms.mean.astype(np.float32).ravel()
                deviation = np.sqrt(wrapper.obs_rms.var + wrapper.epsilon, dtype=np.float32).ravel()
                unchanged = _output_reaches_the_agent(wrapper, env)
                return Normalizer(name, mean, deviation) if unchanged else None
    return None


def _output_reaches_the_agent(wrapper: Any, env: GymnasiumEnvironment) -> bool:
    """Make `wrapper` output huge random values, and check that the agent sees them unchanged."""
    shape, random = wrapper.observation_space.shape, np.random.default_rng(0)
    sent = [np.zeros(shape, np.float32)]

    def probe(observation: Any) -> np.ndarray:
        sent.append(random.normal(0, 1e4, shape).astype(np.float32))
        return sent[-1].copy()

    wrapper.observation = probe
    env.reset(0)
    env.step(0)
    env.observe(seen := np.zeros(env.frame_shape, np.float32))
    return np.array_equal(seen, sent[-1].ravel())


def wrappers_left_out(checkpoint: Checkpoint, normalizer: Normalizer | None) -> dict[str, Any]:
    """The names and the saved state of the wrappers that the model's user must apply."""
    names = [name for name in checkpoint.config.game_spec().wrappers if name != NORMALIZE_REWARD]
    state = json.loads(checkpoint.wrapper_state or "{}")
    state.pop("NormalizeReward", None)
    if normalizer:
        del state[normalizer.name]
        if names.count(NORMALIZE_OBSERVATION) == 1:
            names.remove(NORMALIZE_OBSERVATION)
    return {"names": names, "state": state} if names or state else {}


def model_metadata(checkpoint: Checkpoint, normalizer: Normalizer | None) -> dict[str, Any]:
    config, spaces = checkpoint.config, checkpoint.spaces
    metadata = {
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
        metadata["wrapper_in_model"] = normalizer.name
    if left_out := wrappers_left_out(checkpoint, normalizer):
        metadata["wrappers_left_out"] = left_out
    return metadata
