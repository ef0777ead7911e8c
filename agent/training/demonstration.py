"""What `train --view` shows: the current policy playing, beside the run's learning curve.

A training environment is no good to watch: it runs many times faster than the game's own speed,
and stands still during each update. So an extra environment is played, which nothing learns from.
"""

import contextlib
import itertools
import threading
import time
from collections import deque

import numpy as np

from agent.display.scene import Progress
from agent.display.viewer import TrainingViewer
from agent.errors import NotFinite, RunFailure
from agent.experience.unrolling import show_step
from agent.interfaces import FinishedEpisode, Policy, Sampler
from agent.messages import warn
from agent.playing.evaluation import reference_for
from agent.scores.stats import RunStats
from agent.seeds import Stream, derive_seed, generator
from agent.storage.logs import read_episodes
from agent.training.callbacks import Callback
from agent.training.callbacks.progress import has_unfinished
from agent.training.run import Run
from envs.scores import without_human_score
from envs.vector import VectorEnv

_REFRESH_SECONDS = 1.0
_RATE_READINGS = 30
_MAX_POINTS = 400


class Demonstration(Callback):
    """Plays the current policy on its own thread, as fast as the window takes the frames."""

    def __init__(self, policy: Policy, sampler: Sampler, viewer: TrainingViewer) -> None:
        self._policy, self._sampler, self._viewer = policy, sampler, viewer
        self._stop = threading.Event()
        self._running = contextlib.ExitStack()

    def on_start(self, run: Run) -> None:
        config, games = run.config, len(run.config.games)
        self._seed = derive_seed(config.seed, Stream.DEMONSTRATION)
        self._copy_wrapper_states()
        envs = VectorEnv(
            config.game_spec(),
            run.spaces,
            count=games,
            groups=games,
            workers=1,
            seed=self._seed,
            timeout=config.worker_timeout,
            drawable=True,
        )
        thread = threading.Thread(target=self._run_thread, args=[envs], daemon=True)
        thread.start()
        self._running.callback(thread.join)

    def on_update(self, run: Run) -> None:
        if run.config.wrapper and time.monotonic() - self._copied_at >= _REFRESH_SECONDS:
            self._copy_wrapper_states()

    def _copy_wrapper_states(self) -> None:
        """The policy must see the game through training's statistics, such as running means."""
        self._wrapper_states, self._copied_at = self._sampler.get_wrapper_states(), time.monotonic()

    def on_end(self, run: Run) -> None:
        self._stop.set()
        self._running.close()

    def _run_thread(self, envs: VectorEnv) -> None:
        try:
            with contextlib.closing(envs):
                envs.wait_until_ready()
                self._play(envs)
        except NotFinite:
            pass  # the training loop reports a divergence
        except RunFailure as failure:
            warn(f"going on without the window: {failure}")
            self._viewer.close()

    def _play(self, envs: VectorEnv) -> None:
        """Play until training ends or the window closes. Several games take turns, by episode."""
        random = generator(self._seed, Stream.DEMONSTRATION)
        for episode in itertools.count():
            game = episode % envs.count
            group, memory = envs.groups[game], self._policy.initial_memory(1)
            seed = derive_seed(self._seed, Stream.DEMONSTRATION, episode)
            group.start_evaluation(seed, self._wrapper_states[game])
            now = group.buffers
            game_ids = now.game_ids if envs.spaces.own_actions else None
            while True:
                if not self._viewer.wait_for_room(self._stop):
                    return
                inputs = now.observations, memory, now.first, random.random(1)
                decision = self._policy.act(*inputs, game_ids=game_ids)
                show_step(self._viewer, group, memory, decision)
                group.step(decision.actions)
                memory = decision.memory
                if now.episode_ended.item():
                    break


class LearningCurve(Callback):
    """Gives the window the run's progress, and the scores of all its episodes, once a second."""

    def __init__(self, viewer: TrainingViewer) -> None:
        self._viewer = viewer
        self._points: list[tuple[int, float, float]] = []  # as in `Scene.curve`
        self._unfinished: list[tuple[int, float, float]] = []  # shown until an episode has ended
        self._readings = deque[tuple[float, int]](maxlen=_RATE_READINGS)  # of time and steps

    def on_start(self, run: Run) -> None:
        games = run.config.games
        reference = reference_for(run.config.game_spec())
        self._name = "mean score"
        self._levels = {"random": reference.random, "human": reference.human} if reference else {}
        if several := run.spaces.own_actions:
            self._name = "joint score"
            self._levels = {} if without_human_score(games) else {"random": 0, "human": 1}
        self._stats = RunStats(run.config.num_env, games if several else ())
        for steps, episode in read_episodes(run.directory):  # those from before a resume
            self._add(steps, episode)
        self._show(run, seconds_left=None)

    def on_game(self, run: Run, game: FinishedEpisode) -> None:
        self._add(run.steps, game)

    def on_update(self, run: Run) -> None:
        now, readings = time.monotonic(), self._readings
        if readings and now - readings[-1][0] < _REFRESH_SECONDS:
            return
        readings.append((now, run.steps))
        if not self._points and has_unfinished(run):
            so_far = run.stats.unfinished_score
            self._unfinished.append((run.steps, so_far, so_far))
        then, steps_then = readings[0]
        played, left = run.steps - steps_then, max(run.config.last_step - run.steps, 0)
        self._show(run, (now - then) * left / played if played else None)

    def _add(self, steps: int, episode: FinishedEpisode) -> None:
        (scored,) = self._stats.count_update(steps, 0.0, [episode], {})
        self._points.append((steps, scored.score, self._stats.current_score))

    def _show(self, run: Run, seconds_left: float | None) -> None:
        points, total = self._points or self._unfinished, max(run.config.last_step, run.steps)
        stride = 1 + len(points) // _MAX_POINTS
        averaged = self._stats.current_episodes if self._points else 0
        progress = Progress(run.steps, total, seconds_left, self._name, averaged, self._levels)
        self._viewer.show_progress(progress, np.array(points[:-1:stride] + points[-1:]))
