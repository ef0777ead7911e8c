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


def td_errors(rewards: Tensor, dones: Tensor, values: Tensor, gamma: Tensor) -> Tensor:
    """error[t] = rewards[t] + gamma (1 - dones[t]) values[t+1] - values[t]"""
    values = tf.convert_to_tensor(values, dtype_hint=tf.float32)
    continues = 1 - tf.cast(dones, values.dtype)
    return rewards + gamma * continues * values[1:] - values[:-1]


def generalized_advantages(
    rewards: Tensor, dones: Tensor, values: Tensor, gamma: Tensor, lam: Tensor
) -> Tensor:
    """Generalised advantage estimation (GAE; Schulman et al. 2016), from T+1 `values`.

    A[t] = td_error[t] + gamma lam (1 - dones[t]) A[t+1]

    With `lam` 1, this is the n-step return minus the value.
    """
    return discount_with_dones(td_errors(rewards, dones, values, gamma), dones, gamma * lam)


def lambda_returns(
    rewards: Tensor, values: Tensor, terminated: Tensor, truncated: Tensor, gamma: float, lam: float
) -> Tensor:
    """Peng's Q(lambda) returns, where the T+1 `values` are each observation's best action value.

    G[t] = r[t] + gamma ((1 - lam) V[t+1] + lam G[t+1]), starting from G[T] = V[T]

    If the episode terminates at step t, G[t] = r[t]. If it is truncated there, the rest is unknown,
    so G[t] = V[t]. We sum the TD errors, which gives the same as the recursion.
    """
    errors = tf.where(truncated, 0.0, td_errors(rewards, terminated, values, gamma))
    return values[:-1] + discount_with_dones(errors, terminated | truncated, gamma * lam)


def bootstrap_time_limits(
    rewards: Tensor, truncated: Tensor, final_values: Tensor, gamma: Tensor
) -> Tensor:
    """On truncation, bootstrap: add the discounted value of the last observation to the reward."""
    return rewards + gamma * tf.where(truncated, final_values, tf.zeros_like(final_values))
