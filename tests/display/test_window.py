"""The real window, on a virtual screen."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import time

import cv2
import numpy as np
import psutil
import pytest

from agent.training.callbacks import Callback
from tests.helpers import ROOT, command, finish, flags, latest, rows, start, train_here, wait_for

SHORT = {"env": "Pong", "network": "mlp", "frame_size": 8, "num_env": 2, "num_timesteps": 3000}
NO_DISPLAY = {"DISPLAY": "", "WAYLAND_DISPLAY": ""}


class Screen:
    def __init__(self, display, framebuffer):
        self.environment, self._framebuffer = {"DISPLAY": display}, framebuffer

    def xdotool(self, *words):
        result = subprocess.run(
            ["xdotool", *words], env=os.environ | self.environment, capture_output=True, timeout=30
        )
        return result.stdout.decode().strip()

    def window(self):
        return self.xdotool("search", "--onlyvisible", "--name", "atari-agent")

    def press(self, key):
        self.xdotool("windowfocus", "--sync", self.window(), "key", key)

    def press_until(self, key, effect):
        """Of keys that arrive together OpenCV keeps only the last, so wait for each to act."""
        self.press(key)
        wait_for(effect, 30)

    def press_for_change(self, key):
        before = self.pixels()
        self.press_until(key, lambda: not np.array_equal(before, self.pixels()))

    def pixels(self):
        return np.fromfile(self._framebuffer, np.uint8)[-1400 * 768 * 4 :].reshape(768, 1400, 4)

    def shows_pong(self):
        return (self.pixels()[..., 2::-1] == (144, 72, 17)).all(axis=-1).sum() > 100_000

    def shows_human_line(self):
        return (self.pixels()[..., 2::-1] == (110, 200, 140)).all(axis=-1).sum() > 200

    def still(self, seconds=1.5):
        before = self.pixels()
        time.sleep(seconds)
        return np.array_equal(before, self.pixels())


@pytest.fixture
def screen(tmp_path):
    windows = not re.search(r"GUI:\s+NONE", cv2.getBuildInformation())
    if not (windows and shutil.which("Xvfb") and shutil.which("xdotool")):
        give_up = pytest.fail if os.environ.get("REQUIRE_WINDOW") else pytest.skip
        give_up("needs Xvfb, xdotool and an OpenCV with windows")
    arguments = ["-displayfd", "1", "-screen", "0", "1400x768x24", "-fbdir", tmp_path, "-noreset"]
    with subprocess.Popen(["Xvfb", *arguments], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield Screen(f":{server.stdout.readline().strip()}", tmp_path / "Xvfb_screen0")
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def unwatched(tmp_path_factory):
    path = tmp_path_factory.mktemp("unwatched")
    train_here(path, **SHORT)
    return latest(path).weights_sha256()


@contextlib.contextmanager
def worker_paused(process):
    """Holds up a training of one worker, from when the window's own worker starts."""

    def workers():
        children = psutil.Process(process.pid).children()
        return [child for child in children if "worker" in str(child.cmdline()[:4])]

    wait_for(lambda: len(workers()) == 2)
    worker = min(workers(), key=psutil.Process.create_time)
    worker.suspend()
    try:
        yield
    finally:
        worker.resume()


@pytest.mark.slow
def test_evaluation_can_be_paused_stepped_and_quit(screen):
    process = start("evaluate", "--env=Pong", "--random", "--view", environment=screen.environment)
    try:
        wait_for(screen.shows_pong)
        wait_for(lambda: not screen.still(), 20)
        screen.press_until("space", screen.still)
        for key in ("n", "plus"):
            screen.press_for_change(key)
            wait_for(screen.still, 20)
        screen.press_until("q", lambda: not screen.window())
        result = finish(process)
    finally:
        process.kill()
    assert (result.returncode, result.stderr) == (0, "warning: stopped after 0 of 30 episodes.\n")


def test_qt_claims_its_events_through_the_systems_library(screen):
    # The dynamic linker logs which library answers each symbol.
    script = (
        "from agent.display.window import prefer_system_x11; prefer_system_x11();"
        "import cv2; cv2.namedWindow('a')"
    )
    environment = os.environ | screen.environment | {"LD_DEBUG": "bindings"}
    log = subprocess.run(
        [sys.executable, "-c", script], env=environment, cwd=ROOT, capture_output=True, timeout=120
    ).stderr.decode()
    libraries = re.findall(r" to \S*/(\S+) .*`XSetEventQueueOwner'", log)
    assert set(libraries) == {"libX11-xcb.so.1"}


@pytest.mark.slow
def test_watching_does_not_change_an_evaluation(screen):
    line = ["evaluate", "--env=Assault", "--random", "--episodes=2", "--max_frames=200", "--json"]
    watched = command(*line, "--view", environment=screen.environment)
    assert "window" not in watched.stderr
    assert json.loads(watched.stdout) == json.loads(command(*line).stdout)


@pytest.mark.slow
@pytest.mark.parametrize("window_is", ["closed", "frozen"])
def test_training_outlives_its_window_unchanged(window_is, screen, unwatched, tmp_path):
    arguments = flags(log_path=tmp_path / "run", workers=1, **SHORT)
    process = start("train", "--view", *arguments, environment=screen.environment)
    try:
        with worker_paused(process):
            wait_for(screen.shows_pong)
            children = psutil.Process(process.pid).children()
            (window,) = (child for child in children if "agent.display.window" in child.cmdline())
            screen.press("q") if window_is == "closed" else window.suspend()
        result = finish(process)
    finally:
        process.kill()
    assert (result.returncode, result.stderr, window.is_running()) == (0, "", False)
    assert latest(tmp_path / "run").weights_sha256() == unwatched


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["trained", "loaded"])
def test_play_shows_the_agent(agent, screen, tmp_path):
    run = tmp_path / "run"
    settings = {
        "trained": SHORT | {"num_timesteps": 100},
        "loaded": {"env": "Pong", "num_timesteps": 0, "load_path": "pretrained:pong"},
    }[agent]
    arguments = flags(log_path=run, **settings)
    process = start("train", "--play", *arguments, environment=screen.environment)
    try:
        wait_for(screen.shows_pong)
        screen.press_until("q", lambda: not screen.window())
        result = finish(process)
    finally:
        process.kill()
    assert (result.returncode, result.stderr) == (0, "warning: stopped after 0 of 30 episodes.\n")
    assert run.exists() == (agent == "trained")


@pytest.mark.slow
def test_training_goes_on_without_a_display(unwatched, tmp_path):
    arguments = flags(log_path=tmp_path, **SHORT)
    result = command("train", "--view", *arguments, environment=NO_DISPLAY)
    assert result.returncode == 0
    assert re.fullmatch(r"warning: going on without the window: .*\n", result.stderr)
    assert latest(tmp_path).weights_sha256() == unwatched


FAKE_OPENCV = {
    "libGL": "raise ImportError('libGL.so.1: cannot open shared object file')",
    "has no windows": (
        "class error(Exception): pass\n"
        "FONT_HERSHEY_SIMPLEX = WINDOW_AUTOSIZE = WINDOW_GUI_NORMAL = 0\n"
        "def namedWindow(*_): raise error\n"
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("problem", FAKE_OPENCV)
def test_training_goes_on_with_an_opencv_that_opens_no_window(problem, tmp_path):
    (tmp_path / "cv2.py").write_text(FAKE_OPENCV[problem])
    environment = NO_DISPLAY | {"PYTHONPATH": f"{tmp_path}:{ROOT}"}
    settings = {"env": "CartPole-v1", "alg": "ars", "directions": 2, "num_timesteps": 3000}
    arguments = flags(log_path=tmp_path / "run", **settings)
    result = command("train", "--view", *arguments, environment=environment)
    assert result.returncode == 0
    assert re.fullmatch(rf"warning: going on without the window: .*{problem}.*\n", result.stderr)
    train_here(tmp_path / "alone", **settings)
    assert latest(tmp_path / "run").weights_sha256() == latest(tmp_path / "alone").weights_sha256()


@pytest.mark.slow
def test_a_person_can_take_the_joystick_and_the_report_says_so(screen):
    line = ["evaluate", "--env=Freeway", "--random", "--episodes=1", "--max_frames=2400", "--json"]
    process = start(*line, "--view", environment=screen.environment)
    try:
        wait_for(lambda: (screen.pixels()[..., :3] > 0).mean() > 0.35)
        screen.press_until("space", screen.still)
        for key in ("h", "Up", "plus", "plus"):
            screen.press_for_change(key)
            wait_for(screen.still, 20)
        screen.press_for_change("space")
        report = json.loads(finish(process).stdout)
    finally:
        process.kill()
    assert report["human_steps"] > 100
    assert report["mean"] >= 1  # the random policy never gets across


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"alg": "ars", "directions": 2, "num_timesteps": 6000},
        {"preset": "best", "num_env": 4, "buffer_size": 2000, "num_timesteps": 1500},
    ],
)
def test_the_game_moves_while_training_stands_still_and_changes_nothing(settings, screen, tmp_path):
    settings = settings | {"env": "Pong", "workers": 1}
    arguments = flags(log_path=tmp_path / "watched", **settings)
    process = start("train", "--view", *arguments, environment=screen.environment)
    try:
        with worker_paused(process):
            wait_for(screen.shows_pong)
            assert screen.shows_human_line()
            for _ in range(40):  # more steps than the window keeps waiting
                wait_for(lambda: not screen.still(0.07), 20)
        result = finish(process)
    finally:
        process.kill()
    assert (result.returncode, "warning" in result.stderr) == (0, False)
    train_here(tmp_path / "alone", **settings)
    assert (
        latest(tmp_path / "watched").weights_sha256() == latest(tmp_path / "alone").weights_sha256()
    )


@pytest.mark.slow
@pytest.mark.parametrize("line", [["play"], ["record", "--dataset=freeway/mine-v0"]])
def test_a_person_plays_a_game(line, screen, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "sets"))
    process = start(*line, "--env=Freeway", "--max_frames=1500", environment=screen.environment)
    try:
        wait_for(lambda: (screen.pixels()[..., :3] > 0).mean() > 0.35)
        assert screen.still()  # it waits for a key
        screen.press_for_change("Up")
        result = finish(process)
    finally:
        process.kill()
    assert result.returncode == 0
    assert float(re.search(r"(?:you|mean score) +([\d.]+)", result.stdout)[1]) >= 1
    assert ("the human reference" in result.stdout) == (line == ["play"])


class Watcher(Callback):
    """In place of training's window. It holds training up until `enough(views)` have been shown."""

    def __init__(self, monkeypatch, enough=lambda views: True):
        self.charts, self.views, self._enough = [], [], enough
        monkeypatch.setattr("agent.training.trainer.TrainingViewer", lambda *_: self)
        monkeypatch.setattr("agent.training.demonstration._REFRESH_SECONDS", 0)

    def show_progress(self, progress, curve):
        self.charts.append((progress, curve))

    def wait_for_room(self, stop):
        return not stop.wait(0.001)

    def wants_frame(self):
        return True

    def show(self, view):
        self.views.append(view)

    def close(self):
        pass

    def on_checkpoint(self, run, path):
        self.views.clear()
        wait_for(lambda: self._enough(self.views), 60)


CARTPOLE = {"env": "CartPole-v1", "num_env": 4, "workers": 1, "num_timesteps": 1000}


def test_a_resumed_runs_curve_begins_with_its_earlier_episodes(tmp_path, monkeypatch):
    train_here(tmp_path, stop_after=600, **CARTPOLE)
    earlier, watcher = len(rows(tmp_path / "0.monitor.csv")), Watcher(monkeypatch)
    run = train_here(tmp_path, view=True, **CARTPOLE)
    (first, old_curve), (last, curve) = watcher.charts[0], watcher.charts[-1]
    logged = [
        [float(row["total_timesteps"]), float(row["r"])] for row in rows(tmp_path / "0.monitor.csv")
    ]
    assert (first.steps, first.total, first.seconds_left, first.levels) == (600, 1000, None, {})
    assert (last.steps, last.seconds_left) == (1000, 0)
    assert old_curve[:, :2].tolist() == logged[:earlier] != logged == curve[:, :2].tolist()
    assert curve[-1, 2] == pytest.approx(run.stats.current_score)


def test_the_curve_shows_the_score_so_far_until_an_episode_ends(tmp_path, monkeypatch):
    watcher = Watcher(monkeypatch)
    train_here(tmp_path, view=True, env="Acrobot-v1", num_env=2, workers=1, num_timesteps=30)
    progress, curve = watcher.charts[-1]
    assert progress.averaged == 0
    assert curve[:, [0, 2]].tolist() == [[10, -5], [20, -10], [30, -15]]


@pytest.mark.slow
def test_several_games_take_turns_beside_their_joint_score(tmp_path, monkeypatch):
    def games(views):
        return {tuple(view.picture[100, 80]) for view in views.copy()}

    watcher = Watcher(monkeypatch, lambda views: {(144, 72, 17), (0, 0, 0)} <= games(views))
    settings = SHORT | {"env": "Pong+Breakout", "max_frames": 80, "num_timesteps": 100}
    run = train_here(tmp_path, [watcher], view=True, workers=1, **settings)
    progress, curve = watcher.charts[-1]
    assert (progress.score_name, progress.levels) == ("joint score", {"random": 0, "human": 1})
    assert tuple(curve[:, 1]) == run.scores


@pytest.mark.slow
def test_the_watched_game_has_the_wrappers_statistics_of_training(tmp_path, monkeypatch):
    # After one push the cart's speed is under 0.25. The statistics of a single observation, with
    # which the run starts, would scale that to over 5.
    def scaled_start(views):
        return any(view.score == 1 and 0.3 < abs(view.observation[1]) < 2 for view in views.copy())

    wrapper = "gymnasium.wrappers:NormalizeObservation"
    train_here(
        tmp_path, [Watcher(monkeypatch, scaled_start)], view=True, wrapper=wrapper, **CARTPOLE
    )
