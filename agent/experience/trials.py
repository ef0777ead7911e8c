"""Whole games, each played by one perturbed policy inside a worker."""

import abc
from array import array
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from agent.architectures.graph import Graph
from agent.backend.stopwatch import Phase, timed
from agent.experience.counting import StepCounter
from agent.experience.noise_table import NoiseTable
from agent.interfaces import FinishedGame
from agent.ops.perceptron import Perceptron, Whitening
from agent.ops.statistics import Moments
from envs.games import make_game
from envs.info import InfoTotals, info_numbers, info_totals
from envs.protocol import GameSpec

_CHUNK = 1024  # observations kept at a time


class Candidates(NamedTuple):
    """What all the trials of an iteration share."""

    members: np.ndarray  # [members, weights]
    whitening: Whitening | None


class Trial(NamedTuple):
    member: int
    offset: int  # into the noise table
    scale: float
    seed: int  # of the game


class TrialResult(NamedTuple):
    fitness: float  # the sum of the rewards, clipped and shaped as the run says
    game: FinishedGame
    moments: Moments  # of its observations
    sample_observation: np.ndarray  # one of them, at random
    info: InfoTotals


class TrialPlayer:
    def __init__(
        self, spec: GameSpec, graph: Graph, noise: np.ndarray, on_step: Callable[[], None]
    ) -> None:
        self._game, self._graph, self._table = make_game(spec), graph, NoiseTable(noise)
        self._info_keys, self._on_step = spec.info_keys, on_step
        self._seen = np.zeros((_CHUNK, *self._game.frame_shape), np.float32)

    def play(self, candidates: Candidates, trial: Trial) -> TrialResult:
        vector = self._table.perturbed(candidates.members[trial.member], trial.offset, trial.scale)
        policy, game = Perceptron(vector, self._graph, candidates.whitening), self._game
        game.reset(trial.seed)
        moments, info, over = Moments.empty(game.frame_shape), array("d"), False
        random = np.random.default_rng([trial.seed, trial.offset])
        while not over:
            for count, observation in enumerate(self._seen, start=1):  # noqa: B007
                game.observe(observation)
                _, _, game_over, capped = game.step(int(policy.logits(observation).argmax()))
                if self._info_keys:
                    info.extend(info_numbers(game.info, self._info_keys))
                self._on_step()
                if over := game_over or capped:
                    break
            moments = moments.merge(Moments.of(self._seen[:count]))
            if (chosen := random.integers(moments.count)) < count:  # reservoir sampling
                sample = self._seen[chosen].copy()
        totals = info_totals(np.reshape(info, (moments.count, -1)), self._info_keys) if info else {}
        finished = FinishedGame(game.score, moments.count, capped)
        return TrialResult(game.reward_sum, finished, moments, sample, totals)

    def close(self) -> None:
        self._game.close()


class TrialSampler(StepCounter, abc.ABC):
    """Counts what a subclass plays. Between iterations no game is in mid-play."""

    def __init__(self, noise: np.ndarray) -> None:
        super().__init__()
        self.table = NoiseTable(noise)

    @timed(Phase.GAMES)
    def episodes(self, candidates: Candidates, trials: Sequence[Trial]) -> list[TrialResult]:
        results = self._play(candidates, trials)
        self._finished += [result.game for result in results]
        for result in results:
            self._count_info(result.info)
        self.steps += sum(result.game.length for result in results)
        return results

    @abc.abstractmethod
    def _play(self, candidates: Candidates, trials: Sequence[Trial]) -> list[TrialResult]: ...
