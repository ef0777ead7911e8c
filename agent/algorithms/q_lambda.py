"""Peng's Q(lambda) on stretches from replay (Peng and Williams 1996; Daley and Amato 2019).

The network predicts one distribution of returns, and a slope for each action. An action's own
distribution is that one, tilted: each bin's logit gains the bin's place times the action's slope,
less the mean slope. A steeper slope means a higher Q, so acting needs only the slopes.
"""

from typing import NamedTuple

import numpy as np

from agent.architectures.graph import centred_places
from agent.backend.lazy import tf
from agent.experience.replay import Stretches
from agent.interfaces import Tensor
from agent.learning.batch import compiled_advantages
from agent.networks.network import Output
from agent.networks.policy import NetworkPolicy
from agent.ops.critics import CategoricalCritic
from agent.ops.losses import pick


class Steps(NamedTuple):
    """A batch of one-step sequences, [1, B, ...]."""

    observations: Tensor
    actions: Tensor
    returns: Tensor
    weights: Tensor  # 0 for the step at which a game was cut off: what followed it is not stored


def with_returns(played: Stretches, policy: NetworkPolicy, gamma: float, lam: float) -> Steps:
    """G[t] = r[t] + gamma ((1 - lam) V[t+1] + lam G[t+1]), by the network as it is now."""
    count = played.actions.shape[1]
    memory, first = policy.initial_memory(count), np.zeros(count, bool)

    def evaluate(observations: np.ndarray) -> np.ndarray:
        return policy.act(observations, memory, first, None).values

    values = np.stack(policy.network.shards.map(evaluate, list(played.observations)))
    # A step that was cut off is paid its own value, so the steps before it bootstrap from that.
    rewards = np.where(played.truncated, values[:-1], played.rewards)
    advantages = compiled_advantages(gamma, lam)(
        rewards, values, np.zeros_like(rewards), played.terminated, played.truncated
    )
    returns, weights = values[:-1] + advantages.numpy(), (~played.truncated).astype(np.float32)
    fields = (played.observations[:-1], played.actions, returns, weights)
    return Steps._make(field.reshape(1, -1, *field.shape[2:]) for field in fields)


def loss(output: Output, batch: Steps) -> dict[str, Tensor]:
    best = output.critic
    assert isinstance(best, CategoricalCritic)
    shortfall = pick(output.logits, batch.actions) - tf.reduce_max(output.logits, axis=-1)
    tilt = shortfall[..., None] * centred_places(best.logits.shape[-1])
    errors = best._replace(logits=best.logits + tilt).loss(batch.returns)
    mean = tf.reduce_mean(batch.weights * errors)
    return {"loss": mean, "value_loss": mean, "mean_q": tf.reduce_mean(best.mean)}
