"""Evaluation during training. It uses separate environments, so the training is not affected."""

import contextlib
import copy
from typing import Any

import numpy as np

from agent.backend.stopwatch import Phase, timed
from agent.display.terminal import say
from agent.interfaces import Decision, FinishedEpisode, Policy, Sampler
from agent.playing.evaluation import play_episodes, summarize
from agent.scores.stats import joint_score
from agent.seeds import Stream, derive_seed
from agent.signals import StopSignals
from agent.training.callbacks import Callback
from agent.training.run import Run
from envs.making import describe
from envs.names import title
from envs.protocol import GameSpec, Spaces
from envs.vector import VectorEnv


class PeriodicEvaluation(Callback):
    """Evaluates every `eval_interval` steps. An interrupted evaluation is redone on resuming."""

    def __init__(self, policy: Policy, sampler: Sampler, signals: StopSignals) -> None:
        self._policy, self._sampler, self._signals = policy, sampler, signals

    def on_start(self, run: Run) -> None:
        self.on_update(run)

    def on_update(self, run: Run) -> None:
        if not run.evaluation_due:
            return
        specs, results = run.config.game_spec().games, []
        for game_id, spec in enumerate(specs):
            if len(played := self._play(run, spec, game_id)) < run.config.eval_episodes:
                return
            results.append(summarize(played, spec, greedy=False))
        run.new_evaluation, scores = results[0], f"{results[0]['mean']:,.2f}"
        if len(specs) > 1:
            roms = [spec.game for spec in specs]
            by_game = dict(zip(map(title, roms), results, strict=True))
            run.new_evaluation = {
                "mean": joint_score(roms, [each["mean"] for each in results]),
                "std": None,
                "capped": sum(each["capped"] for each in results),
                "games": by_game,
            }
            scores = ", ".join(f"{game} {each['mean']:,.2f}" for game, each in by_game.items())
        say(f"Evaluation at step {run.steps:,}: mean score {scores}.")

    @timed(Phase.EVALUATION)
    def _play(self, run: Run, spec: GameSpec, game_id: int) -> list[FinishedEpisode]:
        config, policy, spaces = run.config, self._policy, run.spaces
        if spaces.own_actions:
            policy, spaces = _OneOfSeveral(policy, spaces, game_id), describe(spec)
        count = min(config.workers or 1, config.eval_episodes)
        environments = VectorEnv(
            spec,
            spaces,
            count=count,
            groups=count,
            workers=count,
            seed=config.seed,
            timeout=config.worker_timeout,
        )
        with contextlib.closing(environments):
            environments.wait_until_ready()
            return play_episodes(
                policy,
                environments,
                config.eval_episodes,
                # These episodes select the best agent, so their seeds must differ from those of the
                # `evaluate` command, or that agent's final score would be biased upwards.
                derive_seed(config.seed, Stream.SELECTION),
                interrupted=lambda: self._signals.received,
                wrapper_state=self._sampler.get_wrapper_states()[game_id],
            )


class _OneOfSeveral:
    """Makes a policy of several games play one of them, with that game's own action numbers."""

    def __init__(self, policy: Policy, spaces: Spaces, game_id: int) -> None:
        self._policy, self._ids = policy, np.array([game_id], np.int32)
        self._columns = [spaces.action_names.index(name) for name in spaces.own_actions[game_id]]
        self.initial_memory = policy.initial_memory

    def snapshot(self, action_values: bool = False) -> Policy:
        snapshot = copy.copy(self)
        snapshot._policy = self._policy.snapshot()
        return snapshot

    def act(self, *inputs: Any, **_: Any) -> Decision:
        decision = self._policy.act(*inputs, game_ids=self._ids)  # type: ignore[misc]
        return decision._replace(actions=np.array([self._columns.index(decision.actions[0])]))
