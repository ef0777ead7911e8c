"""Whole games, each played by one perturbed policy inside a worker."""

import abc
import sys
from array import array
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from agent.algorithms.ars.noise_table import NoiseTable
from agent.algorithms.ars.perceptron import Perceptron, Whitening
from agent.algorithms.ars.population import Population
from agent.backend.stopwatch import Phase, timed
from agent.experience.sampler import StepCounter, check_rewards
from agent.interfaces import FinishedEpisode, State
from agent.networks.graph import Graph
from agent.ops.statistics import Moments
from envs.info import InfoTotals, info_numbers, info_totals
from envs.making import make_environment
from envs.protocol import GameSpec
from envs.wrapper_state import states_as_array, states_from_array

_CHUNK = 1024  # observations kept at a time


class Candidates(NamedTuple):
    """What all the trials of an iteration share."""

    members: np.ndarray  # [members, weights]
    whitening: Whitening | None
    wrapper_state: str = ""


class Trial(NamedTuple):
    member: int
    offset: int  # into the noise table
    scale: float
    seed: int  # of the game
    most_steps: int = sys.maxsize


class TrialResult(NamedTuple):
    fitness: float  # the sum of the rewards, clipped and shaped as the run says
    game: FinishedEpisode
    moments: Moments  # of its observations
    sample_observation: np.ndarray  # one of them, at random
    info: InfoTotals
    wrapper_state: str  # at its end


class TrialPlayer:
    def __init__(
        self, spec: GameSpec, graph: Graph, noise: np.ndarray, on_step: Callable[[], None]
    ) -> None:
        self._game, self._graph, self._table = make_environment(spec), graph, NoiseTable(noise)
        self._info_keys, self._on_step = spec.info_keys, on_step
        self._seen = np.zeros((_CHUNK, *self._game.frame_shape), np.float32)
        self._new_wrappers = self._game.wrappers.get_state()

    def play(self, candidates: Candidates, trial: Trial) -> TrialResult:
        vector = self._table.perturbed(candidates.members[trial.member], trial.offset, trial.scale)
        policy, game = Perceptron(vector, self._graph, candidates.whitening), self._game
        game.wrappers.set_state(candidates.wrapper_state or self._new_wrappers)
        game.reset(trial.seed)
        moments, info, over = Moments.empty(game.frame_shape), array("d"), False
        random = np.random.default_rng([trial.seed, trial.offset])
        while not over:
            for count, observation in enumerate(self._seen, start=1):
                game.observe(observation)
                _, _, game_over, capped = game.step(int(policy.logits(observation).argmax()))
                if self._info_keys:
                    info.extend(info_numbers(game.info, self._info_keys))
                self._on_step()
                if over := game_over or capped or moments.count + count == trial.most_steps:
                    break
            moments = moments.merge(Moments.of(self._seen[:count]))
            if (chosen := random.integers(moments.count)) < count:  # reservoir sampling
                sample = self._seen[chosen].copy()
        totals = info_totals(np.reshape(info, (moments.count, -1)), self._info_keys) if info else {}
        finished = FinishedEpisode(game.score, int(moments.count), capped)
        return TrialResult(
            game.reward_sum, finished, moments, sample, totals, game.wrappers.get_state()
        )

    def close(self) -> None:
        self._game.close()


class TrialSampler(StepCounter, abc.ABC):
    """Counts what a subclass plays. Between iterations no game is in mid-play.

    All trials of an iteration begin with the wrappers as the first trial of the last one left
    them, so that no result depends on which worker plays it.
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
        # A game that the run's limit cut short still ranks its policy, but has no score.
        self._finished += [result.game for result in results if result.game.length < most_steps]
        for result in results:
            self._count_info(result.info)
        self.steps += sum(result.game.length for result in results)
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
