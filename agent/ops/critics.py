"""What a value head predicts: one number, or a distribution over bins. Each has its own loss."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agent.backend.lazy import tf
from agent.interfaces import Tensor

_SPREAD = 0.25  # twice over, it is about as wide as HL-Gauss's deviation of 0.75 bins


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
    bins: Sequence[float]  # their values, rising

    def loss(self, returns: Tensor) -> Tensor:
        """[T, B]"""
        targets = smoothed_two_hot(returns, np.array(self.bins))
        return -tf.reduce_sum(targets * tf.nn.log_softmax(self.logits), axis=-1)

    def sampled_loss(self, seed: Tensor, unit: Tensor) -> Tensor:
        return sampled_categorical_loss(self.logits, seed)


Critic = ScalarCritic | CategoricalCritic


def expected_value(logits: Tensor, bins: Sequence[float]) -> Tensor:
    """The mean of the distribution over `bins` that has these logits, [..., bins]."""
    return tf.reduce_sum(tf.nn.softmax(logits) * bins, axis=-1)


def value_bins(count: int, limit: float) -> Sequence[float]:
    """From -limit to limit, evenly spaced in sign(x) (sqrt(|x| + 1) - 1)."""
    squashed = np.linspace(-1, 1, count) * (math.sqrt(limit + 1) - 1)
    return (np.sign(squashed) * ((np.abs(squashed) + 1) ** 2 - 1)).tolist()


def smoothed_two_hot(returns: Tensor, bins: np.ndarray) -> Tensor:
    """[..., bins]: for each return, a few bins' worth of probability whose mean is that return.

    A Gaussian over uneven bins would lean outwards, and bootstrapping would add up the error. So a
    return is shared between its two bins, and each bin then passes some on to its neighbours, more
    to the nearer. Returns beyond the last bin count as that bin.
    """
    gaps, inner = np.diff(bins), np.arange(1, len(bins) - 1)
    upward = gaps[:-1] / (gaps[:-1] + gaps[1:])
    spread = np.eye(len(bins))
    spread[inner, inner] -= _SPREAD
    spread[inner, inner + 1], spread[inner, inner - 1] = _SPREAD * upward, _SPREAD * (1 - upward)
    around = spread @ spread  # row i is the target of the return bins[i]
    crossed = tf.clip_by_value((returns[..., None] - bins[:-1]) / gaps, 0, 1)  # of each gap
    return around[0] + tf.tensordot(crossed, tf.cast(np.diff(around, axis=0), crossed.dtype), 1)


def sampled_categorical_loss(logits: Tensor, seed: Tensor) -> Tensor:
    """Summed over the batch: -log p(a), for a drawn from p = softmax(logits) itself."""
    logits = tf.reshape(logits, [-1, logits.shape[-1]])
    drawn = tf.random.stateless_categorical(logits, 1, seed)[:, 0]
    return tf.reduce_sum(tf.nn.sparse_softmax_cross_entropy_with_logits(drawn, logits))


def sampled_gaussian_loss(means: Tensor, seed: Tensor) -> Tensor:
    """Summed over the batch: the squared error from a noisy copy. Its curvature is 4."""
    drawn = tf.stop_gradient(means + tf.random.stateless_normal(tf.shape(means), seed))
    return tf.reduce_sum(tf.square(means - drawn))
