"""A sampler whose games are on other machines. Its rollouts equal the local sampler's."""

from array import array
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from agent.backend.stopwatch import Phase, timed
from agent.experience.ray.pool import RayPool
from agent.experience.rollout import Rollout
from agent.experience.sampler import RolloutSampler, warn_of_fresh_starts
from agent.experience.unrolling import GroupResult, RandomDraws, empty_rollout, unroll_group
from agent.interfaces import State, TrainedPolicy
from envs.preprocess import push_frames
from envs.protocol import GameSpec, Spaces
from envs.recordings import Recording, RestoreProgress, pack_recordings, unpack_recordings
from envs.vector import VectorEnv

_SENT = (
    "first",
    "values",
    "actions",
    "log_policy",
    "rewards",
    "terminated",
    "truncated",
    "final_values",
)


class GroupReport(NamedTuple):
    """One group's share of a rollout."""

    frames: np.ndarray  # [T, n, ...], only what is new in each observation
    columns: dict[str, np.ndarray]
    result: GroupResult
    positions: list[tuple[int, Recording]]  # each game's length so far, and all but its actions
    not_restored: int  # games that started afresh when this actor took them over


class GroupPlayer:
    """In an actor: whole groups of games, and a copy of the policy."""

    def __init__(
        self,
        spec: GameSpec,
        spaces: Spaces,
        seed: int,
        make_policy: Callable[[], TrainedPolicy],
        on_step: Callable[[], None],
    ) -> None:
        self._spec, self._spaces, self._seed, self._on_step = spec, spaces, seed, on_step
        self._policy = make_policy()
        self._groups: dict[range, VectorEnv] = {}

    def load(self, slots: range, state: State | None) -> tuple[State, int]:
        """Start or restore a group. Returns its state, and how many games could not be restored."""
        games = VectorEnv(
            self._spec,
            self._spaces,
            count=len(slots),
            first_slot=slots.start,
            seed=self._seed,
            on_step=self._on_step,
        )
        self._groups[slots], failures = games, games.set_state(state) if state else 0
        return games.get_state(), failures

    def unroll(
        self,
        slots: range,
        state: State | None,
        weights: State,
        memory: np.ndarray,
        randomness: RandomDraws,
    ) -> GroupReport:
        not_restored = self.load(slots, state)[1] if state else 0
        games = self._groups[slots]
        self._policy.set_state(weights)
        rollout = empty_rollout(self._spaces, len(randomness.uniform), memory)
        result = unroll_group(
            rollout, slice(0, len(slots)), games.groups[0], self._policy, randomness
        )
        episode_ends = [(t, slots[row], game) for t, row, game in result.episode_ends]
        return GroupReport(
            np.ascontiguousarray(self._spaces.stored_part(rollout.observations[1:])),
            {name: getattr(rollout, name) for name in _SENT},
            result._replace(episode_ends=episode_ends),
            [(len(each.actions), each._replace(actions=())) for each in games.recordings()],
            not_restored,
        )


class RemoteSampler(RolloutSampler):
    """Keeps a recording of every game here, from which any actor can take a group over."""

    def __init__(
        self,
        pool: RayPool,
        spaces: Spaces,
        groups: Sequence[slice],
        seed: int,
        initial_memory: np.ndarray,
    ) -> None:
        super().__init__(spaces, groups, seed, initial_memory)
        self._pool = pool
        self._slots = [range(games.start, games.stop) for games in groups]
        self._load([None] * len(groups))

    def _load(
        self, states: Sequence[State | None], on_wait: Callable[[], None] = lambda: None
    ) -> int:
        loaded = self._pool.map(
            "load", len(states), lambda g, _: (self._slots[g], states[g]), True, on_wait
        )
        self._adopt({name: np.concatenate([s[name] for s, _ in loaded]) for name in loaded[0][0]})
        return sum(failures for _, failures in loaded)

    def _adopt(self, state: State) -> None:
        self._observations, self._first = state["observations"], state["first"]
        self._recordings = unpack_recordings(state)

    def _state_of(self, games: slice) -> State:
        return pack_recordings(
            self._recordings[games], self._observations[games], self._first[games]
        )

    @timed(Phase.GAMES)
    def _fill(
        self, rollout: Rollout, policy: TrainedPolicy, randomness: RandomDraws
    ) -> list[GroupResult]:
        weights = self._pool.share(policy.get_state())

        def arguments(index: int, moved: bool) -> tuple[Any, ...]:
            games = self._groups[index]
            state = self._state_of(games) if moved else None
            return self._slots[index], state, weights, self._memory[games], randomness.of(games)

        reports: list[GroupReport] = self._pool.map(
            "unroll", len(self._groups), arguments, owned=True
        )
        warn_of_fresh_starts(sum(report.not_restored for report in reports))
        for games, report in zip(self._groups, reports, strict=True):
            self._copy_in(rollout, games, report)
        return [report.result for report in reports]

    def _copy_in(self, rollout: Rollout, games: slice, report: GroupReport) -> None:
        for name, column in report.columns.items():
            getattr(rollout, name)[:, games] = column
        stacks = rollout.observations[0, games] = self._observations[games]
        for t, frames in enumerate(report.frames, start=1):
            if self._spaces.builds_stacks:
                stacks[rollout.first[t, games]] = 0
                push_frames(stacks, frames)
            else:
                stacks[:] = frames
            rollout.observations[t, games] = stacks
        self._first[games] = rollout.first[-1, games]
        for game, (length, recording) in enumerate(report.positions, start=games.start):
            actions = array("H", self._recordings[game].actions)
            actions.extend(rollout.actions[:, game].tolist())
            self._recordings[game] = recording._replace(actions=actions[len(actions) - length :])

    def _save_envs(self) -> State:
        return self._state_of(slice(None))

    def _restore_envs(self, state: State) -> int:
        self._adopt(state)
        recordings, before = self._recordings, self._pool.steps_played()
        progress = RestoreProgress(recordings, self.on_restore)
        failures = self._load(
            [self._state_of(games) for games in self._groups],
            lambda: progress.playing(self._pool.steps_played() - before),
        )
        for recording in recordings:
            progress.finished(recording)
        return failures
