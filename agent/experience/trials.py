"""Whole games, each played by one perturbed policy inside a worker."""

import abc
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from agent.experience.noise_table import NoiseTable
from agent.experience.sampler import Ledger
from agent.interfaces import FinishedGame, State
from agent.ops.perceptron import Perceptron, Shapes, Whitening
from agent.ops.statistics import Moments
from agent.ops.stopwatch import Phase, timed
from envs.games import make_game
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
    fitness: float  # the sum of the rewards, clipped if the protocol says so
    game: FinishedGame
    moments: Moments  # of its observations
    witness: np.ndarray  # one of them, at random


class TrialPlayer:
    def __init__(
        self, spec: GameSpec, shapes: Shapes, noise: np.ndarray, on_step: Callable[[], None]
    ) -> None:
        self._game, self._shapes, self._table = make_game(spec), shapes, NoiseTable(noise)
        self._clip, self._on_step = spec.clip_rewards, on_step
        self._seen = np.zeros((_CHUNK, *self._game.frame_shape), np.float32)

    def play(self, candidates: Candidates, trial: Trial) -> TrialResult:
        vector = self._table.perturbed(candidates.members[trial.member], trial.offset, trial.scale)
        policy, game = Perceptron(vector, self._shapes, candidates.whitening), self._game
        game.reset(trial.seed)
        fitness, moments, over = 0.0, Moments.empty(game.frame_shape), False
        random = np.random.default_rng([trial.seed, trial.offset])
        while not over:
            for count, observation in enumerate(self._seen, start=1):  # noqa: B007
                game.observe(observation)
                reward, _, game_over, capped = game.step(int(policy.logits(observation).argmax()))
                fitness += (reward > 0) - (reward < 0) if self._clip else reward
                self._on_step()
                if over := game_over or capped:
                    break
            moments = moments.merge(Moments.of(self._seen[:count]))
            if (chosen := random.integers(moments.count)) < count:  # reservoir sampling
                witness = self._seen[chosen].copy()
        return TrialResult(
            fitness, FinishedGame(game.score, moments.count, capped), moments, witness
        )


class TrialSampler(Ledger, abc.ABC):
    """All but where the games are played. Between iterations no game is in mid-play."""

    def __init__(self, noise: np.ndarray) -> None:
        super().__init__()
        self.table = NoiseTable(noise)

    @timed(Phase.GAMES)
    def episodes(self, candidates: Candidates, trials: Sequence[Trial]) -> list[TrialResult]:
        results = self._play(candidates, trials)
        self._finished += [result.game for result in results]
        self.steps += sum(result.game.length for result in results)
        return results

    @abc.abstractmethod
    def _play(self, candidates: Candidates, trials: Sequence[Trial]) -> list[TrialResult]: ...

    def get_state(self) -> State:
        return {"steps": self.steps}

    def set_state(self, state: State) -> None:
        self.steps = state["steps"]
