"""The live window, seen from the process that plays.

The window has a process of its own, because OpenCV aborts the whole process when it finds no
display, and a thread talks to it, so that a slow or dead window holds nothing up.
"""

import contextlib
import queue
import subprocess
import threading
import time
from multiprocessing import Pipe

from agent.display.joystick import Joystick
from agent.display.scene import Scene, SceneMaker
from agent.display.terminal import warn
from agent.interfaces import Moment
from envs.processes import receive, send, spawn

_TRAINING_FRAME_SECONDS = 1 / 15
_SPEEDS = (0.125, 0.25, 0.5, 1, 2, 4, 8, 16)
_OPENING_SECONDS = 30
_PLAYBACK_HELP = "space: pause   n: step   +/-: speed   q: quit"
_TOOLS_HELP = "o: where it looks   h: take the joystick"
_JOYSTICK_HELP = "arrows: move   x: centre   f: fire   h: hand back"


class Quit(Exception):
    """The person watching has seen enough."""


class Viewer:
    """A `Spectator` that shows what it can and never makes the player wait."""

    def __init__(self, scenes: SceneMaker) -> None:
        self._scenes = scenes
        self._channel, theirs = Pipe()
        setup = {"channel": theirs.fileno(), "title": scenes.title}
        self._process = spawn("agent.display.window", [theirs.fileno()], setup, subprocess.DEVNULL)
        theirs.close()
        self._frames: queue.Queue[Scene] = queue.Queue(1)
        self._keys: queue.Queue[str] = queue.Queue()
        self._settled = threading.Event()  # the window has opened, or never will
        self._open = self._closing = False
        self._last_shown = 0.0
        self._thread = threading.Thread(target=self._converse, daemon=True)
        self._thread.start()

    def wants_frame(self) -> bool:
        due = time.monotonic() - self._last_shown >= _TRAINING_FRAME_SECONDS
        return self._open and due and self._frames.empty()

    def show(self, moment: Moment) -> int | None:
        self._scenes.note(moment)
        self._post(self._scenes.scene(moment, "training", ["q: close the window"]))
        self._last_shown = time.monotonic()
        return None

    def _post(self, scene: Scene) -> None:
        with contextlib.suppress(queue.Empty):
            self._frames.get_nowait()  # the newest frame replaces one that is still waiting
        self._frames.put_nowait(scene)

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
                    send(self._channel, *self._frames.get(timeout=0.01))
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
    """Shows every step at the game's speed, and obeys the keys."""

    def __init__(self, scenes: SceneMaker, step_seconds: float, overlay: bool = False) -> None:
        super().__init__(scenes)
        self._step_seconds, self._speed = step_seconds, _SPEEDS.index(1)
        self._on = {"pause": False, "overlay": overlay, "human": False}
        self._joystick = Joystick(scenes.action_names)
        self.human_steps = 0

    def wait_until_open(self) -> bool:
        self._settled.wait(_OPENING_SECONDS)
        return self._open

    def wants_frame(self) -> bool:
        return True

    def show(self, moment: Moment) -> int | None:
        self._scenes.note(moment)
        while True:
            self._post(self._scene(moment))
            due = self._last_shown + self._step_seconds / _SPEEDS[self._speed]
            wait = None if self._on["pause"] else max(0, due - time.monotonic())
            try:
                key = self._keys.get(timeout=wait)
            except queue.Empty:
                break
            if key == "step" and self._on["pause"]:
                break
            self._obey(key)
        self._last_shown = time.monotonic()
        if not self._on["human"]:
            return None
        action = self._joystick.action
        self._joystick.step()
        self.human_steps += 1
        return action

    def _scene(self, moment: Moment) -> Scene:
        state = "paused" if self._on["pause"] else "you play" if self._on["human"] else "playing"
        keys = [_PLAYBACK_HELP, _JOYSTICK_HELP if self._on["human"] else _TOOLS_HELP]
        if self._on["human"]:
            moment = moment._replace(action=self._joystick.action)
        status = f"{state}, speed {_SPEEDS[self._speed]:g}x"
        return self._scenes.scene(moment, status, keys, self._on["overlay"])

    def _obey(self, key: str) -> None:
        if key == "quit":
            raise Quit
        if key == "step":
            self._on["pause"] = True
        elif key in self._on:
            self._on[key] = not self._on[key]
        elif key in ("faster", "slower"):
            self._speed = min(
                max(self._speed + (1 if key == "faster" else -1), 0), len(_SPEEDS) - 1
            )
        else:
            self._joystick.press(key)
