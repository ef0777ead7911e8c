"""Collecting rollouts.

The environments are split into groups. Each group plays its steps without waiting for the others,
so one group can use the network while another is in the emulator. All use the same weights.
"""

import abc
import math
import sys
import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from agent.backend.threads import ThreadPool
from agent.errors import RunFailure
from agent.experience.rollout import Rollout
from agent.experience.unrolling import GroupResult, RandomDraws, empty_rollout, unroll_group
from agent.interfaces import (
    FinishedEpisode,
    Metrics,
    Plan,
    Sampler,
    Spectator,
    State,
    TrainedPolicy,
)
from agent.seeds import Stream, generator
from envs.info import InfoTotals, info_totals
from envs.protocol import Spaces
from envs.recordings import OnRestore, unpack_recordings, with_wrapper_states
from envs.vector import VectorEnv


def check_rewards(rewards: ArrayLike) -> None:
    """Stop on a reward or score that is not finite, and blame the environment, not the learner."""
    if odd := np.asarray(rewards)[~np.isfinite(rewards)].tolist():
        raise RunFailure(f"the environment gave a reward of {odd[0]}: fix it, or its wrappers.")


def warn_of_fresh_starts(count: int) -> None:
    if count:
        warnings.warn(
            f"{count} environments could not be restored and start new episodes, so the run is no "
            "longer exact.",
            stacklevel=1,
        )


class StepCounter(Sampler):
    """What every sampler counts: steps, finished episodes, and values of Gymnasium's `info`."""

    def __init__(self, info_keys: Sequence[str] = ()) -> None:
        self.steps = self.envs_not_restored = 0
        self.step_limit: int | None = None
        self.unfinished_score = math.nan
        self.on_restore: OnRestore = lambda done, total: None
        self._finished: list[FinishedEpisode] = []
        self._info: InfoTotals = dict.fromkeys(info_keys, (0.0, 0))

    def take_finished(self) -> list[FinishedEpisode]:
        """The episodes that ended since the last call, in order of step and of environment."""
        finished, self._finished = self._finished, []
        check_rewards([episode.score for episode in finished])
        return finished

    def info_means(self) -> Metrics:
        """The mean of each logged `info` key since `clear_info`; NaN if no step had that key."""
        return {
            f"info_{key}": total / count if count else math.nan
            for key, (total, count) in self._info.items()
        }

    def clear_info(self) -> None:
        self._info = dict.fromkeys(self._info, (0.0, 0))

    def get_state(self) -> State:
        return {"steps": self.steps, "info": [[key, *each] for key, each in self._info.items()]}

    def set_state(self, state: State) -> None:
        self.steps = state["steps"]
        self._info |= {key: (total, count) for key, total, count in state.get("info", ())}

    def _steps_each(self, envs: int) -> int:
        """How many more steps each of `envs` environments may play, within `step_limit`."""
        return sys.maxsize if self.step_limit is None else (self.step_limit - self.steps) // envs

    def _count_info(self, totals: InfoTotals) -> None:
        for key, (total, count) in totals.items():
            earlier_total, earlier_count = self._info.get(key, (0.0, 0))
            self._info[key] = earlier_total + total, earlier_count + count


class RolloutSampler(StepCounter, abc.ABC):
    """Collects rollouts from groups of environments. A subclass plays them, locally or on Ray."""

    def __init__(
        self, spaces: Spaces, groups: Sequence[slice], seed: int, initial_memory: np.ndarray
    ) -> None:
        super().__init__(spaces.info_keys)
        self._spaces, self._groups, self._seed, self._memory = spaces, groups, seed, initial_memory

    def collect(self, policy: TrainedPolicy, plan: Plan) -> Rollout | None:
        if (steps := self._steps_each(len(self._memory))) >= plan.steps:
            return self.unroll(policy, plan)
        if steps:
            self.unroll(policy, plan._replace(steps=steps))
        return None

    def unroll(self, policy: TrainedPolicy, plan: Plan) -> Rollout:
        rollout = empty_rollout(self._spaces, plan.steps, self._memory)
        random = generator(self._seed, Stream.TRAINING_ACTIONS, self.steps)
        randomness = RandomDraws(random.random(rollout.actions.shape), plan.exploration)
        results = self._fill(rollout, policy, randomness)
        check_rewards(rollout.rewards)
        self._memory = np.concatenate([result.memory for result in results])
        episode_ends = sorted(end for result in results for end in result.episode_ends)
        self._finished += [episode for *_, episode in episode_ends]
        self.unfinished_score = float(np.concatenate([each.scores for each in results]).mean())
        if keys := self._spaces.info_keys:
            self._count_info(info_totals(np.concatenate([r.info for r in results], axis=1), keys))
        self.steps += rollout.actions.size
        if plan.exploration.noise is not None:
            rollout.extras["noise"] = plan.exploration.noise
        return rollout

    def get_state(self) -> State:
        return super().get_state() | {"memory": self._memory.copy(), "games": self._save_envs()}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self._memory = state["memory"].copy()
        self.envs_not_restored = self._restore_envs(state["games"])

    def get_wrapper_states(self) -> tuple[str, ...]:
        first_of_each = unpack_recordings(self._save_envs())[: len(self._spaces.own_actions) or 1]
        return tuple(recording.wrappers_now for recording in first_of_each)

    def set_wrapper_states(self, states: Sequence[str]) -> None:
        self._restore_envs(with_wrapper_states(self._save_envs(), states))

    @abc.abstractmethod
    def _fill(
        self, rollout: Rollout, policy: TrainedPolicy, randomness: RandomDraws
    ) -> list[GroupResult]: ...

    @abc.abstractmethod
    def _save_envs(self) -> State: ...

    @abc.abstractmethod
    def _restore_envs(self, state: State) -> int: ...


class LocalSampler(RolloutSampler):
    """Plays on this machine, with a thread for each group of environments."""

    def __init__(
        self,
        envs: VectorEnv,
        threads: ThreadPool,
        seed: int,
        initial_memory: np.ndarray,
        spectator: Spectator | None = None,
    ) -> None:
        super().__init__(envs.spaces, [each.envs for each in envs.groups], seed, initial_memory)
        self._envs, self._threads, self._spectator = envs, threads, spectator

    def _fill(
        self, rollout: Rollout, policy: TrainedPolicy, randomness: RandomDraws
    ) -> list[GroupResult]:
        def play(index: int) -> GroupResult:
            group, spectator = self._envs.groups[index], None if index else self._spectator
            draws = randomness.of(group.envs)
            return unroll_group(rollout, group.envs, group, policy, draws, spectator)

        return self._threads.map(play, range(len(self._groups)))

    def _save_envs(self) -> State:
        return self._envs.get_state()

    def _restore_envs(self, state: State) -> int:
        return self._envs.set_state(state, self.on_restore)
