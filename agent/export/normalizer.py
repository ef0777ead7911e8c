"""Gymnasium's NormalizeObservation, as the first step of an exported model."""

import contextlib
import json
from typing import Any, NamedTuple

import numpy as np

from agent.storage.checkpoint import Checkpoint
from envs.gymnasium_adapter import GymnasiumEnvironment

NORMALIZE_OBSERVATION = "gymnasium.wrappers:NormalizeObservation"
NORMALIZE_REWARD = "gymnasium.wrappers:NormalizeReward"


class Normalizer(NamedTuple):
    name: str  # in the saved state of the wrappers
    mean: np.ndarray
    deviation: np.ndarray


def has_normalizer(checkpoint: Checkpoint) -> bool:
    states = json.loads(checkpoint.wrapper_state or "{}").values()
    return any(isinstance(state, dict) and "obs_rms" in state for state in states)


def find_normalizer(checkpoint: Checkpoint) -> Normalizer | None:
    """The one whose results go straight to the agent. Only that can move into the model.

    It may be anywhere in a user's game or wrappers, so this makes the game, and runs their code.
    """
    from gymnasium.wrappers import NormalizeObservation

    if not has_normalizer(checkpoint):
        return None
    with contextlib.closing(GymnasiumEnvironment(checkpoint.config.game_spec())) as game:
        game.wrappers.set_state(checkpoint.wrapper_state, frozen=True)
        for name, wrapper in reversed(game.wrappers.by_name.items()):
            if getattr(type(wrapper), "observation", None) is NormalizeObservation.observation:
                mean = wrapper.obs_rms.mean.astype(np.float32).ravel()
                deviation = np.sqrt(wrapper.obs_rms.var + wrapper.epsilon, dtype=np.float32).ravel()
                reaches = _reaches_the_agent(wrapper, game)
                return Normalizer(name, mean, deviation) if reaches else None
    return None


def _reaches_the_agent(wrapper: Any, game: GymnasiumEnvironment) -> bool:
    """Whether the agent sees what `wrapper` gives, even values that others would clip."""
    shape, random = wrapper.observation_space.shape, np.random.default_rng(0)
    given = [np.zeros(shape, np.float32)]

    def probe(observation: Any) -> np.ndarray:
        given.append(random.normal(0, 1e4, shape).astype(np.float32))
        return given[-1].copy()

    wrapper.observation, seen = probe, np.zeros(game.frame_shape, np.float32)
    game.reset(0)
    game.step(0)
    game.observe(seen)
    return np.array_equal(seen, given[-1].ravel())
