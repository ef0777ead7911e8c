"""The learners. Each module named in `ALGORITHMS` offers `build(config, spaces, lanes)`."""

import importlib

from agent.config.settings import Config
from agent.experience.lanes import Lanes
from agent.interfaces import Algorithm
from envs.protocol import Spaces


def build_algorithm(config: Config, spaces: Spaces, lanes: Lanes) -> Algorithm:
    module = importlib.import_module(f"{__name__}.{config.alg}")
    algorithm: Algorithm = module.build(config, spaces, lanes)
    return algorithm
