"""Playing one rollout in one group of environments, on this machine or on a Ray worker."""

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
from agent.ops.sampling import choose_actions, is_distribution, log_mixture
from envs.protocol import Spaces
from envs.vector import EnvGroup

EpisodeEnd = tuple[int, int, FinishedEpisode]  # the step, the environment, and the result


class RandomDraws(NamedTuple):
    """A rollout's random numbers, drawn in advance to be the same on any thread or Ray worker."""

    uniform: np.ndarray  # [T, N], for choosing actions
    exploration: Exploration

    def of(self, envs: slice) -> "RandomDraws":
        """The random numbers and exploration settings of the environments `envs` alone."""
        epsilon, noise, probabilities = self.exploration
        if np.ndim(epsilon):
            if np.shape(epsilon) != self.uniform.shape[1:]:
                count, given = self.uniform.shape[1], np.shape(epsilon)
                raise ValueError(f"expected one epsilon, or {count} (num_env), not {given}")
            epsilon = np.asarray(epsilon)[envs, None]
        own = Exploration(epsilon, None if noise is None else noise[:, envs], probabilities)
        return RandomDraws(self.uniform[:, envs], own)


class GroupResult(NamedTuple):
    """What a group of n environments returns, besides the steps that it writes into the rollout."""

    memory: np.ndarray  # [n, memory size], the recurrent state after the last step
    episode_ends: list[EpisodeEnd]
    info: np.ndarray  # [T, n, keys], the values of the `info` keys that --log_info names
    scores: np.ndarray  # [n], the score so far of each environment's unfinished episode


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
    envs: slice,
    group: EnvGroup,
    policy: Policy,
    randomness: RandomDraws,
    spectator: Spectator | None = None,
) -> GroupResult:
    """Play the group's environments, and write their steps into the rollout's columns `envs`."""
    now, episode_ends = group.buffers, []
    memory, (epsilon, noise, own_rule) = rollout.memory[envs], randomness.exploration
    explores = bool(own_rule or np.any(epsilon))
    info = np.empty((len(randomness.uniform), *now.info.shape))
    policy = policy.snapshot(action_values=own_rule is not None)
    act = policy.act if rollout.game_ids is None else partial(policy.act, game_ids=now.game_ids)
    for t, draws in enumerate(randomness.uniform):
        rollout.observations[t, envs], rollout.first[t, envs] = now.observations, now.first
        decision = act(
            now.observations, memory, now.first, draws, None if noise is None else noise[t]
        )
        if explores:
            decision = _explore(decision, randomness.exploration, draws)
        show_step(spectator, group, memory, decision)
        memory = decision.memory
        with timed(Phase.ENVIRONMENTS):
            group.step(decision.actions)

        rollout.actions[t, envs], rollout.rewards[t, envs] = decision.actions, now.rewards
        rollout.log_policy[t, envs] = decision.log_policy
        rollout.values[t, envs] = decision.values
        rollout.terminated[t, envs] = now.terminated
        rollout.truncated[t, envs] = now.truncated
        info[t] = now.info
        if now.truncated.any():
            final = act(now.final_observations, memory, np.zeros_like(now.first), None)
            rollout.final_values[t, envs] = np.where(now.truncated, final.values, 0)
        for row in np.flatnonzero(now.episode_ended).tolist():
            result = [c[row].item() for c in (now.scores, now.lengths, now.capped, now.game_ids)]
            episode_ends.append((t, envs.start + row, FinishedEpisode(*result)))
    rollout.observations[-1, envs], rollout.first[-1, envs] = now.observations, now.first
    rollout.values[-1, envs] = act(now.observations, memory, now.first, None).values
    return GroupResult(memory, episode_ends, info, np.where(now.episode_ended, 0.0, now.scores))


def _explore(decision: Decision, exploration: Exploration, draws: np.ndarray) -> Decision:
    """Replace the policy's actions with ones drawn under `exploration`, such as epsilon-greedy."""
    probabilities = np.exp(decision.log_policy)
    if exploration.probabilities:
        probabilities = np.asarray(exploration.probabilities(decision.logits))
        if probabilities.shape != (shape := decision.logits.shape):
            raise ValueError(
                f"exploration must give probabilities of shape {shape}, not {probabilities.shape}"
            )
        if not is_distribution(probabilities):
            raise ValueError(
                "exploration's probabilities must be 0 or more, and add up to 1 in each row"
            )
    log_policy = log_mixture(probabilities, exploration.epsilon)
    return decision._replace(log_policy=log_policy, actions=choose_actions(log_policy, draws))


def show_step(
    spectator: Spectator | None, group: EnvGroup, memory: np.ndarray, decision: Decision
) -> int | None:
    """Show environment 0 to the window or video. Returns a person's action, if one is playing."""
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
