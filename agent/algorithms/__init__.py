"""The learners: each module has one, with its settings. agent/config/learners.py names them."""

from typing import cast

from agent.backend.threads import ThreadPool
from agent.config.learners import find_learner
from agent.config.settings import Config
from agent.interfaces import StepSource, TrainedPolicy
from agent.learning.learner import Learner
from envs import plugins
from envs.protocol import Spaces


def learner_class(config: Config) -> type[Learner[StepSource]]:
    plugins.require_named("this agent", alg=config.alg)
    return cast(type[Learner[StepSource]], find_learner(config.alg))


def build_algorithm(
    config: Config, spaces: Spaces, pool: ThreadPool | None = None
) -> Learner[StepSource]:
    with plugins.blaming_if_plugin(config.alg):
        return learner_class(config)(config, spaces, pool)


def build_policy(config: Config, spaces: Spaces) -> TrainedPolicy:
    """The policy alone, untrained."""
    with plugins.blaming_if_plugin(config.alg):
        return learner_class(config).build_policy(config, spaces)
