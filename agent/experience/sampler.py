"""Collecting rollouts.

Each group of games runs through its steps by itself and waits for no other group, so while one is
in the network another is in the emulator, and all act on the same weights.
"""

import abc
from collections.abc import Callable, Sequence

import numpy as np

from agent.experience.lanes import Lanes
from agent.experience.unrolling import Chances, Ending, empty_rollout, unroll_group
from agent.interfaces import (
    NO_EXPLORATION,
    Exploration,
    FinishedGame,
    Rollout,
    Spectator,
    State,
    TrainedPolicy,
)
from envs.inline import InlineGames
from envs.protocol import Spaces
from envs.seeds import Stream, generator
from envs.vector import VectorGames

GroupResults = list[tuple[np.ndarray, list[Ending]]]


class Ledger:
    """Counts the steps and keeps the finished games."""

    def __init__(self) -> None:
        self.steps = self.games_not_restored = 0
        self._finished: list[FinishedGame] = []
        self.on_replay: Callable[[int, int], None] = lambda done, total: None

    def take_info(self) -> dict[str, float]:
        return {}

    def take_finished(self) -> list[FinishedGame]:
        """The games that ended since the last call, in an order that no worker decides."""
        finished, self._finished = self._finished, []
        return finished


class RolloutSampler(Ledger, abc.ABC):
    """All but where the games are."""

    def __init__(
        self, spaces: Spaces, groups: Sequence[slice], seed: int, initial_memory: np.ndarray
    ) -> None:
        super().__init__()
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
        chances = Chances(random.random(rollout.actions.shape), exploration)
        results = self._fill(rollout, policy, chances)
        self._memory = np.concatenate([memory for memory, _ in results])
        endings = sorted(ending for _, own in results for ending in own)
        self._finished += [game for *_, game in endings]
        self.steps += rollout.actions.size
        return rollout

    def get_state(self) -> State:
        return {"steps": self.steps, "memory": self._memory.copy(), "games": self._save_games()}

    def set_state(self, state: State) -> None:
        self.steps, self._memory = state["steps"], state["memory"].copy()
        self.games_not_restored = self._restore_games(state["games"])

    @abc.abstractmethod
    def _fill(self, rollout: Rollout, policy: TrainedPolicy, chances: Chances) -> GroupResults: ...

    @abc.abstractmethod
    def _save_games(self) -> State: ...

    @abc.abstractmethod
    def _restore_games(self, state: State) -> int: ...


class LocalSampler(RolloutSampler):
    """On this machine, each group in a lane."""

    def __init__(
        self,
        games: VectorGames | InlineGames,
        lanes: Lanes,
        seed: int,
        initial_memory: np.ndarray,
        spectator: Spectator | None = None,
    ) -> None:
        super().__init__(games.spaces, [each.games for each in games.groups], seed, initial_memory)
        self._games, self._lanes, self._spectator = games, lanes, spectator

    def _fill(self, rollout: Rollout, policy: TrainedPolicy, chances: Chances) -> GroupResults:
        def play(index: int) -> tuple[np.ndarray, list[Ending]]:
            group, spectator = self._games.groups[index], None if index else self._spectator
            return unroll_group(rollout, index, group, policy, chances.of(group.games), spectator)

        return self._lanes.map(play, range(len(self._groups)))

    def _save_games(self) -> State:
        return self._games.get_state()

    def _restore_games(self, state: State) -> int:
        return self._games.set_state(state)
