"""The rules for starting a new run from a saved agent."""

import dataclasses
from collections.abc import Callable

from agent.config.learners import ALGORITHMS
from agent.config.settings import Config
from agent.storage.checkpoint import Checkpoint
from agent.training.continuation import check_spaces
from envs.errors import BadInput
from envs.plugins import is_plugin
from envs.protocol import Spaces

_NETWORK = ("network", "value_head", "value_bins", "value_range")


def with_network_of(donor: Checkpoint, config: Config, note: Callable[[str], None]) -> Config:
    """Our presets change their networks, so under one of them a loaded agent brings its own."""
    if config.preset in (None, *ALGORITHMS) or is_plugin(donor.config.network):
        return config
    saved = donor.config.saved_settings(donor.spaces.pixels)
    own = {
        name: saved[name]
        for name in _NETWORK
        if name in saved.keys() - config.given and getattr(config, name, saved[name]) != saved[name]
    }
    if own:
        note(f"the loaded agent keeps its network: {' '.join(map(_flag, own, own.values()))}.")
    return dataclasses.replace(config, **own)


def check_loadable(config: Config, spaces: Spaces, checkpoint: Checkpoint) -> None:
    """Whether a new run can start from the agent of `checkpoint`."""
    if config.model != checkpoint.config.model:
        raise BadInput(
            f"the agent in {checkpoint.path} was trained by {checkpoint.config.alg}, "
            f"whose weights {config.alg} cannot use."
        )
    saved = checkpoint.config.saved_settings(checkpoint.spaces.pixels)
    needed = [
        _flag(name, saved.get(name, declared.default))
        for name, declared in config.declared().items()
        if declared.shapes
        and config.uses(name, spaces.pixels)
        and getattr(config, name) != saved.get(name, declared.default)
    ]
    if needed:
        raise BadInput(f"the agent in {checkpoint.path} needs {' '.join(needed)}.")
    check_spaces(checkpoint, spaces)


def _flag(name: str, value: object) -> str:
    if value is None:
        return f"no --{name}"
    return f"--{name} {str(value).lower() if isinstance(value, bool) else value}"
