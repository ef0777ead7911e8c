"""The learners. Each module named in `LEARNERS` offers `build(config, spaces, lanes)`."""

import importlib
from typing import Any

from agent.config.settings import Config
from agent.experience.lanes import Lanes
from agent.interfaces import Algorithm, TrainedPolicy
from envs.protocol import Spaces


def build_algorithm(config: Config, spaces: Spaces, lanes: Lanes) -> Algorithm[Any]:
    module = importlib.import_module(f"{__name__}.{config.alg}")
    algorithm: Algorithm[Any] = module.build(config, spaces, lanes)
    return algorithm


def build_policy(config: Config, spaces: Spaces) -> TrainedPolicy:
    """The policy alone, untrained. Only a learner that unrolls loads TensorFlow for it."""
    if config.learner.unrolls:
        from agent.networks.policy import NetworkPolicy

        return NetworkPolicy(config, spaces)
    from agent.networks.population import Population

    return Population(config, spaces)
