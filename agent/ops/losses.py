"""The terms of the learners' losses. Each returns one number for each sample."""

from agent.backend.lazy import tf
from agent.interfaces import Tensor


def pick(by_action: Tensor, actions: Tensor) -> Tensor:
    """Select the entry of the action taken from `by_action` [..., A], which has one per action."""
    chosen = tf.one_hot(actions, by_action.shape[-1], dtype=by_action.dtype)
    return tf.reduce_sum(chosen * by_action, axis=-1)


def entropy(log_policy: Tensor) -> Tensor:
    return -tf.reduce_sum(tf.exp(log_policy) * log_policy, axis=-1)


def kl_divergence(log_p: Tensor, log_q: Tensor) -> Tensor:
    """KL(p || q)."""
    return tf.reduce_sum(tf.exp(log_p) * (log_p - log_q), axis=-1)


def huber_loss(errors: Tensor, delta: float = 1.0) -> Tensor:
    """The Huber loss: half the squared error up to an error of `delta`, and linear beyond."""
    size = tf.abs(errors)
    quadratic = tf.minimum(size, delta)
    return 0.5 * tf.square(quadratic) + delta * (size - quadratic)


def clipped_surrogate_loss(ratios: Tensor, advantages: Tensor, cliprange: float) -> Tensor:
    """PPO's policy loss (Schulman et al. 2017, equation 7, negated)."""
    clipped = tf.clip_by_value(ratios, 1 - cliprange, 1 + cliprange)
    return -tf.minimum(ratios * advantages, clipped * advantages)


def clipped_squared_error(
    values: Tensor, old_values: Tensor, returns: Tensor, cliprange: float
) -> Tensor:
    """The squared error, with no credit for moving more than `cliprange` from the old value."""
    clipped = old_values + tf.clip_by_value(values - old_values, -cliprange, cliprange)
    return tf.maximum(tf.square(values - returns), tf.square(clipped - returns))
