"""What a value head predicts: one number, or a distribution over bins. Each has its own loss."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agent.backend.lazy import tf
from agent.interfaces import Tensor

_TARGET_WIDTH = 0.75  # the deviation of a target's Gaussian, in bins


class ScalarCritic(NamedTuple):
    mean: Tensor  # [T, B]

    def loss(self, returns: Tensor) -> Tensor:
        """The squared error, [T, B]."""
        return tf.square(returns - self.mean)

    def sampled_loss(self, seed: Tensor, unit: Tensor) -> Tensor:
        return sampled_gaussian_loss(self.mean / unit, seed)


class CategoricalCritic(NamedTuple):
    """HL-Gauss (Farebrother et al. 2024, arXiv:2403.03950), on bins that widen with the value."""

    mean: Tensor  # [T, B]
    logits: Tensor  # [T, B, bins]
    limit: float  # the value of the last bin

    def loss(self, returns: Tensor) -> Tensor:
        """The cross-entropy from a Gaussian around each return, [T, B]."""
        count, end = self.logits.shape[-1], math.sqrt(self.limit + 1) - 1
        squashed = tf.sign(returns) * (tf.sqrt(tf.abs(returns) + 1) - 1)
        place = tf.clip_by_value((squashed / end + 1) / 2, 0, 1) * (count - 1)
        edges = tf.range(count + 1, dtype=place.dtype) - 0.5
        below = tf.math.erf((edges - place[..., None]) / (_TARGET_WIDTH * math.sqrt(2)))
        target = (below[..., 1:] - below[..., :-1]) / (below[..., -1:] - below[..., :1])
        return -tf.reduce_sum(target * tf.nn.log_softmax(self.logits), axis=-1)

    def sampled_loss(self, seed: Tensor, unit: Tensor) -> Tensor:
        return sampled_categorical_loss(self.logits, seed)


Critic = ScalarCritic | CategoricalCritic


def value_bins(count: int, limit: float) -> Sequence[float]:
    """From -limit to limit, evenly spaced in sign(x) (sqrt(|x| + 1) - 1)."""
    squashed = np.linspace(-1, 1, count) * (math.sqrt(limit + 1) - 1)
    return (np.sign(squashed) * ((np.abs(squashed) + 1) ** 2 - 1)).tolist()


def sampled_categorical_loss(logits: Tensor, seed: Tensor) -> Tensor:
    """Summed over the batch: -log p(a), for a drawn from p = softmax(logits) itself."""
    logits = tf.reshape(logits, [-1, logits.shape[-1]])
    drawn = tf.random.stateless_categorical(logits, 1, seed)[:, 0]
    return tf.reduce_sum(tf.nn.sparse_softmax_cross_entropy_with_logits(drawn, logits))


def sampled_gaussian_loss(means: Tensor, seed: Tensor) -> Tensor:
    """Summed over the batch: the squared error from a noisy copy. Its curvature is 4."""
    drawn = tf.stop_gradient(means + tf.random.stateless_normal(tf.shape(means), seed))
    return tf.reduce_sum(tf.square(means - drawn))
