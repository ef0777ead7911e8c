"""Groups of settings that several learners share. A learner's `Settings` inherits those it reads."""
# ruff: noqa: E501

import math

import numpy as np

from agent.architectures.graph import Graph
from agent.architectures.heads import actor_critic
from agent.config.schema import setting
from agent.config.settings import Config
from agent.interfaces import Metrics, Tensor
from agent.learning.batch import Batch
from agent.ops.critics import value_bins
from agent.ops.schedules import InverseLinearTimeDecay
from envs.errors import BadInput
from envs.protocol import Spaces

MAX_FACTOR_WIDTH = 8192
_SMALLEST_VALUE_UNIT = 0.03  # rollouts without a reward must not blow small errors up

_FIRST_ORDER = {"optimizer": ("rmsprop", "adam")}
_RMSPROP, _ADAM, _KFAC = ({"optimizer": (name,)} for name in ("rmsprop", "adam", "kfac"))
SCALAR_HEAD, _CATEGORICAL = ({"value_head": (name,)} for name in ("scalar", "categorical"))
_CLIP = "limit of the gradient's global norm", 1e-12, 1e12
_EPSILON = "RMSProp's or Adam's epsilon", 1e-20, 1
_ALPHA = "RMSProp's decay", 0, 1
SOAP = ("run Adam in the eigenbasis of each layer's gradients",)
SOAP_INTERVAL = "optimiser steps between renewals of those bases", 1, 10**6
BINS = "bins of a categorical critic", 3, 1001
RANGE = (
    "its last bin's value; 100 holds any return of clipped rewards at a gamma of 0.99",
    0.01,
    1e9,
)


# fmt: off
class FirstOrderSettings(Config):
    """For a learner with one optimiser of its own choice."""

    max_grad_norm: float = setting(0.5, *_CLIP)
    epsilon: float = setting(1e-5, *_EPSILON)


class RMSPropSettings(FirstOrderSettings):
    alpha: float = setting(0.99, *_ALPHA)


class AdvantageSettings(Config):
    lam: float = setting(1.0, "lambda of generalised advantage estimation; 1 gives n-step returns", 0, 1)
    ent_coef: float = setting(0.01, "weight of the entropy bonus", 0, 100)
    vf_coef: float = setting(0.5, "weight of the value loss", 0, 100)


class OptimizerSettings(Config):
    """For a learner that leaves the choice to `--optimizer`, through `build_optimizer`."""

    optimizer: str = setting("rmsprop", "the update rule", choices=("rmsprop", "adam", "kfac"), portable=False)
    max_grad_norm: float = setting(0.5, *_CLIP, when=_FIRST_ORDER)
    epsilon: float = setting(1e-5, *_EPSILON, when=_FIRST_ORDER)
    policy_lr_factor: float = setting(1.0, "the policy's head learns at this multiple of lr", 0, 1000, when=_FIRST_ORDER)
    alpha: float = setting(0.99, *_ALPHA, when=_RMSPROP)
    soap: bool = setting(False, *SOAP, when=_ADAM)
    soap_interval: int = setting(48, *SOAP_INTERVAL, when=_ADAM)
    kfac_clip: float = setting(0.001, "trust region: twice the KL divergence allowed to a step", 1e-12, 100, when=_KFAC)
    anneal_kfac_clip: bool = setting(False, "the trust region's radius falls as the learning rate does", when=_KFAC)
    kfac_damping: float = setting(0.01, "added to the curvature", 1e-12, 1e6, when=_KFAC)
    kfac_momentum: float = setting(0.9, "momentum of the natural gradient", 0, 0.9999, when=_KFAC)
    kfac_decay: float = setting(0.99, "decay of the factors' moving average, each time they are measured", 0, 1, when=_KFAC)
    kfac_samples: int = setting(128, "observations from which the factors are measured", 1, 65_536, when=_KFAC)
    kfac_patches: int = setting(2048, "patches from which a convolution's input factor is measured", 1, 262_144, when=_KFAC)
    kfac_stats_interval: int = setting(1, "updates between measurements of the factors", 1, 1000, when=_KFAC)
    kfac_inverse_interval: int = setting(20, "updates between decompositions of the factors", 1, 1000, when=_KFAC)
    vf_fisher_coef: float = setting(1.0, "weight of the value head in the sampled loss", 0, 100, when=_KFAC)
    # fmt: on

    def value_unit(self, batch: Batch) -> float:
        """What the critic's errors are measured in."""
        return 1.0

    def check(self, spaces: Spaces) -> None:
        super().check(spaces)
        if self.optimizer != "kfac":
            return
        graph = self.graph(spaces)
        if graph.memory_sizes or graph.find("weight"):
            what = "the recurrent network" if graph.memory_sizes else "the nn.weight in"
            raise BadInput(
                f"K-FAC cannot train {what} {self.network}: use --alg a2c or ppo, with their own "
                "optimisers."
            )
        if (width := max(_factor_widths(graph))) > MAX_FACTOR_WIDTH:
            raise BadInput(
                f"K-FAC would need {self._factor_bytes(graph) / 1e9:.1f} GB of memory, for a "
                f"factor {width:,} wide; the limit is {MAX_FACTOR_WIDTH:,}. "
                "Lower --frame_size, or use a smaller network or --alg ppo."
            )

    def large_parts(self, spaces: Spaces) -> dict[str, int]:
        return {"K-FAC": self._factor_bytes(self.graph(spaces))} if self.optimizer == "kfac" else {}

    def _factor_bytes(self, graph: Graph) -> int:
        """Each factor, its inverse, a measurement for each group, and as much again to work in."""
        return 4 * 2 * (2 + self.group_count) * sum(width**2 for width in _factor_widths(graph))


def _factor_widths(graph: Graph) -> list[int]:
    kernels = [shape for name, shape in graph.shapes.items() if name.endswith("/kernel")]
    return [width for shape in kernels for width in (math.prod(shape[:-1]) + 1, shape[-1])]


class ActorCriticSettings(OptimizerSettings, AdvantageSettings):
    """What A2C, ACKTR and PPO share."""

    # fmt: off
    standardize_advantages: bool = setting(False, "to mean 0 and deviation 1 in each batch")
    anneal_entropy: bool = setting(False, "ent_coef falls to 0 at the end of the budget")
    value_head: str = setting("scalar", "the critic predicts one number, or a distribution", choices=("scalar", "categorical"), shapes=True)
    standardize_values: bool = setting(False, "measure the value's error in units of each rollout's own", when=SCALAR_HEAD)
    value_bins: int = setting(51, *BINS, when=_CATEGORICAL, shapes=True)
    value_range: float = setting(100.0, *RANGE, when=_CATEGORICAL, shapes=True)
    # fmt: on

    def build_graph(self, spaces: Spaces) -> Graph:
        categorical = self.value_head == "categorical"
        bins = value_bins(self.value_bins, self.value_range) if categorical else ()
        return actor_critic(self.torso, spaces, self.separate_value, bins)

    def value_unit(self, batch: Batch) -> float:
        """With `standardize_values`, their own size: `vf_coef` then means the same in every game."""
        if not self.standardize_values or self.value_head != "scalar":
            return 1.0
        return math.sqrt(np.mean(np.square(batch.advantages, dtype=float)) + _SMALLEST_VALUE_UNIT**2)

    def loss_weights(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        """`vf_coef` and `ent_coef` for this batch, whose advantages are not yet standardised."""
        unit, share = np.float32(self.value_unit(batch)), np.float32(self._entropy_share(progress))
        return {"vf_coef": float(self.vf_coef / (unit * unit)), "ent_coef": float(self.ent_coef * share)}

    def schedules(self, progress: float) -> Metrics:
        annealed = {"ent_coef": self.ent_coef * self._entropy_share(progress)}
        return super().schedules(progress) | (annealed if self.anneal_entropy else {})

    def _entropy_share(self, progress: float) -> float:
        return InverseLinearTimeDecay(1.0)(progress) if self.anneal_entropy else 1.0
