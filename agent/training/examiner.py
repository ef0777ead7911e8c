"""Evaluation during training, on games of its own, so that the training is not touched."""

import contextlib

from agent.config.settings import Config
from agent.display.terminal import say
from agent.interfaces import Policy
from agent.runs.tally import Tally
from agent.training.evaluation import play_episodes, summarize
from agent.training.records import Records
from agent.training.signals import StopSignals
from envs.protocol import Spaces
from envs.seeds import Stream, derive_seed
from envs.vector import VectorGames


def evaluation_due(config: Config, tally: Tally) -> bool:
    interval = config.eval_interval
    return interval > 0 and tally.steps // interval > tally.evaluated_steps // interval


class Examiner:
    def __init__(
        self, config: Config, spaces: Spaces, policy: Policy, records: Records, signals: StopSignals
    ) -> None:
        self._config, self._spaces, self._policy = config, spaces, policy
        self._records, self._signals = records, signals

    def evaluate(self) -> None:
        """A stop signal abandons it, and then it is still due when the run resumes."""
        config, tally = self._config, self._records.tally
        count = min(config.workers or 1, config.eval_episodes)
        games = VectorGames(
            config.game_spec(),
            self._spaces,
            count=count,
            groups=count,
            workers=count,
            seed=config.seed,
            timeout=config.worker_timeout,
        )
        with contextlib.closing(games):
            games.wait_until_ready()
            played = play_episodes(
                self._policy,
                games,
                config.eval_episodes,
                # Not `evaluate`'s games: the best is chosen on these, which flatters it on them.
                derive_seed(config.seed, Stream.SELECTION),
                interrupted=lambda: self._signals.received,
            )
        if len(played) < config.eval_episodes:
            return
        summary = summarize(played, config.game_spec(), greedy=False)
        tally.count_evaluation(summary["mean"])
        row = {f"eval_{name}": summary[name] for name in ("mean", "std", "capped")}
        self._records.logs.write_evaluation(
            {"total_timesteps": tally.steps, "time_elapsed": tally.seconds, **row}
        )
        say(f"Evaluation at step {tally.steps:,}: mean score {summary['mean']:,.2f}.")
