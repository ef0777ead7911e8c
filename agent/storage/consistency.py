"""Checking a saved agent's sizes against each other, before memory is allocated for it."""

import math

import numpy as np

from agent import plugins
from agent.config.learners import learner_of
from agent.config.settings import Config
from agent.errors import BadInput
from agent.interfaces import State
from envs.protocol import Spaces

MAX_OBSERVATION_SIZE = 1 << 27


def check_agent(config: Config, spaces: Spaces, policy: State) -> None:
    """Raises `ValueError`, or a `LookupError` for what is missing."""
    shape = spaces.observation_shape
    if len(shape) not in (1, 3) or min(shape) < 1 or math.prod(shape) > MAX_OBSERVATION_SIZE:
        raise ValueError(f"no game has observations of shape {shape}")
    if spaces.color and (len(shape) != 3 or spaces.depth < 1):
        raise ValueError(f"observations of shape {shape} hold no colour")
    if len(spaces.own_actions or [()]) != len(config.game_spec().games):
        raise ValueError("it does not have the actions of each of its games")
    if not spaces.action_names:
        raise ValueError("it has no actions")
    members = [policy["members"][str(number)] for number in range(len(policy.get("members", ())))]
    if members and not 0 <= policy["leader"] < len(members):
        raise ValueError("its leader is not one of its members")
    # A plug-in's shapes are known only once the user has named it, and nothing runs before that.
    known = plugins.is_named(config.alg) and plugins.is_named(config.network)
    expected = learner_of(config).build_graph(config, spaces).shapes if known else {}
    own = [name for name in (config.network, config.alg) if plugins.is_plugin(name)]
    if known and own and expected != {name: w.shape for name, w in policy["weights"].items()}:
        raise BadInput(
            f"{' or '.join(own)} no longer builds the layers that this agent was trained with. "
            "Put the earlier code back, or start a new run with another --log_path."
        )
    for weights in (policy["weights"], *members):
        for name, array in weights.items():
            _check_array(name, array, expected.get(name) if known else array.shape, "float32")
        if missing := expected.keys() - weights.keys():
            raise ValueError(f"{config.network} has a weight {min(missing)}, and the file none")
    if config.standardize_observations:
        statistics = policy["statistics"]
        for name in ("mean", "variance"):
            _check_array(
                f"the observations' {name}", statistics[name], spaces.statistics_shape, "float64"
            )
        count = np.broadcast_to(statistics["count"], spaces.statistics_shape)
        if len(statistics) != 3 or count.min() < 0 or statistics["variance"].min() < 0:
            raise ValueError("its observation statistics are not possible")


def _check_array(name: str, array: np.ndarray, shape: tuple[int, ...] | None, dtype: str) -> None:
    if array.shape != shape:
        raise ValueError(f"{name} has the shape {array.shape}, where the network has {shape}")
    if array.dtype != dtype or not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite {dtype}")
