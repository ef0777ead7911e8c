"""Trials: in each, a worker plays one episode with one perturbed policy.

Every worker has the same table of Gaussian noise, so a perturbation is sent as an offset into it.
"""

import abc
import functools
import sys
from array import array
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from agent.algorithms.ars.population import Perceptron, Population, Whitening
from agent.backend.stopwatch import Phase, timed
from agent.experience.sampler import StepCounter, check_rewards
from agent.interfaces import FinishedEpisode, State
from agent.networks.graph import Graph
from agent.ops.statistics import Moments
from agent.seeds import Stream, generator
from envs.info import InfoTotals, info_numbers, info_totals
from envs.making import make_environment
from envs.protocol import GameSpec
from envs.wrapper_state import states_as_array, states_from_array

TABLE_SIZE = 1 << 22
_CHUNK = 1024  # observations are added to the running statistics this many at a time


@functools.lru_cache(1)  # so that the learner and its sampler share one table
def make_noise(seed: int) -> np.ndarray:
    return generator(seed, Stream.NOISE_TABLE).standard_normal(TABLE_SIZE, np.float32)


class NoiseTable:
    def __init__(self, noise: np.ndarray) -> None:
        self._noise = noise.view()
        self._noise.flags.writeable = False

    def draw_offsets(
        self, shape: tuple[int, ...], size: int, random: np.random.Generator
    ) -> np.ndarray:
        return random.integers(len(self._noise) - size + 1, size=shape)

    def direction(self, offset: int, size: int) -> np.ndarray:
        if not 0 <= offset <= len(self._noise) - size:
            raise IndexError(f"{size} numbers from {offset} are not all in the table")
        return self._noise[offset : offset + size]

    def perturbed(self, vector: np.ndarray, offset: int, scale: float) -> np.ndarray:
        return vector + np.float32(scale) * self.direction(offset, len(vector))

    def weighted_sum(self, weights: np.ndarray, offsets: np.ndarray, size: int) -> np.ndarray:
        total = np.zeros(size)
        for weight, offset in zip(weights, offsets, strict=True):
            total += weight * self.direction(offset, size)
        return total


class Candidates(NamedTuple):
    """The unperturbed policies and input scaling, which all the trials of an iteration share."""

    members: np.ndarray  # [members, weights]
    whitening: Whitening | None
    wrapper_state: str = ""


class Trial(NamedTuple):
    member: int
    offset: int  # where the perturbation starts in the shared table of Gaussian noise
    scale: float
    seed: int  # of the environment
    most_steps: int = sys.maxsize


class TrialResult(NamedTuple):
    fitness: float  # the sum of the rewards, after any clipping or shaping
    episode: FinishedEpisode
    moments: Moments  # the mean and variance of the episode's observations
    sample_observation: np.ndarray  # a random observation of the episode, for measuring diversity
    info: InfoTotals
    wrapper_state: str  # what the environment's wrappers had stored when the episode ended


class TrialPlayer:
    def __init__(
        self, spec: GameSpec, graph: Graph, noise: np.ndarray, on_step: Callable[[], None]
    ) -> None:
        self._env, self._graph, self._table = make_environment(spec), graph, NoiseTable(noise)
        self._info_keys, self._on_step = spec.info_keys, on_step
        self._seen = np.zeros((_CHUNK, *self._env.frame_shape), np.float32)
        self._new_wrappers = self._env.wrappers.get_state()

    def play(self, candidates: Candidates, trial: Trial) -> TrialResult:
        vector = self._table.perturbed(candidates.members[trial.member], trial.offset, trial.scale)
        policy, env = Perceptron(vector, self._graph, candidates.whitening), self._env
        env.wrappers.set_state(candidates.wrapper_state or self._new_wrappers)
        env.reset(trial.seed)
        moments, info, over = Moments.empty(env.frame_shape), array("d"), False
        random = np.random.default_rng([trial.seed, trial.offset])
        while not over:
            for count, observation in enumerate(self._seen, start=1):
                env.observe(observation)
                _, _, ended, capped = env.step(int(policy.logits(observation).argmax()))
                if self._info_keys:
                    info.extend(info_numbers(env.info, self._info_keys))
                self._on_step()
                if over := ended or capped or moments.count + count == trial.most_steps:
                    break
            moments = moments.merge(Moments.of(self._seen[:count]))
            # Reservoir sampling: every observation so far is equally likely to be `sample`.
            if (chosen := random.integers(moments.count)) < count:
                sample = self._seen[chosen].copy()
        totals = info_totals(np.reshape(info, (moments.count, -1)), self._info_keys) if info else {}
        finished = FinishedEpisode(env.score, int(moments.count), capped)
        return TrialResult(
            env.reward_sum, finished, moments, sample, totals, env.wrappers.get_state()
        )

    def close(self) -> None:
        self._env.close()


class TrialSampler(StepCounter, abc.ABC):
    """Counts the steps and episodes of the trials. A subclass says where they are played.

    Some environment wrappers keep state between episodes, such as running statistics. All trials of
    an iteration start from the same such state, so that no result depends on which worker plays
    which trial. The state that the first trial ends with is passed on to the next iteration.
    """

    def __init__(self) -> None:
        super().__init__()
        self._wrapper_state = ""

    @timed(Phase.ENVIRONMENTS)
    def collect(self, policy: Population, plan: Sequence[Trial]) -> list[TrialResult]:
        candidates = Candidates(policy.members, policy.whitening, self._wrapper_state)
        most_steps = self._steps_each(len(plan))
        results = self._play(candidates, [trial._replace(most_steps=most_steps) for trial in plan])
        check_rewards([result.fitness for result in results])
        self._wrapper_state = results[0].wrapper_state
        # Do not log episodes that the run's step limit cut short. ARS still learns from them.
        self._finished += [each.episode for each in results if each.episode.length < most_steps]
        for result in results:
            self._count_info(result.info)
        self.steps += sum(result.episode.length for result in results)
        return results

    def get_wrapper_states(self) -> tuple[str, ...]:
        return (self._wrapper_state,)

    def set_wrapper_states(self, states: Sequence[str]) -> None:
        (self._wrapper_state,) = states

    def get_state(self) -> State:
        own = {"wrappers": states_as_array([self._wrapper_state])} if self._wrapper_state else {}
        return super().get_state() | own

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self._wrapper_state = states_from_array(state["wrappers"])[0] if "wrappers" in state else ""

    @abc.abstractmethod
    def _play(self, candidates: Candidates, trials: Sequence[Trial]) -> list[TrialResult]: ...
