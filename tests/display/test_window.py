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

from tests.helpers import ROOT, command, finish, flags, latest, start, train_here, wait_for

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
        return np.fromfile(self._framebuffer, np.uint8)[-1024 * 768 * 4 :].reshape(768, 1024, 4)

    def shows_pong(self):
        return (self.pixels()[..., 2::-1] == (144, 72, 17)).all(axis=-1).sum() > 100_000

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
    arguments = ["-displayfd", "1", "-screen", "0", "1024x768x24", "-fbdir", tmp_path, "-noreset"]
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
    """Keeps a short training from ending before its window has opened, by pausing a worker."""
    children = psutil.Process(process.pid).children
    worker = wait_for(
        lambda: [child for child in children() if "worker" in str(child.cmdline()[:4])]
    )[0]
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
    arguments = flags(log_path=tmp_path / "run", **SHORT)
    process = start("train", "--view", *arguments, environment=screen.environment)
    try:
        with worker_paused(process):
            wait_for(screen.window)
            children = psutil.Process(process.pid).children()
            (window,) = (child for child in children if "agent.display.window" in child.cmdline())
        wait_for(screen.shows_pong)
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
        "WINDOW_AUTOSIZE = WINDOW_GUI_NORMAL = 0\n"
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
        wait_for(lambda: (screen.pixels()[..., :3] > 0).mean() > 0.5)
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
def test_random_search_is_watched_on_a_game_of_its_own(screen, tmp_path):
    settings = {"env": "Pong", "alg": "ars", "directions": 2, "num_timesteps": 6000}
    arguments = flags(log_path=tmp_path / "watched", **settings)
    process = start("train", "--view", *arguments, environment=screen.environment)
    try:
        with worker_paused(process):
            wait_for(screen.shows_pong)
        result = finish(process)
    finally:
        process.kill()
    assert (result.returncode, result.stderr) == (0, "")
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
        wait_for(lambda: (screen.pixels()[..., :3] > 0).mean() > 0.5)
        assert screen.still()  # it waits for a key
        screen.press_for_change("Up")
        result = finish(process)
    finally:
        process.kill()
    assert result.returncode == 0
    assert float(re.search(r"(?:you|mean score) +([\d.]+)", result.stdout)[1]) >= 1
    assert ("the human reference" in result.stdout) == (line == ["play"])
