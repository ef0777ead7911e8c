"""The rules for resuming a run from its checkpoint."""

import dataclasses
import re
import shlex
from collections.abc import Mapping, Set
from pathlib import Path
from typing import Any, NamedTuple

from agent.config.learners import learner_name
from agent.config.resolve import Request, Saved
from agent.config.schema import Scope, Source
from agent.config.settings import Config
from agent.errors import BadInput
from agent.playing.transfer import check_spaces
from agent.plugins import is_plugin
from agent.storage.checkpoint import Checkpoint, expecting_valid
from agent.storage.config_file import CONFIG
from agent.storage.identity import CODE, MACHINE, Identity, weights_at
from envs import names
from envs.protocol import Spaces


class Continuation(NamedTuple):
    config: Config
    spaces: Spaces
    identity: Identity
    given: frozenset[str]  # the names of the settings that the user chose, now or earlier
    warnings: list[str]


def continue_run(request: Request, checkpoint: Checkpoint) -> Continuation:
    """The settings with which `request` resumes the run of `checkpoint`. It has no side effects.

    A setting that the user gave neither at the start nor now keeps its saved value, even if the
    preset or the default has changed. Raises `BadInput` if the request describes a different run.
    """
    saved, pixels = checkpoint.config, checkpoint.spaces.pixels
    with expecting_valid(checkpoint.path):
        given = frozenset((checkpoint.training or {})["given"])
    kept = _kept_settings(request, checkpoint, given)
    asked = kept | request.typed
    _refuse({"env": (saved.env, names.resolve(asked.get("env", Config.env)).game)}, checkpoint)
    if "alg" in request.typed:
        _refuse({"alg": (saved.alg, learner_name(request.typed))}, checkpoint)
    if "sticky" not in given and not re.search(r"-v\d+\s*$", asked.get("env", ""), re.IGNORECASE):
        # Keep the saved sticky-action probability. For an id without a version, such as ALE/Pong,
        # the implied probability can differ from what it was when the run began.
        request = request.respelled("env", saved.env)
    if asked.get("device") in (saved.device, "auto"):
        request = request.respelled("device", None)

    config, spaces = request.resolve(Saved(Source.RUN, str(checkpoint.path.parent.parent), kept))
    _refuse({"alg": (saved.alg, config.alg)}, checkpoint)
    if config.num_timesteps > saved.num_timesteps and checkpoint.agent_steps:
        added_settings = saved.for_extension().items()
        config = dataclasses.replace(
            config, **{name: value for name, value in added_settings if name not in config.given}
        )
    identity = _continue_identity(config, checkpoint)
    check_spaces(checkpoint, spaces)
    changed = [
        name
        for name in config.given & config.declared().keys()
        if config.uses(name, pixels) and getattr(config, name) != getattr(saved, name)
    ]
    warnings = [
        rounding_warning(name, getattr(saved, name), getattr(config, name))
        for name in MACHINE
        if name in changed
    ]
    # Count a changed setting such as --stop_score as given by the user. If a later command omits
    # the flag, the setting then returns to its default.
    added = {name for name in changed if config.declared()[name].scope is Scope.RUN}
    return Continuation(config, spaces, identity, given | added, warnings)


def _kept_settings(request: Request, checkpoint: Checkpoint, given: Set[str]) -> dict[str, Any]:
    """The saved values that a resumed run keeps: those of the settings that the user never gave.

    If the preset has changed, it keeps only the hardware settings in `MACHINE`, such as `threads`.
    """
    saved = checkpoint.config
    values = saved.saved_settings(checkpoint.spaces.pixels, with_unset=True)
    machine = {name: values[name] for name in MACHINE if name in values}
    if saved.device == "gpu":
        machine["device"] = "auto"  # use a GPU if this machine has one, or else the CPU
    kept = {name: values[name] for name in values.keys() - given}
    same_preset = (kept | request.typed).get("preset") == saved.preset
    return (kept if same_preset else {}) | machine


def outlived_defaults(request: Request, run: Continuation) -> list[str]:
    """Describe each saved setting that differs from what a new run would get from this command."""
    config = run.config
    if run.identity.load_path:  # most differences would just be settings inherited from that agent
        return []
    chosen = {name: getattr(config, name) for name in ("env", "alg", "preset")}
    try:
        new, _ = request.resolve(Saved(Source.RUN, "", chosen))
    except BadInput:  # the flags make sense only with the run's own settings
        return []
    return [
        f"{name} {value} (a new run gets {getattr(new, name)})"
        for name, value in config.saved_settings(run.spaces.pixels).items()
        if name not in (*MACHINE, *config.for_extension()) and value != getattr(new, name)
    ]


def _continue_identity(config: Config, checkpoint: Checkpoint) -> Identity:
    saved, steps = Identity.of_checkpoint(checkpoint), checkpoint.agent_steps
    wanted = Identity.of_new_run(dataclasses.replace(config, load_path=None), checkpoint.spaces)
    now = dataclasses.replace(saved, settings=wanted.settings, code={**saved.code, **wanted.code})
    changes = saved.differences(now)
    if config.num_timesteps > checkpoint.config.num_timesteps:
        for name in ("num_timesteps", *config.for_extension()):
            changes.pop(name, None)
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
    """Whether `load_path` is inside this run, or has the path or weights of its starting agent."""
    return (
        load_path == identity.load_path
        or Path(load_path).resolve().is_relative_to(directory.resolve())
        or (identity.origin is not None and weights_at(load_path) == identity.origin)
    )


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
    """The settings that name a user's code. Loading the agent requires repeating them as flags."""
    parts = {name: getattr(config, name) for name in ("network", "alg")}
    return config.game_plugins() | {name: part for name, part in parts.items() if is_plugin(part)}
