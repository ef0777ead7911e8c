"""How far an update moved the policy: the KL divergence between the policy before and after."""

from collections.abc import Sequence

import numpy as np

from agent.experience.rollout import Rollout
from agent.interfaces import Policy
from agent.ops.sampling import log_softmax

_STEPS_A_SAMPLE = 20  # measuring on 1 step in 20 takes at most a fortieth of an iteration's time


def sampled_envs(groups: Sequence[slice], steps: int) -> list[slice]:
    """The environments on which the KL divergence is measured: the first few, as slices.

    `groups` are the batches in which the environments acted. The slices follow those batches,
    because the policy is already compiled for their sizes.
    """
    count = max(2, groups[-1].stop * steps // _STEPS_A_SAMPLE)
    return [slice(each.start, min(each.stop, count)) for each in groups if each.start < count]


def divergence(policy: Policy, played: Rollout, groups: Sequence[slice]) -> float:
    """KL(old || new policy) at the rollout's first step, the only one with a stored LSTM state."""
    act, logits = policy.snapshot().act, []
    for envs in sampled_envs(groups, len(played.actions)):
        optional = played.extras.get("noise"), played.game_ids
        noise, game_ids = (None if each is None else each[0, envs] for each in optional)
        observations, first = played.observations[0, envs], played.first[0, envs]
        logits.append(act(observations, played.memory[envs], first, None, noise, game_ids).logits)
    # Use float64: float32's rounding errors are as large as the divergence of a small update.
    new = log_softmax(np.concatenate(logits, dtype=float))
    old = log_softmax(played.log_policy[0, : len(new)].astype(float))
    return float(np.mean(np.sum(np.exp(old) * (old - new), axis=-1)))
