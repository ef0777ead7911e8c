"""Setting TensorFlow up for repeatable work, and leaving a caller's as it was."""

from agent.backend.lazy import start_tensorflow
from agent.config.learners import learner_of
from agent.config.resolve import load_plugins
from agent.config.settings import Config
from agent.experience.random_policy import RandomPolicy
from agent.interfaces import Policy, TrainedPolicy
from agent.storage.checkpoint import Checkpoint, expecting_valid
from envs.protocol import Spaces


def build_policy(config: Config, spaces: Spaces) -> TrainedPolicy:
    """The policy alone, untrained."""
    policy: TrainedPolicy = learner_of(config).build_policy(config, spaces)
    return policy


def policy_for_acting(config: Config, spaces: Spaces) -> TrainedPolicy:
    """In another process, a policy that rounds as the training's own does on a CPU."""
    start_tensorflow("cpu", config.threads or 1, config.busy_threads)
    load_plugins({"alg": config.alg, "network": config.network})
    return build_policy(config, spaces)


def load_policy(checkpoint: Checkpoint) -> TrainedPolicy:
    policy = build_policy(checkpoint.config, checkpoint.spaces)
    with expecting_valid(checkpoint.path):
        policy.set_state(checkpoint.policy)
    return policy


def policy_to_play(agent: Checkpoint | None, spaces: Spaces) -> Policy:
    """The agent's, or else the random one."""
    if agent and agent.config.unrolls:  # one observation at a time is work for one CPU thread
        start_tensorflow("cpu", threads=1, groups=1)
    return load_policy(agent) if agent else RandomPolicy(spaces.num_actions)
