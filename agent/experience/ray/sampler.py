"""A sampler whose environments are on Ray actors. Its rollouts equal the local sampler's."""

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
    """What an actor sends back after playing a rollout in one group of environments."""

    frames: np.ndarray  # [steps, envs, ...]; only the newest frame of each stack is sent
    columns: dict[str, np.ndarray]
    result: GroupResult
    # For each environment's unfinished episode: its length, and its Recording without the actions.
    positions: list[tuple[int, Recording]]
    not_restored: int  # episodes that had to restart when this actor took the group over


class GroupPlayer:
    """Plays groups of environments inside a Ray actor (a worker process), with a policy copy."""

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
        """Start or restore the environments numbered `slots`.

        Returns their state, and how many could not be restored and so began a new episode.
        """
        envs = VectorEnv(
            self._spec,
            self._spaces,
            count=len(slots),
            first_slot=slots.start,
            seed=self._seed,
            on_step=self._on_step,
        )
        self._groups[slots], failures = envs, envs.set_state(state) if state else 0
        return envs.get_state(), failures

    def unroll(
        self,
        slots: range,
        state: State | None,
        weights: State,
        memory: np.ndarray,
        randomness: RandomDraws,
    ) -> GroupReport:
        not_restored = self.load(slots, state)[1] if state else 0
        envs = self._groups[slots]
        self._policy.set_state(weights)
        rollout = empty_rollout(self._spaces, len(randomness.uniform), memory)
        result = unroll_group(
            rollout, slice(0, len(slots)), envs.groups[0], self._policy, randomness
        )
        episode_ends = [(t, slots[row], end) for t, row, end in result.episode_ends]
        return GroupReport(
            np.ascontiguousarray(self._spaces.stored_part(rollout.observations[1:])),
            {name: getattr(rollout, name) for name in _SENT},
            result._replace(episode_ends=episode_ends),
            [(len(each.actions), each._replace(actions=())) for each in envs.recordings()],
            not_restored,
        )


class RemoteSampler(RolloutSampler):
    """Plays on Ray actors. If one dies, its episodes are restored by replaying their actions."""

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
        self._slots = [range(envs.start, envs.stop) for envs in groups]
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

    def _state_of(self, envs: slice) -> State:
        return pack_recordings(self._recordings[envs], self._observations[envs], self._first[envs])

    @timed(Phase.ENVIRONMENTS)
    def _fill(
        self, rollout: Rollout, policy: TrainedPolicy, randomness: RandomDraws
    ) -> list[GroupResult]:
        weights = self._pool.share(policy.get_state())

        def arguments(index: int, moved: bool) -> tuple[Any, ...]:
            envs = self._groups[index]
            state = self._state_of(envs) if moved else None
            return self._slots[index], state, weights, self._memory[envs], randomness.of(envs)

        reports: list[GroupReport] = self._pool.map(
            "unroll", len(self._groups), arguments, owned=True
        )
        warn_of_fresh_starts(sum(report.not_restored for report in reports))
        for envs, report in zip(self._groups, reports, strict=True):
            self._copy_in(rollout, envs, report)
        return [report.result for report in reports]

    def _copy_in(self, rollout: Rollout, envs: slice, report: GroupReport) -> None:
        for name, column in report.columns.items():
            getattr(rollout, name)[:, envs] = column
        stacks = rollout.observations[0, envs] = self._observations[envs]
        for t, frames in enumerate(report.frames, start=1):
            if self._spaces.builds_stacks:
                stacks[rollout.first[t, envs]] = 0
                push_frames(stacks, frames)
            else:
                stacks[:] = frames
            rollout.observations[t, envs] = stacks
        self._first[envs] = rollout.first[-1, envs]
        for env, (length, recording) in enumerate(report.positions, start=envs.start):
            actions = array("H", self._recordings[env].actions)
            actions.extend(rollout.actions[:, env].tolist())
            self._recordings[env] = recording._replace(actions=actions[len(actions) - length :])

    def _save_envs(self) -> State:
        return self._state_of(slice(None))

    def _restore_envs(self, state: State) -> int:
        self._adopt(state)
        recordings, before = self._recordings, self._pool.steps_played()
        progress = RestoreProgress(recordings, self.on_restore)
        failures = self._load(
            [self._state_of(envs) for envs in self._groups],
            lambda: progress.playing(self._pool.steps_played() - before),
        )
        for recording in recordings:
            progress.finished(recording)
        return failures
