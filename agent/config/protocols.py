"""Published ways to play the Atari games, as values of our settings."""

from typing import Any

_BASELINES = {
    "sticky": 0.0,
    "noop_max": 30,
    "fire_reset": True,
    "terminal_on_life_loss": True,
    "full_action_space": False,
    "frame_skip": 4,
    "max_frames": 108_000,
}
_DOPAMINE = _BASELINES | {
    "sticky": 0.25,
    "noop_max": 0,
    "fire_reset": False,
    "terminal_on_life_loss": False,
}

PROTOCOLS: dict[str, dict[str, Any]] = {
    "baselines": _BASELINES,
    # Machado et al., "Revisiting the Arcade Learning Environment" (2018).
    "machado": _DOPAMINE | {"full_action_space": True, "frame_skip": 5, "max_frames": 18_000},
    # google/dopamine: its dqn.gin, and for Atari 100k its labs/atari_100k.
    "dopamine": _DOPAMINE,
    "atari100k": _BASELINES | {"fire_reset": False, "num_timesteps": 100_000},
}
