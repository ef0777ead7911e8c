"""From `--optimizer` and its settings to the object."""

from agent.learning.natural_gradient import NaturalGradient
from agent.learning.settings import OptimizerSettings
from agent.learning.updater import Optimizer
from agent.networks.network import Network
from agent.optimizers.first_order import FirstOrder
from agent.optimizers.rules import Adam, LayerRate, RMSProp, Rule
from agent.optimizers.soap import RotatedAdam, Soap


def build_optimizer(config: OptimizerSettings, network: Network) -> Optimizer:
    if config.optimizer == "kfac":
        return NaturalGradient(config, network)
    soap = config.soap and config.optimizer == "adam"
    rule: Rule
    if config.optimizer == "rmsprop":
        rule = RMSProp(config.alpha, config.epsilon)
    else:
        rule = RotatedAdam.of(config.epsilon) if soap else Adam(config.epsilon)
    if config.policy_lr_factor != 1:
        rule = LayerRate(rule, "policy", config.policy_lr_factor)
    if soap:
        return Soap(network.weights, rule, config.max_grad_norm, config.soap_interval)
    return FirstOrder(network.weights, rule, config.max_grad_norm)
