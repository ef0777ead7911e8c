"""The rules for going on from a checkpoint: as the same run, or as the start of a new one."""

import dataclasses
import shlex

from agent.config.schema import Scope
from agent.config.settings import SETTINGS, Config
from agent.runs.checkpoint import Checkpoint
from agent.runs.directory import CONFIG
from envs.errors import BadInput
from envs.protocol import Spaces

# The settings that decide what a network's weights are, and what they mean.
_SHAPING = (
    *("network", "ram", "frame_size", "frame_stack", "standardize_observations", "dueling"),
    *("horizon", "latent_size", "goal_embedding", "decoder", "absolute_goals"),
)


def continue_config(config: Config, spaces: Spaces, checkpoint: Checkpoint) -> Config:
    """`config` with the run's own threads and device, provided that it is the same run."""
    saved, directory = checkpoint.config, checkpoint.path.parent.parent
    config = dataclasses.replace(
        config,
        threads=config.threads or saved.threads,
        device=saved.device if config.device == "auto" else config.device,
    )
    extended = dataclasses.replace(
        saved, num_timesteps=max(saved.num_timesteps, config.num_timesteps)
    )
    changes = [
        f"{name} is {getattr(saved, name)}, not {getattr(config, name)}"
        for name, declared in SETTINGS.items()
        if declared.scope is Scope.LEARNING
        and config.uses(name, spaces.pixels)
        and getattr(extended, name) != getattr(config, name)
    ]
    if changes:
        more = f", and {len(changes) - 4} more differ" if len(changes) > 4 else ""
        quoted = shlex.quote(str(directory))
        raise BadInput(
            f"{directory} holds a run whose {'; '.join(changes[:4])}{more}.\n"
            f"To start a new run from its agent, give --load_path {quoted} and another --log_path; "
            f"to resume it, --config {shlex.quote(str(directory / CONFIG))} --log_path {quoted}."
        )
    check_spaces(checkpoint, spaces)
    return config


def check_loadable(config: Config, spaces: Spaces, checkpoint: Checkpoint) -> None:
    """Whether a new run can start from the agent of `checkpoint`."""
    if config.learner.model != checkpoint.config.learner.model:
        raise BadInput(
            f"the agent in {checkpoint.path} was trained by {checkpoint.config.alg}, "
            f"whose weights {config.alg} cannot use."
        )
    needed = [
        f"--{name} {str(getattr(checkpoint.config, name)).lower()}"
        for name in _SHAPING
        if config.uses(name, spaces.pixels)
        and getattr(config, name) != getattr(checkpoint.config, name)
    ]
    if needed:
        raise BadInput(f"the agent in {checkpoint.path} needs {' '.join(needed)}.")
    check_spaces(checkpoint, spaces)


def check_spaces(checkpoint: Checkpoint, spaces: Spaces) -> None:
    theirs, ours = (
        f"{each.num_actions} actions and observations of shape {each.observation_shape}"
        for each in (checkpoint.spaces, spaces)
    )
    if theirs != ours:
        raise BadInput(f"the agent in {checkpoint.path} has {theirs}, but the game has {ours}.")
