"""Setting TensorFlow up for repeatable work, and leaving a caller's as it was."""

from agent.config.learners import learner_of
from agent.config.settings import Config
from agent.experience.random_policy import RandomPolicy
from agent.interfaces import Policy, TrainedPolicy
from agent.storage.checkpoint import Checkpoint, expecting_valid
from envs.protocol import Spaces


def build_policy(config: Config, spaces: Spaces) -> TrainedPolicy:
    """The policy alone, untrained."""
    policy: TrainedPolicy = learner_of(config).build_policy(config, spaces)
    return policy


def load_policy(checkpoint: Checkpoint) -> TrainedPolicy:
    policy = build_policy(checkpoint.config, checkpoint.spaces)
    with expecting_valid(checkpoint.path):
        policy.set_state(checkpoint.policy)
    return policy


def policy_to_play(agent: Checkpoint | None, spaces: Spaces) -> Policy:
    """The agent's, or else the random one."""
    if agent:
        learner_of(agent.config).runtime.start_for_playing()
    return load_policy(agent) if agent else RandomPolicy(spaces.num_actions)
