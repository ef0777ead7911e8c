"""The optimisers' settings, and building the optimiser that they describe."""
# ruff: noqa: E501

import math
from collections.abc import Sequence
from typing import Any

from agent.algorithms.updater import Optimizer
from agent.config.schema import setting
from agent.config.settings import FINE_TUNING, Config
from agent.errors import BadInput
from agent.networks.graph import Graph
from agent.networks.network import Network
from agent.optimizers.first_order import FirstOrder
from agent.optimizers.kfac.natural_gradient import NaturalGradient
from agent.optimizers.kfac.steps import KFACSettings
from agent.optimizers.links import Adam, Chain, LayerRate, Link, RMSProp, WeightDecay
from agent.optimizers.soap import Soap
from envs.protocol import split_list

MAX_FACTOR_WIDTH = 8192

_FIRST_ORDER = {"optimizer": ("rmsprop", "adam")}
_RMSPROP, _ADAM, _KFAC = ({"optimizer": (name,)} for name in ("rmsprop", "adam", "kfac"))


def optimizer_setting(*choices: str) -> Any:
    """`--optimizer`, with the first choice as its default."""
    return setting(choices[0], "the update rule", choices=choices, portable=False)


class OptimizerSettings(Config):
    """Settings for a learner whose optimiser is chosen by `--optimizer`; see `build_optimizer`."""

    # fmt: off
    optimizer: str = optimizer_setting("rmsprop", "adam", "kfac")
    max_grad_norm: float = setting(0.5, "limit of the gradient's global norm", 1e-12, 1e12, when=_FIRST_ORDER)
    epsilon: float = setting(1e-5, "RMSProp's or Adam's epsilon", 1e-20, 1, when=_FIRST_ORDER)
    policy_lr_factor: float = setting(1.0, "the policy's head learns at this multiple of lr", 0, 1000, when=_FIRST_ORDER)
    decoupled_weight_decay: float | None = setting(None, "each step shrinks every weight matrix by lr times this, as in AdamW", 0, 1000, when=_FIRST_ORDER)
    alpha: float = setting(0.99, "RMSProp's decay", 0, 1, when=_RMSPROP)
    soap: bool = setting(False, "run Adam in the eigenbasis of each layer's gradients", when=_ADAM)
    soap_interval: int = setting(48, "optimiser steps between updates of SOAP's eigenbases", 1, 10**6, when=_ADAM)
    kfac_clip: float = setting(0.001, "trust region: twice the KL divergence allowed to a step", 1e-12, 100, when=_KFAC)
    anneal_kfac_clip: bool = setting(False, "shrink the trust region as the learning rate falls", when=_KFAC)
    kfac_damping: float = setting(0.01, "added to the curvature", 1e-12, 1e6, when=_KFAC)
    kfac_momentum: float = setting(0.9, "momentum of the natural gradient", 0, 0.9999, when=_KFAC)
    kfac_decay: float = setting(0.99, "decay of the factors' moving average, each time they are measured", 0, 1, when=_KFAC)
    kfac_samples: int = setting(128, "observations from which K-FAC's factors are measured", 1, 65_536, when=_KFAC)
    kfac_patches: int = setting(2048, "patches from which a convolution's input factor is measured", 1, 262_144, when=_KFAC)
    kfac_stats_interval: int = setting(1, "updates between measurements of the factors", 1, 1000, when=_KFAC)
    kfac_inverse_interval: int = setting(20, "updates between decompositions of the factors", 1, 1000, when=_KFAC)
    vf_fisher_coef: float = setting(1.0, "weight of the value head in K-FAC's curvature", 0, 100, when=_KFAC)
    # fmt: on

    @property
    def standard_value_errors(self) -> bool:
        """Whether the value loss is divided by each rollout's mean squared advantage."""
        return False

    def for_fine_tuning(self, annealed: bool) -> dict[str, Any]:
        """Shrink the updates for fine-tuning. K-FAC's step size goes with sqrt(`kfac_clip`)."""
        clip = {"kfac_clip": float(f"{self.kfac_clip * FINE_TUNING**2:.3g}")}
        return super().for_fine_tuning(annealed) | (clip if annealed else {})


def build_optimizer(
    config: OptimizerSettings, network: Network, modules: Sequence[str] = ()
) -> Optimizer:
    """Build the optimiser that `--optimizer` names.

    `modules` are prefixes of weight names. RMSProp and Adam clip each one's gradient separately.
    """
    if config.optimizer != "kfac":
        return FirstOrder(network.weights, build_rule(config), config.max_grad_norm, modules)
    settings = KFACSettings(
        clip=config.kfac_clip,
        clip_rate=config.lr if config.anneal_kfac_clip else None,
        damping=config.kfac_damping,
        momentum=config.kfac_momentum,
        decay=config.kfac_decay,
        stats_interval=config.kfac_stats_interval,
        inverse_interval=config.kfac_inverse_interval,
        samples=config.kfac_samples,
        patches=config.kfac_patches,
        value_weight=config.vf_fisher_coef,
        standard_value_errors=config.standard_value_errors,
    )
    return NaturalGradient(network, settings, config.seed)


def build_rule(config: OptimizerSettings) -> Chain:
    links: list[Link]
    if config.optimizer == "rmsprop":
        links = [RMSProp(config.alpha, config.epsilon)]
    else:
        links = [
            Soap(config.epsilon, config.soap_interval) if config.soap else Adam(config.epsilon)
        ]
    if config.policy_lr_factor != 1:
        links.append(LayerRate("policy", config.policy_lr_factor))
    if config.decoupled_weight_decay:
        links.append(WeightDecay(config.decoupled_weight_decay))
    return Chain(*links, *(LayerRate(layer, 0) for layer in split_list(config.freeze)))


def check_optimizer(config: Config, graph: Graph) -> None:
    if not (parts := optimizer_memory(config, graph)):
        return
    if graph.memory_sizes or graph.find("weight"):
        what = "the recurrent network" if graph.memory_sizes else "the nn.weight in"
        raise BadInput(
            f"K-FAC cannot train {what} {config.network}: use --alg a2c or ppo, with their own "
            "optimisers."
        )
    if (width := max(_factor_widths(graph))) > MAX_FACTOR_WIDTH:
        raise BadInput(
            f"K-FAC would need {parts['K-FAC'] / 1e9:.1f} GB of memory, for a "
            f"factor {width:,} wide; the limit is {MAX_FACTOR_WIDTH:,}. "
            "Lower --frame_size, or use a smaller network or --alg ppo."
        )


def optimizer_memory(config: Config, graph: Graph) -> dict[str, int]:
    """The bytes for K-FAC's factors, eigenvectors and working copies; {} for other optimisers."""
    if not isinstance(config, OptimizerSettings) or config.optimizer != "kfac":
        return {}
    return {"K-FAC": 8 * (2 + config.group_count) * sum(n**2 for n in _factor_widths(graph))}


def _factor_widths(graph: Graph) -> list[int]:
    kernels = [shape for name, shape in graph.shapes.items() if name.endswith("/kernel")]
    return [width for shape in kernels for width in (math.prod(shape[:-1]) + 1, shape[-1])]
