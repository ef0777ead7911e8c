"""The game on which a saved agent is evaluated: its own, but for what the user changes."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from agent.config.game import GameSettings, Settings, spelled_out
from agent.config.schema import settings_of
from agent.errors import BadInput
from envs.names import atari_games

_DECLARED = settings_of(GameSettings)


def evaluation_settings(
    saved: Settings, given: Mapping[str, Any], warn: Callable[[str], None]
) -> Settings:
    """`given` are the game's settings that the user typed. Imports no code."""
    for key, name in saved.game_plugins().items():
        if key not in given:
            raise BadInput(
                f"this agent's {'game' if key == 'env' else key}, {name!r}, imports a Python "
                "module, which a file alone may not ask for. "
                f"If you trust it, name it with --{key} as well"
                + ("." if key == "env" else "; or go without, with --wrapper none.")
            )
    changes = {"env": saved.env} | spelled_out(given, saved.atari, saved.reward_transform)
    if changes["env"] != saved.env:
        if not saved.atari or changes["env"] not in atari_games():
            raise BadInput(f"this agent plays {saved.game_title}, not {given['env']}.")
        changes = {"mode": None, "difficulty": None} | changes  # each game numbers its own
    if changes.get("ram", saved.ram) != saved.ram:
        raise BadInput(f"this agent plays {saved.game_title} from its screen, not from RAM.")
    if changes.pop("observation_layout", "auto") not in ("auto", saved.observation_layout):
        raise BadInput("an agent sees what it was trained on: drop --observation_layout.")
    for key in given:
        if "atari" in _DECLARED[key].only and not saved.atari:
            raise BadInput(f"{key} applies to Atari games, not to {saved.game_title}.")
    if changes.pop("full_action_space", saved.full_action_space) != saved.full_action_space:
        own = "the full action set" if saved.full_action_space else "the game's own actions"
        warn(f"this agent keeps {own}, unlike the {given['protocol']} protocol.")
    own_settings: dict[str, Any] = {
        key: value for key, value in changes.items() if key in _DECLARED
    }
    return dataclasses.replace(saved, log_info=None, **own_settings)
