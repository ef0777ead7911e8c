"""The public Python interface (docs/python.md and docs/extending.md). It loads no TensorFlow."""

from agent.algorithms.a2c import A2C
from agent.algorithms.acktr import ACKTR
from agent.algorithms.dqn import DQN
from agent.algorithms.ppo import PPO
from agent.analysis.results import Report, plot, report
from agent.api.commands import evaluate, train
from agent.api.environments import make_env
from agent.api.learning import Result, learn
from agent.api.policies import Agent, Choice, load_policy
from agent.architectures import torsos
from agent.architectures.builder import Builder, Features
from agent.backend.lazy import tf
from agent.config.schema import setting
from agent.config.settings import Config
from agent.interfaces import Exploration, Rollout, Tensor
from agent.learning.batch import Batch
from agent.learning.learner import RolloutLearner
from agent.learning.optimizers import build_optimizer
from agent.learning.settings import OptimizerSettings
from agent.learning.updater import Updater
from agent.networks.network import Output
from agent.ops.losses import entropy, pick
from agent.ops.returns import discount_with_dones
from agent.optimizers.first_order import FirstOrder
from agent.optimizers.rules import Adam, RMSProp
from agent.training.callbacks import Callback
from agent.training.run import Run
from envs.errors import BadInput, RunFailure

__all__ = [
    "A2C",
    "ACKTR",
    "DQN",
    "PPO",
    "Adam",
    "Agent",
    "BadInput",
    "Batch",
    "Builder",
    "Callback",
    "Choice",
    "Config",
    "Exploration",
    "Features",
    "FirstOrder",
    "OptimizerSettings",
    "Output",
    "RMSProp",
    "Report",
    "Result",
    "Rollout",
    "RolloutLearner",
    "Run",
    "RunFailure",
    "Tensor",
    "Updater",
    "build_optimizer",
    "discount_with_dones",
    "entropy",
    "evaluate",
    "learn",
    "load_policy",
    "make_env",
    "pick",
    "plot",
    "report",
    "setting",
    "tf",
    "torsos",
    "train",
]
