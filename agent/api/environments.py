"""An agent's game as a Gymnasium environment."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agent.api.learning import Result
from agent.api.parts import part_names
from agent.api.policies import Agent
from agent.config.files import parse_settings
from agent.config.game import evaluation_settings
from agent.errors import BadInput
from agent.messages import warn
from agent.playing.transfer import check_one_game, for_own_game
from agent.storage.checkpoint import find_checkpoint

if TYPE_CHECKING:
    import gymnasium

_CHANGES = ("protocol", "mode", "difficulty", "sticky", "max_frames")


def make_env(
    source: Agent | Result | str | os.PathLike[str],
    render_mode: str | None = None,
    env: object = None,
    wrappers: Sequence[object] = (),
    allow_code_change: bool = False,
    **changes: Any,
) -> "gymnasium.Env[Any, Any]":
    """It shows a policy exactly what training showed it.

    A checkpoint alone imports no code, so it needs its own `env` and `wrappers` named again.
    """
    from envs.view import AgentView

    if unknown := changes.keys() - set(_CHANGES):
        raise BadInput(f"make_env() cannot change {min(unknown)}, only {', '.join(_CHANGES)}.")
    if isinstance(source, Agent | Result):
        checkpoint, trusted = source._checkpoint, source._parts.names()
    else:
        checkpoint, trusted = find_checkpoint(Path(source).expanduser(), warn), {}
    saved = checkpoint.config
    given = {setting: trusted[setting] for setting in saved.game_plugins() if setting in trusted}
    given |= part_names(wrappers, env=env)
    given |= {name: str(value) for name, value in changes.items() if value is not None}
    settings = evaluation_settings(saved, parse_settings(given, "make_env()"), warn)
    check_one_game(settings)
    # A Result, and its policy, hold the very objects that they were trained with.
    if not (allow_code_change or checkpoint.config.game_plugins().keys() <= trusted.keys()):
        checkpoint.check_code(settings)
    wrapper_state = for_own_game(checkpoint, settings.env).wrapper_state
    return AgentView(settings.game_spec(), render_mode, wrapper_state)
