"""Rainbow (Hessel et al. 2018): DQN with six improvements.

DQN already has four of them: double Q, prioritised replay, a dueling head and n-step returns. This
file adds the other two: a distribution of returns for each action (C51; Bellemare et al. 2017), and
exploration by noisy weights (Fortunato et al. 2018).
"""
# ruff: noqa: E501

import functools
from typing import Any, TypeAlias

import numpy as np

from agent.algorithms.actor_critic import BINS, RANGE
from agent.algorithms.dqn import DQN, DQNSettings
from agent.backend.lazy import tf
from agent.config.schema import setting
from agent.experience.replay import Transitions
from agent.interfaces import Plan, Tensor
from agent.networks.heads import Heads
from agent.networks.layers import factorised_noise
from agent.networks.network import Output
from agent.ops.critics import project

# An update runs three networks, each with noise of its own: the online network on the observations
# and on the next observations, and the target network.
_NOISES = ("noise", "next_noise", "target_noise")


class RainbowSettings(DQNSettings):
    """The paper's settings. It counts frames, and we count steps of four frames."""

    model = "rainbow_network"

    alg: str = "rainbow"
    network: str = "conv_nature"
    hiddens: str | None = "512"
    num_timesteps: int = 50_000_000
    lr: float = 6.25e-5
    epsilon: float = 1.5e-4
    buffer_size: int = 1_000_000
    learning_starts: int = 20_000
    target_network_update_freq: int = 8000
    return_steps: int = 3
    prioritized_replay: bool = True
    prioritized_replay_alpha: float = 0.5
    exploration_fraction: float = 0.0
    # The paper has 0. But we evaluate without noise, where a fully greedy agent could loop forever.
    exploration_final_eps: float = 0.001

    # fmt: off
    value_bins: int = setting(51, *BINS, shapes=True)
    value_range: float = setting(10.0, *RANGE, shapes=True)
    noisy_sigma: float = setting(0.5, "the initial size of the noise in the head's weights; 0 for plain layers", 0, 100, shapes=True)
    # fmt: on

    @property
    def atoms(self) -> list[float]:
        """The returns to which the network gives probabilities."""
        return list(map(float, np.linspace(-self.value_range, self.value_range, self.value_bins)))


class Rainbow(DQN):
    Settings: TypeAlias = RainbowSettings
    config: RainbowSettings

    @staticmethod
    def standard_heads(config: Any) -> Heads:
        heads: Any = DQN.standard_heads(config)
        return functools.partial(heads, atoms=config.atoms, sigma=config.noisy_sigma)

    def plan_iteration(self, steps: int, progress: float) -> Plan:
        """Each action is chosen with new noise, whatever else `exploration` asks for."""
        plan = super().plan_iteration(steps, progress)
        if not (size := self.network.noise_size):
            return plan
        noise = factorised_noise((plan.steps + 1, self.config.num_env, size), self.random)
        return plan._replace(exploration=plan.exploration._replace(noise=noise))

    def _extras(self, count: int, random: np.random.Generator) -> dict[str, np.ndarray]:
        """All the transitions of a batch share their noise."""
        size = self.network.noise_size
        return {
            name: np.tile(factorised_noise((size,), random), (1, count, 1))
            for name in (_NOISES if size else ())
        }

    def _scaled_importance(self, importance: np.ndarray) -> np.ndarray:
        """Make the batch's largest weight 1, as DeepMind's code does.

        Somewhere in replay a KL divergence is nearly 0. On DQN's scale that would make all other
        weights tiny, and the gradient would vanish beside Adam's large epsilon.
        """
        scaled: np.ndarray = importance / importance.max()
        return scaled

    def compute_returns(self, batch: Transitions) -> Tensor:
        """The target distributions [1, B, atoms] for the actions that were taken."""
        after, noise, atoms = batch.next_observations, batch.extras.get, self.config.atoms
        chooser = target = self.network(after, noise=noise("target_noise"), weights=self.target)
        if self.config.double_q:
            chooser = self.network(after, noise=noise("next_noise"))
        best = tf.argmax(chooser.action_values, axis=-1)
        returns = batch.rewards[..., None] + batch.discounts[..., None] * atoms
        return project(tf.nn.softmax(_atom_logits(target, best)), returns, atoms)

    def _compare(
        self, output: Output, batch: Transitions, targets: Tensor
    ) -> tuple[Tensor, Tensor]:
        """KL(target || prediction) is both the loss and the error that sets the priority."""
        predicted = tf.nn.log_softmax(_atom_logits(output, batch.actions))
        divergence = tf.reduce_sum(tf.math.xlogy(targets, targets) - targets * predicted, axis=-1)
        return divergence, tf.nn.relu(divergence)  # rounding can take it just below 0


def _atom_logits(output: Output, actions: Tensor) -> Tensor:
    """The logits [1, B, atoms] of the return's distribution after each of `actions` [1, B]."""
    logits = output.heads["atom_logits"]
    return tf.reduce_sum(tf.one_hot(actions, logits.shape[-2])[..., None] * logits, axis=-2)
