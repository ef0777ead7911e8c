"""Q(lambda)'s head: one distribution of returns, which each action tilts up or down.

The network predicts logits z over the bins of returns, and a slope u(a) for each action:

    p(bin i | action a) = softmax over i of (z[i] + (u(a) - mean u) (i - middle bin))

An action's value Q is the mean of its distribution. A steeper slope gives a higher Q, so acting
needs only the slopes. They are the head "logits", and the critic is the best action's distribution.
"""

from collections.abc import Sequence

import numpy as np

from agent.backend.lazy import tf
from agent.interfaces import Tensor
from agent.networks.builder import Builder, Features
from agent.networks.heads import SMALL_GAIN, add_categorical_critic, per_action
from agent.ops.critics import CategoricalCritic, expected_value

# A slope u(a) is the layer's output times this. Q is very sensitive to u, so without the factor a
# single update would reorder the actions.
_SLOPE_UNIT = 0.1


def tilted_head(nn: Builder, x: Features, for_value: Features, bins: Sequence[float]) -> Features:
    slopes = _SLOPE_UNIT * per_action(nn, x)
    nn.head("logits", slopes)
    untilted = nn.dense(for_value, len(bins), SMALL_GAIN, "value")
    # Start peaked at a return of 0: a flat distribution's mean is too sensitive to the slopes.
    nn.start_at("value/bias", -0.5 * np.abs(bin_offsets(len(bins))))
    add_categorical_critic(nn, nn.node("tilt", [untilted, slopes], untilted.shape), bins)
    return x


def bin_offsets(count: int) -> np.ndarray:
    """Each bin's distance from the middle bin."""
    return np.arange(count, dtype=np.float32) - (count - 1) / 2


def best_action_logits(untilted: Tensor, slopes: Tensor) -> Tensor:
    """The logits [N, bins] of the best action's return: `untilted`, tilted by the largest slope."""
    steepest = tf.reduce_max(slopes, axis=-1) - tf.reduce_mean(slopes, axis=-1)
    return untilted + steepest[:, None] * bin_offsets(untilted.shape[-1])


def distribution_at(slope: Tensor, slopes: Tensor, best: CategoricalCritic) -> CategoricalCritic:
    """The return distribution of one action: `best`, tilted by that action's lower `slope`."""
    below_best = slope - tf.reduce_max(slopes, axis=-1)
    logits = best.logits + below_best[..., None] * bin_offsets(len(best.bins))
    return CategoricalCritic(expected_value(logits, best.bins), logits, best.bins)


def tilted_action_values(slopes: Tensor, best: CategoricalCritic) -> Tensor:
    """Q of every action, [T, B, actions]."""
    values = distribution_at(tf.transpose(slopes, [2, 0, 1]), slopes, best).mean
    return tf.transpose(values, [1, 2, 0])
