"""Evaluation during training, on games of its own, so that the training is not touched."""

import contextlib

from agent.backend.stopwatch import Phase, timed
from agent.display.terminal import say
from agent.interfaces import FinishedGame, Policy, Sampler
from agent.training.callbacks.base import Callback
from agent.training.evaluation import play_episodes, summarize
from agent.training.run import Run
from agent.training.signals import StopSignals
from envs.seeds import Stream, derive_seed
from envs.workers.vector import VectorGames


class PeriodicEvaluation(Callback):
    """A stop signal abandons an evaluation, and then it is still due when the run resumes."""

    def __init__(self, policy: Policy, sampler: Sampler, signals: StopSignals) -> None:
        self._policy, self._sampler, self._signals = policy, sampler, signals

    def on_start(self, run: Run) -> None:
        self.on_update(run)

    def on_update(self, run: Run) -> None:
        if run.evaluation_due and len(played := self._play(run)) == run.config.eval_episodes:
            run.new_evaluation = summarize(played, run.config.game_spec(), greedy=False)
            say(f"Evaluation at step {run.steps:,}: mean score {run.new_evaluation['mean']:,.2f}.")

    @timed(Phase.EVALUATION)
    def _play(self, run: Run) -> list[FinishedGame]:
        config = run.config
        count = min(config.workers or 1, config.eval_episodes)
        games = VectorGames(
            config.game_spec(),
            run.spaces,
            count=count,
            groups=count,
            workers=count,
            seed=config.seed,
            timeout=config.worker_timeout,
        )
        with contextlib.closing(games):
            games.wait_until_ready()
            return play_episodes(
                self._policy,
                games,
                config.eval_episodes,
                # Not `evaluate`'s games: the best is chosen on these, which flatters it on them.
                derive_seed(config.seed, Stream.SELECTION),
                interrupted=lambda: self._signals.received,
                wrapper_state=self._sampler.get_wrapper_state(),
            )
