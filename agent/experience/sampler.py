"""Collecting rollouts.

Each group of games runs through its steps by itself and waits for no other group, so while one is
in the network another is in the emulator, and all act on the same weights.
"""

import abc
from collections.abc import Sequence

import numpy as np

from agent.backend.threads import ThreadPool
from agent.experience.counting import StepCounter
from agent.experience.unrolling import GroupResult, RandomDraws, empty_rollout, unroll_group
from agent.interfaces import (
    NO_EXPLORATION,
    Exploration,
    Rollout,
    Spectator,
    State,
    TrainedPolicy,
)
from envs.info import info_totals
from envs.inline import InlineGames
from envs.protocol import Spaces
from envs.recordings import unpack_games, with_wrapper_state
from envs.seeds import Stream, generator
from envs.vector import VectorGames


class RolloutSampler(StepCounter, abc.ABC):
    """Draws the randomness, and gathers the groups' results. A subclass plays the games."""

    def __init__(
        self, spaces: Spaces, groups: Sequence[slice], seed: int, initial_memory: np.ndarray
    ) -> None:
        super().__init__(spaces.info_keys)
        self._spaces, self._groups, self._seed, self._memory = spaces, groups, seed, initial_memory

    def unroll(
        self,
        policy: TrainedPolicy,
        steps: int,
        keep_activations: bool = False,
        exploration: Exploration = NO_EXPLORATION,
    ) -> Rollout:
        rollout = empty_rollout(self._spaces, steps, self._memory, self._groups, keep_activations)
        random = generator(self._seed, Stream.TRAINING_ACTIONS, self.steps)
        randomness = RandomDraws(random.random(rollout.actions.shape), exploration)
        results = self._fill(rollout, policy, randomness)
        self._memory = np.concatenate([result.memory for result in results])
        game_ends = sorted(end for result in results for end in result.game_ends)
        self._finished += [game for *_, game in game_ends]
        if keys := self._spaces.info_keys:
            self._count_info(info_totals(np.concatenate([r.info for r in results], axis=1), keys))
        self.steps += rollout.actions.size
        return rollout

    def get_state(self) -> State:
        return super().get_state() | {"memory": self._memory.copy(), "games": self._save_games()}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self._memory = state["memory"].copy()
        self.games_not_restored = self._restore_games(state["games"])

    def get_wrapper_state(self) -> str:
        return unpack_games(self._save_games())[0].wrappers_now

    def set_wrapper_state(self, state: str) -> None:
        self._restore_games(with_wrapper_state(self._save_games(), state))

    @abc.abstractmethod
    def _fill(
        self, rollout: Rollout, policy: TrainedPolicy, randomness: RandomDraws
    ) -> list[GroupResult]: ...

    @abc.abstractmethod
    def _save_games(self) -> State: ...

    @abc.abstractmethod
    def _restore_games(self, state: State) -> int: ...


class LocalSampler(RolloutSampler):
    """On this machine, each group on a thread."""

    def __init__(
        self,
        games: VectorGames | InlineGames,
        threads: ThreadPool,
        seed: int,
        initial_memory: np.ndarray,
        spectator: Spectator | None = None,
    ) -> None:
        super().__init__(games.spaces, [each.games for each in games.groups], seed, initial_memory)
        self._games, self._threads, self._spectator = games, threads, spectator

    def _fill(
        self, rollout: Rollout, policy: TrainedPolicy, randomness: RandomDraws
    ) -> list[GroupResult]:
        def play(index: int) -> GroupResult:
            group, spectator = self._games.groups[index], None if index else self._spectator
            return unroll_group(
                rollout, index, group, policy, randomness.of(group.games), spectator
            )

        return self._threads.map(play, range(len(self._groups)))

    def _save_games(self) -> State:
        return self._games.get_state()

    def _restore_games(self, state: State) -> int:
        return self._games.set_state(state, self.on_replay)
