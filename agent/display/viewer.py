"""The live window, seen from the process that plays.

The window has a process of its own, because OpenCV aborts the whole process when it finds no
display, and a thread talks to it, so that a slow or dead window holds nothing up.
"""

import contextlib
import queue
import threading
import time
from collections.abc import Sequence
from multiprocessing import Pipe
from typing import Any

import numpy as np

from agent.display.terminal import warn
from agent.interfaces import Decision
from envs.processes import receive, send, spawn

_TRAINING_FRAME_SECONDS = 1 / 15
_SPEEDS = (0.125, 0.25, 0.5, 1, 2, 4, 8, 16)
_OPENING_SECONDS = 30


class Quit(Exception):
    """The person watching has seen enough."""


class Viewer:
    """A `Spectator` that shows what it can and never makes the player wait."""

    def __init__(self, title: str, action_names: Sequence[str]) -> None:
        self._channel, theirs = Pipe()
        setup = {"channel": theirs.fileno(), "title": title, "actions": action_names}
        self._process = spawn("agent.display.window", [theirs.fileno()], setup, quiet=True)
        theirs.close()
        self._frames: queue.Queue[tuple[dict[str, Any], list[np.ndarray]]] = queue.Queue(1)
        self._keys: queue.Queue[str] = queue.Queue()
        self._settled = threading.Event()  # the window has opened, or never will
        self._open = self._closing = False
        self._last_shown = 0.0
        self._thread = threading.Thread(target=self._converse, daemon=True)
        self._thread.start()

    def wants_frame(self) -> bool:
        due = time.monotonic() - self._last_shown >= _TRAINING_FRAME_SECONDS
        return self._open and due and self._frames.empty()

    def show(
        self, picture: np.ndarray | None, observation: np.ndarray, decision: Decision, score: float
    ) -> None:
        self._post(picture, observation, decision, score, "training", "q: close the window")
        self._last_shown = time.monotonic()

    def _post(
        self,
        picture: np.ndarray | None,
        observation: np.ndarray,
        decision: Decision,
        score: float,
        status: str,
        keys: str,
    ) -> None:
        action, value = int(decision.actions[0]), float(decision.values[0])
        facts = {"action": action, "value": value, "score": score, "status": status, "keys": keys}
        arrays = [observation.copy(), np.exp(decision.log_policy[0])]
        with contextlib.suppress(queue.Empty):
            self._frames.get_nowait()  # the newest frame replaces one that is still waiting
        self._frames.put_nowait((facts, arrays if picture is None else [*arrays, picture]))

    def _converse(self) -> None:
        problem = "no display could be opened"
        try:
            if problem := receive(self._channel)[0]:
                return
            self._open = True
            self._settled.set()
            while not self._closing:
                while self._channel.poll():
                    self._keys.put(receive(self._channel)[0])
                with contextlib.suppress(queue.Empty):
                    facts, arrays = self._frames.get(timeout=0.01)
                    send(self._channel, facts, *arrays)
        except (EOFError, OSError):
            pass  # it was closed, or it died
        finally:
            if problem and not self._closing:
                warn(f"going on without the window: {problem}.")
            self._open = False
            self._keys.put("quit")
            self._settled.set()

    def close(self) -> None:
        self._settled.wait(_OPENING_SECONDS / 10)  # a very short run still hears of a problem
        self._closing = True
        self._process.kill()
        self._process.wait()
        self._thread.join()
        self._channel.close()


class PacedViewer(Viewer):
    """Shows every step at the game's speed, with keys to pause, step, change speed and quit."""

    def __init__(self, title: str, action_names: Sequence[str], step_seconds: float) -> None:
        super().__init__(title, action_names)
        self._step_seconds = step_seconds
        self._speed, self._paused = _SPEEDS.index(1), False

    def wait_until_open(self) -> bool:
        self._settled.wait(_OPENING_SECONDS)
        return self._open

    def wants_frame(self) -> bool:
        return True

    def show(
        self, picture: np.ndarray | None, observation: np.ndarray, decision: Decision, score: float
    ) -> None:
        while True:
            speed = _SPEEDS[self._speed]
            status = f"{'paused' if self._paused else 'playing'}, speed {speed:g}x"
            keys = "space: pause   n: step   + -: speed   q: quit"
            self._post(picture, observation, decision, score, status, keys)
            wait = max(0, self._last_shown + self._step_seconds / speed - time.monotonic())
            try:
                key = self._keys.get(timeout=None if self._paused else wait)
            except queue.Empty:
                break
            if key == "quit":
                raise Quit
            if key == "step" and self._paused:
                break
            if key in ("pause", "step"):
                self._paused = not self._paused
            change = {"faster": 1, "slower": -1}.get(key, 0)
            self._speed = min(max(self._speed + change, 0), len(_SPEEDS) - 1)
        self._last_shown = time.monotonic()
