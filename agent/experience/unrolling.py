"""One group of games through one rollout, wherever that runs."""

from functools import partial
from typing import NamedTuple

import numpy as np

from agent.backend.stopwatch import Phase, timed
from agent.experience.rollout import Rollout
from agent.interfaces import (
    Decision,
    Exploration,
    FinishedEpisode,
    Policy,
    Spectator,
    StepView,
)
from agent.ops.sampling import choose_actions, log_mixture
from envs.protocol import Spaces
from envs.vector import EnvGroup

EpisodeEnd = tuple[int, int, FinishedEpisode]  # the step, the game's column, and its result


class RandomDraws(NamedTuple):
    """All that is random in a rollout, drawn beforehand so that it cannot depend on who plays."""

    uniform: np.ndarray  # [T, N], for choosing actions
    exploration: Exploration

    def of(self, games: slice) -> "RandomDraws":
        epsilon, noise = self.exploration
        own = Exploration(epsilon, None if noise is None else noise[:, games])
        return RandomDraws(self.uniform[:, games], own)


class GroupResult(NamedTuple):
    """What a group's play gives beside its columns of the rollout."""

    memory: np.ndarray  # [n, M], the recurrent state afterwards
    episode_ends: list[EpisodeEnd]
    info: np.ndarray  # [T, n, keys]


def empty_rollout(spaces: Spaces, steps: int, memory: np.ndarray) -> Rollout:
    count, games = len(memory), len(spaces.own_actions)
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
        memory=memory.copy(),
        extras={},
        game_ids=np.tile(np.arange(count, dtype="i4") % games, (steps + 1, 1)) if games else None,
    )


def unroll_group(
    rollout: Rollout,
    games: slice,
    group: EnvGroup,
    policy: Policy,
    randomness: RandomDraws,
    spectator: Spectator | None = None,
) -> GroupResult:
    """Fill the rollout's columns `games`."""
    now, episode_ends = group.buffers, []
    memory, (epsilon, noise) = rollout.memory[games], randomness.exploration
    info = np.empty((len(randomness.uniform), *now.info.shape))
    policy = policy.snapshot()
    act = policy.act if rollout.game_ids is None else partial(policy.act, game_ids=now.game_ids)
    for t, draws in enumerate(randomness.uniform):
        rollout.observations[t, games], rollout.first[t, games] = now.observations, now.first
        decision = act(
            now.observations, memory, now.first, draws, None if noise is None else noise[t]
        )
        if epsilon:
            mixed = log_mixture(np.exp(decision.log_policy), epsilon)
            decision = decision._replace(log_policy=mixed, actions=choose_actions(mixed, draws))
        show_step(spectator, group, memory, decision)
        memory = decision.memory
        with timed(Phase.GAMES):
            group.step(decision.actions)

        rollout.actions[t, games], rollout.rewards[t, games] = decision.actions, now.rewards
        rollout.log_policy[t, games] = decision.log_policy
        rollout.values[t, games] = decision.values
        rollout.terminated[t, games] = now.terminated
        rollout.truncated[t, games] = now.truncated
        info[t] = now.info
        if now.truncated.any():
            final = act(now.final_observations, memory, np.zeros_like(now.first), None)
            rollout.final_values[t, games] = np.where(now.truncated, final.values, 0)
        for row in np.flatnonzero(now.episode_ended).tolist():
            result = [c[row].item() for c in (now.scores, now.lengths, now.capped, now.game_ids)]
            episode_ends.append((t, games.start + row, FinishedEpisode(*result)))
    rollout.observations[-1, games], rollout.first[-1, games] = now.observations, now.first
    rollout.values[-1, games] = act(now.observations, memory, now.first, None).values
    return GroupResult(memory, episode_ends, info)


def show_step(
    spectator: Spectator | None, group: EnvGroup, memory: np.ndarray, decision: Decision
) -> int | None:
    """Show the group's first game, between choosing and stepping. Returns a person's action."""
    if not spectator or not spectator.wants_frame():
        return None
    now = group.buffers
    view = StepView(
        picture=group.render(),
        observation=now.observations[0].copy(),
        memory=memory[0] * (not now.first[0]),
        action=int(decision.actions[0]),
        log_policy=decision.log_policy[0],
        value=float(decision.values[0]),
        score=0.0 if now.episode_ended[0] else float(now.scores[0]),
        goal=decision.draw_goal() if decision.draw_goal else None,
    )
    return spectator.show(view)
