"""What A2C, ACKTR and PPO share: their settings, their returns, and passes over a rollout."""
# ruff: noqa: E501

import functools
import statistics
from typing import Any

import numpy as np

from agent.algorithms.learner import RolloutLearner
from agent.algorithms.optimizers import OptimizerSettings, build_optimizer
from agent.algorithms.updater import Terms, Updater
from agent.config.schema import setting
from agent.config.settings import FINE_TUNING, Config
from agent.experience.rollout import Rollout, shuffled_steps
from agent.interfaces import Metrics, Tensor
from agent.networks.heads import Heads, actor_critic
from agent.networks.network import Output
from agent.ops.critics import value_bins
from agent.ops.schedules import InverseLinearTimeDecay
from agent.ops.statistics import error_scale, explained_variance

SCALAR_HEAD, _CATEGORICAL = ({"value_head": (name,)} for name in ("scalar", "categorical"))
BINS = "bins of a categorical critic", 3, 1001
RANGE = "the value of the critic's highest bin; 100 covers any return of clipped rewards at a gamma of 0.99", 0.01, 1e9  # fmt: skip


class AdvantageSettings(Config):
    # fmt: off
    lam: float = setting(1.0, "lambda of generalised advantage estimation; 1 gives n-step returns", 0, 1)
    ent_coef: float = setting(0.01, "weight of the entropy bonus", 0, 100)
    vf_coef: float = setting(0.5, "weight of the value loss", 0, 100)
    # fmt: on


class ActorCriticSettings(OptimizerSettings, AdvantageSettings):
    several_games = True

    # fmt: off
    standardize_advantages: bool = setting(False, "scale each batch's advantages to mean 0 and standard deviation 1")
    anneal_entropy: bool = setting(False, "ent_coef falls to 0 at the end of the budget")
    value_head: str = setting("scalar", "the critic predicts one number, or a distribution", choices=("scalar", "categorical"), shapes=True)
    standardize_values: bool = setting(False, "divide the value loss by the mean squared advantage of each rollout", when=SCALAR_HEAD)
    value_bins: int = setting(51, *BINS, when=_CATEGORICAL, shapes=True)
    value_range: float = setting(100.0, *RANGE, when=_CATEGORICAL, shapes=True)
    # fmt: on

    @property
    def standard_value_errors(self) -> bool:
        return self.standardize_values and self.value_head == "scalar"

    def entropy_weight(self, progress: float) -> float:
        return InverseLinearTimeDecay(self.ent_coef)(progress * self.anneal_entropy)

    def for_fine_tuning(self, annealed: bool) -> dict[str, Any]:
        entropy = {"ent_coef": float(f"{self.ent_coef * FINE_TUNING:.3g}")}
        return super().for_fine_tuning(annealed) | (entropy if self.anneal_entropy else {})

    def schedules(self, progress: float) -> Metrics:
        annealed = {"ent_coef": self.entropy_weight(progress)} if self.anneal_entropy else {}
        return super().schedules(progress) | annealed


class ActorCritic(RolloutLearner):
    """A subclass defines the loss, and in `learn` takes one or more gradient steps on it."""

    config: ActorCriticSettings

    @staticmethod
    def standard_heads(config: Any) -> Heads:
        if config.value_head == "scalar":
            return actor_critic
        return functools.partial(
            actor_critic, bins=value_bins(config.value_bins, config.value_range)
        )

    def setup(self) -> None:
        self.updater = Updater(self.network, self.loss, build_optimizer(self.config, self.network))

    def loss(self, output: Output, batch: Rollout, **weights: Tensor) -> Terms:
        raise NotImplementedError

    def batch_of(self, rollout: Rollout) -> Rollout:
        return Rollout.of(rollout, self.config.gamma, self.config.lam)

    def loss_coefficients(self, batch: Rollout, progress: float) -> dict[str, Tensor]:
        """The loss's coefficients. `--standardize_values` divides `vf_coef` by mean(advantage²)."""
        config = self.config
        unit = error_scale(batch.advantages) if config.standard_value_errors else 1.0
        return {"vf_coef": config.vf_coef / unit**2, "ent_coef": config.entropy_weight(progress)}

    def standardized(self, batch: Rollout, chosen: np.ndarray | slice = slice(None)) -> Rollout:
        """Standardise the advantages of the `chosen` sequences, if the settings ask for that.

        If a game has only one environment, its advantages are scaled but not centred. The steps of
        one short sequence have similar advantages, so centring would remove most of the signal.
        """
        if not self.config.standardize_advantages:
            return batch
        centre = self.config.num_env > len(self.spaces.own_actions)
        return batch.with_standard_advantages(chosen, centre)

    def learn_in_passes(
        self, rollout: Rollout, progress: float, passes: int, minibatches: int
    ) -> Metrics:
        """Train on `rollout` for `passes` epochs of shuffled minibatches. Returns mean metrics."""
        config, batch = self.config, self.batch_of(rollout)
        rate, coefficients = config.learning_rate(progress), self.loss_coefficients(batch, progress)
        (steps, sequences), history = batch.actions.shape, []
        if batch.memory.size:  # a recurrent network needs whole sequences in a minibatch
            steps = 1
        else:
            batch = batch.as_single_steps()
        by_sequence = self.network.stem is not None
        for _ in range(passes):
            for chosen in shuffled_steps((steps, sequences), minibatches, self.random, by_sequence):
                own = self.standardized(batch, chosen)
                history.append(self.updater.step(own, rate, chosen, **coefficients))
        means = {name: statistics.fmean(each[name] for each in history) for name in history[0]}
        counts = {name: last for name, last in history[-1].items() if isinstance(last, int)}
        return (
            means | counts | {"explained_variance": explained_variance(batch.values, batch.returns)}
        )
