"""How far an update moved the policy: the KL divergence from the one that played its rollout."""

from collections.abc import Sequence

import numpy as np

from agent.experience.rollout import Rollout
from agent.interfaces import Policy
from agent.ops.sampling import log_softmax

_STEPS_A_SAMPLE = 20  # so that it costs at most a fortieth of an iteration


def sampled_envs(groups: Sequence[slice], steps: int) -> list[slice]:
    """The first few games, on which the divergence is measured.

    They are cut into the rollout's groups, because the policy is already compiled for those sizes.
    """
    count = max(2, groups[-1].stop * steps // _STEPS_A_SAMPLE)
    return [slice(each.start, min(each.stop, count)) for each in groups if each.start < count]


def divergence(policy: Policy, played: Rollout, groups: Sequence[slice]) -> float:
    """Measured on the games' first step, the only one whose recurrent state a rollout keeps."""
    act, logits = policy.snapshot().act, []
    for games in sampled_envs(groups, len(played.actions)):
        optional = played.extras.get("noise"), played.game_ids
        noise, game_ids = (None if each is None else each[0, games] for each in optional)
        observations, first = played.observations[0, games], played.first[0, games]
        logits.append(act(observations, played.memory[games], first, None, noise, game_ids).logits)
    # In float32 the rounding of a log-probability is as large as a small step's divergence.
    new = log_softmax(np.concatenate(logits, dtype=float))
    old = log_softmax(played.log_policy[0, : len(new)].astype(float))
    return float(np.mean(np.sum(np.exp(old) * (old - new), axis=-1)))
