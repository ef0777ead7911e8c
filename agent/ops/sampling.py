"""Choosing actions from logits."""

import numpy as np

from envs.errors import NotFinite


def log_softmax(logits: np.ndarray) -> np.ndarray:
    if not np.isfinite(logits).all():
        raise NotFinite("the policy's logits are not finite")
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def choose_actions(log_policy: np.ndarray, draws: np.ndarray | None) -> np.ndarray:
    """Invert each row's distribution at its uniform draw in [0, 1); with no draws, its mode."""
    if draws is None:
        return log_policy.argmax(axis=-1)
    cumulative = np.exp(log_policy).cumsum(axis=-1, dtype=np.float64)
    return (cumulative[:, :-1] <= draws[:, None] * cumulative[:, -1:]).sum(axis=-1)
