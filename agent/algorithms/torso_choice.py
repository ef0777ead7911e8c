"""From `--network` and its settings to the torso, the part of a network below the heads."""

import contextlib
import functools
import inspect
from collections.abc import Collection, Iterator
from typing import Any

from agent import plugins
from agent.config.settings import NETWORKS, Config
from agent.errors import BadInput
from agent.networks import torsos
from agent.networks.builder import Builder, FramesTooSmall, NeedsFrames
from envs.protocol import Spaces

# The flags that are passed on to a network function, with their defaults in OpenAI's baselines.
_KEYWORDS = {"num_layers": 2, "num_hidden": 64, "nlstm": 128}
_USUAL_FRAMES = (84, 84, 4)


def torso_of(config: Config) -> torsos.Torso:
    keywords = {name: value for name in _KEYWORDS if (value := getattr(config, name)) is not None}
    return functools.partial(_function(config.network), **keywords)


def _function(network: str) -> torsos.Torso:
    plugins.require_named("this agent", network=network)
    function = getattr(torsos, network) if network in NETWORKS else plugins.load(network)
    if not callable(function):
        raise BadInput(f"{network} is not a network: expected a function of nn and x.")
    return function


def suitable_network(network: str, spaces: Spaces) -> str:
    """For vector observations, replace a built-in network that needs frames by mlp or lstm."""
    if spaces.pixels or plugins.is_plugin(network):
        return network
    torso = _function(network)
    try:
        torso(nn := Builder(spaces.observation_shape, spaces.num_actions), nn.observation)
    except NeedsFrames:
        torso(nn := Builder(_USUAL_FRAMES, spaces.num_actions), nn.observation)
        return "lstm" if nn.graph().memory_sizes else "mlp"
    return network


def torso_keywords(config: Config, typed: Collection[str]) -> dict[str, Any]:
    """The values of `num_layers`, `num_hidden` and `nlstm`; None where the torso's default holds.

    A flag that is set to its default is thus saved just as if it had been left out.
    """
    parameters, values = inspect.signature(_function(config.network)).parameters, {}
    for name, in_baselines in _KEYWORDS.items():
        value = getattr(config, name)
        if name not in parameters and name in typed and value != in_baselines:
            raise BadInput(f"the network {config.network} takes no {name}: leave it out.")
        values[name] = value if name in parameters and value != parameters[name].default else None
    return values


@contextlib.contextmanager
def explaining_mistakes(config: Config, spaces: Spaces) -> Iterator[None]:
    """Turn an error in building the network into advice, or a traceback of the user's own code."""
    try:
        with plugins.blaming_if_plugin(config.network):
            yield
    except NeedsFrames:
        raise BadInput(
            "this network needs frames, but the observations are vectors: use --network mlp. A "
            "small board can be read as frames with --observation_layout stack_last --frame_size N."
        ) from None
    except FramesTooSmall:
        raise BadInput(
            f"frame_size {spaces.observation_shape[0]} is too small for this network: "
            "raise it, or use --network cnn_compact."
        ) from None
