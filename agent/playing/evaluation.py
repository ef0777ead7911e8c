"""Playing a fixed list of seeded episodes, and what their scores allow one to say."""

import math
import statistics
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from agent.backend.threads import ThreadPool
from agent.display.viewer import Quit
from agent.experience.sampler import check_rewards
from agent.experience.unrolling import show_step
from agent.interfaces import FinishedEpisode, Policy, Spectator
from agent.seeds import Stream, derive_seed, generator
from envs.protocol import GameSpec
from envs.scores import Reference, reference_scores
from envs.vector import EnvGroup, VectorEnv


def play_episodes(
    policy: Policy,
    games: VectorEnv,
    episodes: int,
    seed: int,
    greedy: bool = False,
    spectator: Spectator | None = None,
    on_finish: Callable[[FinishedEpisode], None] = lambda _: None,
    interrupted: Callable[[], object] = lambda: False,
    wrapper_state: str = "",
) -> list[FinishedEpisode]:
    """Whole games, in episode order; fewer than asked if `interrupted` or the spectator quits.

    Each group of `games` is one game. Every observation goes through the network alone, since
    rounding depends on the batch, and so the result cannot depend on how many play at once.
    """
    results: dict[int, FinishedEpisode] = {}
    waiting, lock, halt = iter(range(episodes)), threading.Lock(), threading.Event()

    def going() -> bool:
        return not halt.is_set() and not interrupted()

    def play(group: EnvGroup, episode: int) -> None:
        group.start_evaluation(
            derive_seed(seed, Stream.EVALUATION_EPISODES, episode), wrapper_state
        )
        random = generator(seed, Stream.EVALUATION_ACTIONS, episode)
        now, memory, act = group.buffers, policy.initial_memory(1), policy.snapshot().act
        while going():
            draws = None if greedy else random.random(1)
            decision = act(now.observations, memory, now.first, draws)
            override = show_step(spectator, group, memory, decision)
            group.step(decision.actions if override is None else np.array([override]))
            memory = decision.memory
            if now.episode_ended.item():
                check_rewards(now.scores)
                with lock:
                    results[episode] = FinishedEpisode(
                        now.scores.item(), now.lengths.item(), now.capped.item()
                    )
                    on_finish(results[episode])
                return

    def work(group: EnvGroup) -> None:
        try:
            while going():
                with lock:
                    episode = next(waiting, None)
                if episode is None:
                    return
                play(group, episode)
        except Quit:
            halt.set()
        except BaseException:
            halt.set()
            raise

    threads = ThreadPool(len(games.groups))
    try:
        threads.map(work, games.groups)
    finally:
        threads.close()
    return [results[episode] for episode in sorted(results)]


def distinct_episodes(spec: GameSpec, greedy: bool, episodes: int) -> int:
    """A greedy policy without sticky actions repeats one game for each length of no-op start."""
    repeats = greedy and spec.atari and spec.sticky in (0, 1) and not spec.wrappers
    return min(episodes, max(spec.noop_max, 1)) if repeats else episodes


def reference_for(spec: GameSpec) -> Reference | None:
    """The published random and human scores are of a game's default mode and difficulty."""
    return None if spec.mode or spec.difficulty else reference_scores().get(spec.game)


def summarize(games: Sequence[FinishedEpisode], spec: GameSpec, greedy: bool) -> dict[str, Any]:
    from scipy.special import stdtrit

    scores = [game.score for game in games]
    mean, deviation, interval = statistics.fmean(scores), None, None
    if len(scores) > 1:
        deviation = float(np.std(scores, ddof=1))
        # Equal scores show nothing of the spread, and would give an interval of no width.
        if len(set(scores)) > 1 and (count := distinct_episodes(spec, greedy, len(scores))) > 1:
            half_width = float(stdtrit(count - 1, 0.975)) * deviation / math.sqrt(count)
            interval = [mean - half_width, mean + half_width]
    # The references are of whole games. One that was cut off may look far better, as in Skiing.
    capped = sum(game.capped for game in games)
    reference = None if capped else reference_for(spec)
    return {
        "scores": scores,
        "lengths": [game.length for game in games],
        "mean": mean,
        "std": deviation,
        "ci95": interval,
        "human_normalized": reference.normalize(mean) if reference else None,
        "capped": capped,
    }
