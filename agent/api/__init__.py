"""The public Python interface (docs/python.md and docs/extending.md). It loads no TensorFlow."""

from agent.algorithms.a2c import A2C
from agent.algorithms.acktr import ACKTR
from agent.algorithms.dqn import DQN
from agent.algorithms.learner import RolloutLearner
from agent.algorithms.optimizers import OptimizerSettings, build_optimizer
from agent.algorithms.ppo import PPO
from agent.algorithms.q_lambda import QLambda
from agent.algorithms.rainbow import Rainbow
from agent.algorithms.updater import Updater
from agent.analysis.results import Report
from agent.api.agents import Agent, Choice, load_policy, make_env
from agent.api.commands import evaluate, games, plot, report, sweep, train
from agent.api.learning import Result, learn
from agent.backend.lazy import tf
from agent.config.schema import setting
from agent.config.settings import Config
from agent.errors import BadInput, RunFailure
from agent.experience.rollout import Batch, Rollout
from agent.interfaces import Exploration, Tensor
from agent.networks import torsos
from agent.networks.builder import Builder, Features
from agent.networks.heads import q_head
from agent.networks.network import Output
from agent.ops.losses import entropy, pick
from agent.ops.returns import discount_with_dones
from agent.optimizers.first_order import FirstOrder
from agent.optimizers.links import Adam, Average, Chain, Clip, LayerRate, Link, RMSProp, WeightDecay
from agent.optimizers.soap import Soap
from agent.training.callbacks import Callback
from agent.training.run import Run

__all__ = [
    "A2C",
    "ACKTR",
    "DQN",
    "PPO",
    "Adam",
    "Agent",
    "Average",
    "BadInput",
    "Batch",
    "Builder",
    "Callback",
    "Chain",
    "Choice",
    "Clip",
    "Config",
    "Exploration",
    "Features",
    "FirstOrder",
    "LayerRate",
    "Link",
    "OptimizerSettings",
    "Output",
    "QLambda",
    "RMSProp",
    "Rainbow",
    "Report",
    "Result",
    "Rollout",
    "RolloutLearner",
    "Run",
    "RunFailure",
    "Soap",
    "Tensor",
    "Updater",
    "WeightDecay",
    "build_optimizer",
    "discount_with_dones",
    "entropy",
    "evaluate",
    "games",
    "learn",
    "load_policy",
    "make_env",
    "pick",
    "plot",
    "q_head",
    "report",
    "setting",
    "sweep",
    "tf",
    "torsos",
    "train",
]
