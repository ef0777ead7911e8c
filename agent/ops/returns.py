"""Returns and advantages. Time is the first axis, and everything is differentiable."""

from agent.backend.lazy import tf
from agent.interfaces import Tensor


def discount_with_dones(
    rewards: Tensor, dones: Tensor, gamma: Tensor, bootstrap: Tensor = 0.0
) -> Tensor:
    """R[t] = rewards[t] + gamma (1 - dones[t]) R[t+1], from R[T] = `bootstrap`."""
    rewards = tf.convert_to_tensor(rewards, dtype_hint=tf.float32)
    continues = 1 - tf.cast(dones, rewards.dtype)
    if not rewards.shape.is_compatible_with(continues.shape):
        raise ValueError(f"rewards {rewards.shape} and dones {continues.shape} differ in shape")
    return tf.scan(
        lambda later, step: step[0] + step[1] * later,
        (rewards, gamma * continues),
        initializer=tf.zeros_like(rewards[0]) + bootstrap,
        reverse=True,
    )


def generalized_advantages(
    rewards: Tensor, dones: Tensor, values: Tensor, gamma: Tensor, lam: Tensor
) -> Tensor:
    """GAE (Schulman et al. 2016) from T+1 `values`. With `lam` 1: the n-step return less the value.

    A[t] = error[t] + gamma lam (1 - dones[t]) A[t+1]
    """
    values = tf.convert_to_tensor(values, dtype_hint=tf.float32)
    continues = 1 - tf.cast(dones, values.dtype)
    errors = rewards + gamma * continues * values[1:] - values[:-1]
    return discount_with_dones(errors, dones, gamma * lam)


def bootstrap_time_limits(
    rewards: Tensor, truncated: Tensor, final_values: Tensor, gamma: Tensor
) -> Tensor:
    """Rewards in which an episode that was cut off is paid the future that it would have had."""
    return rewards + gamma * tf.where(truncated, final_values, tf.zeros_like(final_values))
