"""Training, scoring and using an agent from Python (docs/python.md). It loads no TensorFlow."""

from agent.api.commands import evaluate, train
from agent.api.environments import make_env
from agent.api.learning import Result, learn
from agent.api.policies import Agent, Choice, load_policy
from agent.training.callbacks import Callback
from agent.training.run import Run
from envs.errors import BadInput, RunFailure

__all__ = [
    "Agent",
    "BadInput",
    "Callback",
    "Choice",
    "Result",
    "Run",
    "RunFailure",
    "evaluate",
    "learn",
    "load_policy",
    "make_env",
    "train",
]
