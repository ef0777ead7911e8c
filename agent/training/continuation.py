"""The rules for resuming a run from its checkpoint."""

import dataclasses
import shlex
from collections.abc import Collection
from typing import Any, NamedTuple

from agent.config.schema import Scope
from agent.config.settings import Config
from agent.storage.checkpoint import Checkpoint, expecting_valid
from agent.storage.config_file import CONFIG
from envs.errors import BadInput
from envs.games import describe
from envs.plugins import is_plugin
from envs.protocol import Spaces

# They suit a run to a machine. A change alters the rounding, and nothing else.
_MACHINE = ("device", "threads", "num_groups")
# Checkpoints of version 0.1 do not say which settings were given, so these count as given.
_GIVEN_IN_FIRST_RELEASE = (
    *("env", "alg", "seed", "preset", "stop_score"),
    *("save_interval", "save_seconds", "eval_interval", "eval_episodes"),
)


class Continuation(NamedTuple):
    config: Config  # its `given` is what the run's next checkpoint is to record
    spaces: Spaces
    notes: list[str]
    warnings: list[str]


def continue_config(config: Config, spaces: Spaces, checkpoint: Checkpoint) -> Continuation:
    """The settings with which `config` resumes the run of `checkpoint`. It has no side effects.

    A setting that nobody gave, then or now, keeps its saved value, whatever has become of the
    presets and the defaults. Raises `BadInput` if the result would be another run.
    """
    saved, pixels = checkpoint.config, checkpoint.spaces.pixels
    _refuse_changes(config, checkpoint, ("env", "alg"))
    scopes = {
        name: declared.scope
        for name, declared in config.declared().items()
        if declared.scope is not Scope.INVOCATION and name not in _MACHINE
    }
    with expecting_valid(checkpoint.path):
        given = frozenset((checkpoint.training or {}).get("given", _GIVEN_IN_FIRST_RELEASE))
    kept = {
        name: getattr(saved, name)
        for name in scopes
        if config.preset == saved.preset
        and name not in given | config.given
        and getattr(saved, name) != getattr(config, name)
        and not is_plugin(str(getattr(saved, name)))  # a file alone never has code imported
    }
    machine, warnings = _machine_settings(config, checkpoint)
    resumed = dataclasses.replace(config, **kept, **machine)
    used = [name for name in scopes if resumed.uses(name, pixels)]
    _refuse_changes(resumed, checkpoint, [name for name in used if scopes[name] is Scope.LEARNING])
    if resumed.game_spec() != config.game_spec():
        spaces = describe(resumed.game_spec())
    check_spaces(checkpoint, spaces)

    # Such as --stop_score, added now: leaving it out later must take it away again.
    added = {
        name
        for name in used
        if scopes[name] is Scope.RUN and getattr(resumed, name) != getattr(saved, name)
    }
    differences = ", ".join(
        f"{name} {kept[name]} (a new run gets {getattr(config, name)})"
        for name in used
        if name in kept
    )
    notes = [f"the run keeps its own settings: {differences}."] if differences else []
    return Continuation(dataclasses.replace(resumed, given=given | added), spaces, notes, warnings)


def _machine_settings(config: Config, checkpoint: Checkpoint) -> tuple[dict[str, Any], list[str]]:
    """The saved ones unless others were given, and a warning for each that changes."""
    saved, values, warnings = checkpoint.config, {}, []
    for name in _MACHINE:
        if not config.uses(name, checkpoint.spaces.pixels):
            continue
        before, now = getattr(saved, name), getattr(config, name)
        if name not in config.given or now in (before, "auto"):
            values[name] = "auto" if before == "gpu" else before  # a GPU if there still is one
        else:
            warnings.append(rounding_warning(name, before, now))
    return values, warnings


def rounding_warning(name: str, before: object, now: object) -> str:
    return (
        f"{name} changes from {before} to {now}, and with it the rounding: "
        "from here the run may differ from one that never stopped."
    )


def _refuse_changes(config: Config, checkpoint: Checkpoint, names: Collection[str]) -> None:
    saved, directory = checkpoint.config, checkpoint.path.parent.parent
    changes = [
        f"{name} is {getattr(saved, name)}, not {getattr(config, name)}"
        for name in names
        if getattr(saved, name) != getattr(config, name)
        and not (name == "num_timesteps" and config.num_timesteps > saved.num_timesteps)
    ]
    if changes:
        more = f", and {len(changes) - 4} more differ" if len(changes) > 4 else ""
        quoted = shlex.quote(str(directory))
        raise BadInput(
            f"{directory} holds a run whose {'; '.join(changes[:4])}{more}.\n"
            f"To start a new run from its agent, give --load_path {quoted} and another --log_path; "
            f"to resume it, --config {shlex.quote(str(directory / CONFIG))} --log_path {quoted}."
        )


def named_plugins(config: Config) -> dict[str, str]:
    """The settings that import a user's code, which a checkpoint alone may not ask for."""
    parts = {name: getattr(config, name) for name in ("network", "alg")}
    return config.game_plugins() | {name: part for name, part in parts.items() if is_plugin(part)}


def check_spaces(checkpoint: Checkpoint, spaces: Spaces) -> None:
    theirs, ours = (
        f"{each.num_actions} actions and observations of shape {each.observation_shape}"
        for each in (checkpoint.spaces, spaces)
    )
    if theirs != ours:
        raise BadInput(f"the agent in {checkpoint.path} has {theirs}, but the game has {ours}.")
