"""Playing a fixed list of seeded episodes, and summarising their scores."""

import contextlib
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


def episode_seed(seed: int, episode: int) -> int:
    return derive_seed(seed, Stream.EVALUATION_EPISODES, episode)


def play_episodes(
    policy: Policy,
    envs: VectorEnv,
    episodes: int,
    seed: int,
    greedy: bool = False,
    spectator: Spectator | None = None,
    on_progress: Callable[[int, float], None] = lambda finished, mean_score: None,
    interrupted: Callable[[], object] = lambda: False,
    wrapper_state: str = "",
) -> list[FinishedEpisode]:
    """Play `episodes` episodes and return them in order; fewer if the user interrupts or quits.

    `envs` must be split into groups of one environment, so that the policy acts on one observation
    at a time. With larger batches, rounding would make scores depend on the number of environments.
    """
    results: dict[int, FinishedEpisode] = {}
    total_score, waiting = 0.0, iter(range(episodes))
    lock, failed = threading.Lock(), threading.Event()

    def play(group: EnvGroup, episode: int) -> FinishedEpisode | None:
        group.start_evaluation(episode_seed(seed, episode), wrapper_state)
        random = generator(seed, Stream.EVALUATION_ACTIONS, episode)
        now, memory, act = group.buffers, policy.initial_memory(1), policy.snapshot().act
        while not (failed.is_set() or interrupted()):
            draws = None if greedy else random.random(1)
            decision = act(now.observations, memory, now.first, draws)
            override = show_step(spectator, group, memory, decision)
            group.step(decision.actions if override is None else np.array([override]))
            memory = decision.memory
            if now.episode_ended.item():
                check_rewards(now.scores)
                return FinishedEpisode(now.scores.item(), now.lengths.item(), now.capped.item())
        return None

    def work(group: EnvGroup) -> None:
        nonlocal total_score
        try:
            for episode in waiting:  # the threads share this iterator
                if not (result := play(group, episode)):
                    return
                with lock:
                    results[episode], total_score = result, total_score + result.score
                    on_progress(len(results), total_score / len(results))
        except BaseException:
            failed.set()
            raise

    with contextlib.closing(ThreadPool(len(envs.groups))) as threads, contextlib.suppress(Quit):
        threads.map(work, envs.groups)
    return [results[episode] for episode in sorted(results)]


def distinct_episodes(spec: GameSpec, greedy: bool, episodes: int) -> int:
    """How many of the episodes can differ from each other.

    Greedy Atari play without sticky actions varies only in the number of no-op steps at the start.
    """
    repeats = greedy and spec.atari and spec.sticky in (0, 1) and not spec.wrappers
    return min(episodes, max(spec.noop_max, 1)) if repeats else episodes


def reference_for(spec: GameSpec) -> Reference | None:
    """The published random and human scores. They are for the default mode and difficulty."""
    return None if spec.mode or spec.difficulty else reference_scores().get(spec.game)


def summarize(episodes: Sequence[FinishedEpisode], spec: GameSpec, greedy: bool) -> dict[str, Any]:
    scores = [episode.score for episode in episodes]
    mean, deviation, interval = statistics.fmean(scores), None, None
    if len(scores) > 1:
        deviation = float(np.std(scores, ddof=1))
        # If all scores are equal, an interval of width 0 would claim a certainty that we lack.
        if len(set(scores)) > 1 and (count := distinct_episodes(spec, greedy, len(scores))) > 1:
            from scipy.special import stdtrit  # slow to import

            half_width = float(stdtrit(count - 1, 0.975)) * deviation / math.sqrt(count)
            interval = [mean - half_width, mean + half_width]
    # Give no human-normalised score if the frame cap cut an episode short. Such a score misleads:
    # in Skiing, where every second costs points, a truncated episode scores far more.
    capped = sum(episode.capped for episode in episodes)
    reference = None if capped else reference_for(spec)
    return {
        "scores": scores,
        "lengths": [episode.length for episode in episodes],
        "mean": mean,
        "std": deviation,
        "ci95": interval,
        "human_normalized": reference.normalize(mean) if reference else None,
        "capped": capped,
    }
