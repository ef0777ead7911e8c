"""Collecting rollouts from games on this machine.

Each group of games runs through its steps in a lane of its own and waits for no other group, so
while one is in the network another is in the emulator, and all act on the same weights.
"""

import itertools

import numpy as np

from agent.experience.lanes import Lanes
from agent.experience.watching import offer
from agent.interfaces import FinishedGame, Policy, Rollout, Spectator, State
from envs.seeds import Stream, generator
from envs.vector import VectorGames


class LocalSampler:
    def __init__(
        self,
        games: VectorGames,
        lanes: Lanes,
        seed: int,
        initial_memory: np.ndarray,
        spectator: Spectator | None = None,
    ) -> None:
        self._games, self._lanes, self._seed, self._spectator = games, lanes, seed, spectator
        self._memory = initial_memory
        self._finished: list[FinishedGame] = []
        self.steps = 0
        self.games_not_restored = 0

    def unroll(self, policy: Policy, steps: int, keep_activations: bool = False) -> Rollout:
        rollout = self._empty_rollout(steps, keep_activations)
        draws = generator(self._seed, Stream.TRAINING_ACTIONS, self.steps).random(
            rollout.actions.shape
        )
        endings = self._lanes.map(
            lambda group: self._unroll_group(group, policy, rollout, draws),
            range(len(rollout.groups)),
        )
        self._finished += [game for *_, game in sorted(itertools.chain(*endings))]
        self.steps += rollout.actions.size
        return rollout

    def _unroll_group(
        self, index: int, policy: Policy, rollout: Rollout, draws: np.ndarray
    ) -> list[tuple[int, int, FinishedGame]]:
        """Fill one group's columns. Returns (step, game, result) for each game that ended."""
        group, endings = self._games.groups[index], []
        games, now, memory = group.games, group.buffers, self._memory[group.games]
        spectator = self._spectator if index == 0 else None
        for t in range(len(draws)):
            rollout.observations[t, games], rollout.first[t, games] = now.observations, now.first
            decision = policy.act(now.observations, memory, now.first, draws[t, games])
            offer(spectator, group, memory, decision)
            memory = decision.memory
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
                game = games.start + row
                result = (now.scores[row].item(), now.lengths[row].item(), now.capped[row].item())
                endings.append((t, game, FinishedGame(*result)))
                if now.truncated[row]:
                    rollout.final_observations[t, game] = now.final_observations[row].copy()
        rollout.observations[-1, games], rollout.first[-1, games] = now.observations, now.first
        rollout.values[-1, games] = policy.act(now.observations, memory, now.first, None).values
        self._memory[games] = memory
        return endings

    def _empty_rollout(self, steps: int, keep_activations: bool) -> Rollout:
        spaces, count, groups = self._games.spaces, self._games.count, self._games.groups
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
            initial_memory=self._memory.copy(),
            groups=[group.games for group in groups],
            activations=[[] for _ in groups] if keep_activations else [],
        )

    def take_finished(self) -> list[FinishedGame]:
        """The games that ended since the last call, by step and then by slot."""
        finished, self._finished = self._finished, []
        return finished

    def get_state(self) -> State:
        return {
            "steps": self.steps,
            "memory": self._memory.copy(),
            "games": self._games.get_state(),
        }

    def set_state(self, state: State) -> None:
        self.steps, self._memory = state["steps"], state["memory"].copy()
        self.games_not_restored = self._games.set_state(state["games"])
