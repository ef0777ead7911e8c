"""Choosing actions from logits."""

import numpy as np

from agent.errors import NotFinite

_NEVER = 1e-30  # stands for a probability of 0, whose logarithm would be infinite


def log_policy_of(logits: np.ndarray, greedy_epsilon: float | None) -> np.ndarray:
    """The actions' log-probabilities: softmax if `greedy_epsilon` is None, else epsilon-greedy."""
    log_policy = log_softmax(logits)
    if greedy_epsilon is None:
        return log_policy
    best = np.arange(logits.shape[-1]) == logits.argmax(axis=-1)[..., None]
    return log_mixture(best, greedy_epsilon)


def is_distribution(probabilities: np.ndarray) -> bool:
    return bool(probabilities.min() >= 0 and np.abs(probabilities.sum(axis=-1) - 1).max() < 1e-3)


def log_mixture(probabilities: np.ndarray, epsilon: float | np.ndarray) -> np.ndarray:
    """Mix in the uniform distribution, with the weight `epsilon`, and take the logarithm."""
    mixed = (1 - epsilon) * probabilities + epsilon / probabilities.shape[-1]
    return np.log(np.maximum(mixed, _NEVER), dtype=np.float32)


def log_softmax(logits: np.ndarray) -> np.ndarray:
    if not np.isfinite(logits).all():
        raise NotFinite("the policy's logits are not finite")
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def choose_actions(log_policy: np.ndarray, draws: np.ndarray | None) -> np.ndarray:
    """Sample each action with its uniform draw in [0, 1). Without draws, take the likeliest."""
    if draws is None:
        return log_policy.argmax(axis=-1)
    cumulative = np.exp(log_policy).cumsum(axis=-1, dtype=np.float64)
    return (cumulative[:, :-1] <= draws[:, None] * cumulative[:, -1:]).sum(axis=-1)
