"""One group of games through one rollout, wherever that runs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agent.experience.watching import offer
from agent.interfaces import Exploration, FinishedGame, Policy, Rollout, Spectator
from agent.ops.sampling import choose_actions, log_mixture
from agent.ops.stopwatch import Phase, timed
from envs.buffers import Group
from envs.protocol import Spaces

Ending = tuple[int, int, FinishedGame]  # the step, the game's column, and its result


class Chances(NamedTuple):
    """All that is random in a rollout, drawn beforehand so that it cannot depend on who plays."""

    draws: np.ndarray  # [T, N]
    exploration: Exploration

    def of(self, games: slice) -> "Chances":
        epsilon, noise = self.exploration
        own = Exploration(epsilon, None if noise is None else noise[:, games])
        return Chances(self.draws[:, games], own)


def empty_rollout(
    spaces: Spaces, steps: int, memory: np.ndarray, groups: Sequence[slice], activations: bool
) -> Rollout:
    count = len(memory)
    return Rollout(
        observations=np.empty(
            (steps + 1, count, *spaces.observation_shape), spaces.observation_dtype
        ),
        first=np.empty((steps + 1, count), bool),
        values=np.empty((steps + 1, count), np.float32),
        actions=np.empty((steps, count), np.int32),
        log_policy=np.empty((steps, count, spaces.num_actions), np.float32),
        rewards=np.empty((steps, count), np.float32),
        terminated=np.empty((steps, count), bool),
        truncated=np.empty((steps, count), bool),
        final_values=np.zeros((steps, count), np.float32),
        initial_memory=memory.copy(),
        groups=groups,
        activations=[[] for _ in groups] if activations else [],
    )


def unroll_group(
    rollout: Rollout,
    index: int,
    group: Group,
    policy: Policy,
    chances: Chances,
    spectator: Spectator | None = None,
) -> tuple[np.ndarray, list[Ending]]:
    """Fill the columns of the rollout's group `index`. Returns its memory afterwards, too."""
    games, now, endings = rollout.groups[index], group.buffers, []
    memory, (epsilon, noise) = rollout.initial_memory[games], chances.exploration
    for t, draws in enumerate(chances.draws):
        rollout.observations[t, games], rollout.first[t, games] = now.observations, now.first
        decision = policy.act(
            now.observations, memory, now.first, draws, None if noise is None else noise[t]
        )
        if epsilon:
            mixed = log_mixture(np.exp(decision.log_policy), epsilon)
            decision = decision._replace(log_policy=mixed, actions=choose_actions(mixed, draws))
        offer(spectator, group, memory, decision)
        memory = decision.memory
        with timed(Phase.GAMES):
            group.step(decision.actions)

        rollout.actions[t, games], rollout.rewards[t, games] = decision.actions, now.rewards
        rollout.log_policy[t, games] = decision.log_policy
        rollout.values[t, games] = decision.values
        rollout.terminated[t, games] = now.terminated
        rollout.truncated[t, games] = now.truncated
        if rollout.activations:
            rollout.activations[index].append(decision.activations)
        if now.truncated.any():
            final = policy.act(now.final_observations, memory, np.zeros_like(now.first), None)
            rollout.final_values[t, games] = np.where(now.truncated, final.values, 0)
        for row in np.flatnonzero(now.game_ended).tolist():
            result = (now.scores[row].item(), now.lengths[row].item(), now.capped[row].item())
            endings.append((t, games.start + row, FinishedGame(*result)))
    rollout.observations[-1, games], rollout.first[-1, games] = now.observations, now.first
    rollout.values[-1, games] = policy.act(now.observations, memory, now.first, None).values
    return memory, endings
