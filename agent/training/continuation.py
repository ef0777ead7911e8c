"""The rules for resuming a run from its checkpoint."""

import dataclasses
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from agent.config.schema import Scope
from agent.config.settings import Config
from agent.storage.checkpoint import Checkpoint, expecting_valid
from agent.storage.config_file import CONFIG
from agent.storage.identity import CODE, MACHINE, Identity, weights_at
from agent.storage.migrations import given_settings
from envs.errors import BadInput
from envs.games import describe
from envs.plugins import is_plugin
from envs.protocol import Spaces


class Continuation(NamedTuple):
    config: Config  # its `given` is what the run's next checkpoint is to record
    spaces: Spaces
    identity: Identity
    notes: list[str]
    warnings: list[str]


def continue_config(config: Config, spaces: Spaces, checkpoint: Checkpoint) -> Continuation:
    """The settings with which `config` resumes the run of `checkpoint`. It has no side effects.

    A setting that nobody gave, then or now, keeps its saved value, whatever has become of the
    presets and the defaults. Raises `BadInput` if the result would be another run.
    """
    saved, pixels = checkpoint.config, checkpoint.spaces.pixels
    _refuse(
        {name: (getattr(saved, name), getattr(config, name)) for name in ("env", "alg")}, checkpoint
    )
    scopes = {
        name: declared.scope
        for name, declared in config.declared().items()
        if declared.scope is not Scope.INVOCATION and name not in MACHINE
    }
    with expecting_valid(checkpoint.path):
        given = given_settings(checkpoint.training or {})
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
    identity = _continue_identity(resumed, checkpoint)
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
    resumed = dataclasses.replace(resumed, given=given | added)
    return Continuation(resumed, spaces, identity, notes, warnings)


def _continue_identity(config: Config, checkpoint: Checkpoint) -> Identity:
    saved, steps = Identity.of_checkpoint(checkpoint), checkpoint.agent_steps
    wanted = Identity.of_new_run(dataclasses.replace(config, load_path=None), checkpoint.spaces)
    now = dataclasses.replace(saved, settings=wanted.settings, code=wanted.code)
    changes = saved.differences(now)
    if config.num_timesteps > checkpoint.config.num_timesteps:
        del changes["num_timesteps"]
        now = now.extended(checkpoint.config, config, steps)
    edited = [part for part in now.code if changes.pop(CODE.format(part), None)]
    _refuse(changes, checkpoint)
    directory = checkpoint.path.parent.parent
    if edited and not config.allow_code_change:
        raise BadInput(
            f"{directory} holds a run that was trained with other code for {', '.join(edited)}.\n"
            "Put that code back, or give another --log_path; or --allow_code_change to go on."
        )
    if config.load_path and not _is_origin(config.load_path, saved, directory):
        raise BadInput(
            f"{directory} holds a run that did not start from {config.load_path}.\n"
            "To start from that agent, give another --log_path; to resume, leave --load_path out."
        )
    edits = [(steps, part, saved.code[part]) for part in edited]
    return dataclasses.replace(now, edits=(*saved.edits, *edits))


def _is_origin(load_path: str, identity: Identity, directory: Path) -> bool:
    """The agent at the same path may have trained on since. A run's own agent is no new start."""
    return (
        load_path == identity.load_path
        or Path(load_path).resolve().is_relative_to(directory.resolve())
        or (identity.origin is not None and weights_at(load_path) == identity.origin)
    )


def _machine_settings(config: Config, checkpoint: Checkpoint) -> tuple[dict[str, Any], list[str]]:
    """The saved ones unless others were given, and a warning for each that changes."""
    saved, values, warnings = checkpoint.config, {}, []
    for name in MACHINE:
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


def _refuse(differences: Mapping[str, tuple[object, object]], checkpoint: Checkpoint) -> None:
    directory = checkpoint.path.parent.parent
    changes = [
        f"{name} is {old}, not {new}" for name, (old, new) in differences.items() if old != new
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
