"""What a value head predicts: one number, or a distribution over bins. Each has its own loss."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agent.backend.lazy import tf
from agent.interfaces import Tensor

# The share of a bin's probability that passes to its neighbours. Two such passes make the critic's
# target about as wide as the Gaussian of Farebrother et al. 2024 (standard deviation 0.75 bins).
_SPREAD = 0.25


class ScalarCritic(NamedTuple):
    mean: Tensor  # [T, B]

    def loss(self, returns: Tensor) -> Tensor:
        """The squared error, [T, B]."""
        return tf.square(returns - self.mean)

    def sampled_loss(self, seed: Tensor, unit: Tensor) -> Tensor:
        return sampled_gaussian_loss(self.mean / unit, seed)


class CategoricalCritic(NamedTuple):
    """A distribution over returns, learned by cross-entropy (Farebrother et al. 2024)."""

    mean: Tensor  # [T, B]
    logits: Tensor  # [T, B, bins]
    bins: Sequence[float]  # the return that each bin stands for, from low to high

    def loss(self, returns: Tensor) -> Tensor:
        """The cross-entropy, [T, B]."""
        targets = smoothed_two_hot(returns, np.array(self.bins))
        return -tf.reduce_sum(targets * tf.nn.log_softmax(self.logits), axis=-1)

    def sampled_loss(self, seed: Tensor, unit: Tensor) -> Tensor:
        return sampled_categorical_loss(self.logits, seed)


Critic = ScalarCritic | CategoricalCritic


def expected_value(logits: Tensor, bins: Sequence[float]) -> Tensor:
    """The mean of the distribution over `bins` that has these logits, [..., bins]."""
    return tf.reduce_sum(tf.nn.softmax(logits) * bins, axis=-1)


def value_bins(count: int, limit: float) -> Sequence[float]:
    """`count` bin values x from -limit to limit, evenly spaced in sign(x) (sqrt(|x| + 1) - 1)."""
    squashed = np.linspace(-1, 1, count) * (math.sqrt(limit + 1) - 1)
    return (np.sign(squashed) * ((np.abs(squashed) + 1) ** 2 - 1)).tolist()


def smoothed_two_hot(returns: Tensor, bins: np.ndarray) -> Tensor:
    """For each return, a narrow distribution over the bins whose mean is exactly that return.

    The bins get wider away from 0, so a Gaussian over them would have its mean too far from 0, and
    bootstrapping would add up that error. Instead, a return is split between its two nearest bins.
    Each bin then passes some probability to both neighbours, in shares that keep the mean.
    A return beyond the last bin counts as that bin.
    """
    gaps, inner = np.diff(bins), np.arange(1, len(bins) - 1)
    upward = gaps[:-1] / (gaps[:-1] + gaps[1:])
    spread = np.eye(len(bins))
    spread[inner, inner] -= _SPREAD
    spread[inner, inner + 1], spread[inner, inner - 1] = _SPREAD * upward, _SPREAD * (1 - upward)
    around = spread @ spread  # row i is the target distribution for a return equal to bins[i]
    crossed = tf.clip_by_value(
        (returns[..., None] - bins[:-1]) / gaps, 0, 1
    )  # for each gap between two bins, the share of it that lies below the return
    return around[0] + tf.tensordot(crossed, tf.cast(np.diff(around, axis=0), crossed.dtype), 1)


def project(probabilities: Tensor, returns: Tensor, atoms: Sequence[float]) -> Tensor:
    """Move a distribution over `returns` [..., K] onto the evenly spaced `atoms`.

    Each return's probability is split between the two atoms around it, the nearer getting more. A
    return beyond the last atom counts as that atom (Bellemare et al. 2017, equation 7).
    """
    returns = tf.clip_by_value(returns, atoms[0], atoms[-1])
    shares = tf.nn.relu(1 - tf.abs(returns[..., None] - atoms) / (atoms[1] - atoms[0]))
    return tf.matmul(probabilities[..., None, :], shares)[..., 0, :]


def sampled_categorical_loss(logits: Tensor, seed: Tensor) -> Tensor:
    """For K-FAC: the sum of -log p(a), where each a is drawn from p = softmax(logits) itself."""
    logits = tf.reshape(logits, [-1, logits.shape[-1]])
    drawn = tf.random.stateless_categorical(logits, 1, seed)[:, 0]
    return tf.reduce_sum(tf.nn.sparse_softmax_cross_entropy_with_logits(drawn, logits))


def sampled_gaussian_loss(means: Tensor, seed: Tensor) -> Tensor:
    """For K-FAC: the sum of squared errors, where the targets are the means plus Gaussian noise."""
    drawn = tf.stop_gradient(means + tf.random.stateless_normal(tf.shape(means), seed))
    return tf.reduce_sum(tf.square(means - drawn))
