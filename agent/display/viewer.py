"""Sends scenes to the live window, and acts on the keys that are pressed there.

The window runs in a separate process (window.py), because OpenCV aborts its process when it finds
no display. A thread sends the scenes, so that a slow or dead window does not delay the caller.
"""

import contextlib
import queue
import subprocess
import threading
import time
from collections.abc import Sequence
from multiprocessing import Pipe

import numpy as np

from agent.display.scene import Progress, Scene, SceneMaker
from agent.errors import BadInput
from agent.interfaces import StepView
from agent.messages import warn
from agent.processes import receive, send, spawn

_SPEEDS = (0.125, 0.25, 0.5, 1, 2, 4, 8, 16)
_OPENING_SECONDS = 30
_POLL_SECONDS = 0.01
_OPPOSITE = {"UP": "DOWN", "DOWN": "UP", "LEFT": "RIGHT", "RIGHT": "LEFT"}
_FIRE_STEPS = 3
_PLAYBACK_HELP = "space: pause   n: step   +/-: speed   q: quit"
_TOOLS_HELP = "o: where it looks   h: take the joystick"
_JOYSTICK_HELP = "arrows: move   x: centre   f: fire   h: hand back"
_PLAYER_HELP = (
    "arrows or wasd: move, until told otherwise",
    "x: let go of the stick",
    "f: fire",
    "0 to 9: hold the action of that number",
    "space: pause",
    "+ and -: speed",
    "q: quit",
)


class Quit(Exception):
    """The user closed the window or pressed q."""


class Joystick:
    """Turns keys into actions. OpenCV reports no key releases, so a direction stays held."""

    def __init__(self, action_names: Sequence[str]) -> None:
        self._action_keys = [
            {key for key in (*_OPPOSITE, "FIRE") if key in name} for name in action_names
        ]
        self._held: set[str] = set()
        self._fire_steps_left = 0
        self._typed_action: int | None = None

    def press(self, key: str) -> None:
        """Handle a key: a direction, "FIRE" (the joystick's button), "CENTRE" or a digit.

        "CENTRE" releases all directions. A digit n repeats action number n until the next key.
        """
        self._typed_action = None
        if key.isdigit() and int(key) < len(self._action_keys):
            self._typed_action = int(key)
        elif key == "FIRE":
            self._fire_steps_left = _FIRE_STEPS
        elif key == "CENTRE":
            self._held = set()
        elif key in _OPPOSITE:
            diagonal = self._held - {_OPPOSITE[key]} | {key}
            possible = any(diagonal <= keys for keys in self._action_keys)
            self._held = diagonal if possible else {key}

    @property
    def action(self) -> int:
        """The game's action that best matches the held keys, without using any other key."""
        if self._typed_action is not None:
            return self._typed_action
        wanted = self._held | ({"FIRE"} if self._fire_steps_left else set())
        ranks = [(keys <= wanted, "FIRE" in keys, len(keys)) for keys in self._action_keys]
        return ranks.index(max(ranks))

    def step(self) -> None:
        self._fire_steps_left = max(0, self._fire_steps_left - 1)


class Viewer:
    """Opens the live window, which shows each scene for at least `frame_seconds`."""

    def __init__(self, scenes: SceneMaker, frame_seconds: float = 0.0) -> None:
        self._scenes = scenes
        self._channel, window_end = Pipe()
        setup = {"channel": window_end.fileno(), "title": scenes.title, "seconds": frame_seconds}
        self._process = spawn(
            "agent.display.window", [window_end.fileno()], setup, subprocess.DEVNULL
        )
        window_end.close()
        self._frames: queue.Queue[Scene] = queue.Queue(1)
        self._keys: queue.Queue[str] = queue.Queue()
        self._startup_over = threading.Event()  # set once the window has opened or failed to
        self._open = self._closing = False
        self._thread = threading.Thread(target=self._exchange_messages, daemon=True)
        self._thread.start()

    def wants_frame(self) -> bool:
        return True

    def _queue_scene(self, scene: Scene) -> None:
        with contextlib.suppress(queue.Empty):
            self._frames.get_nowait()  # the newest frame replaces one that is still waiting
        self._frames.put_nowait(scene)

    def _exchange_messages(self) -> None:
        problem = "no display could be opened"
        try:
            if problem := receive(self._channel)[0]:
                return
            self._open = True
            self._startup_over.set()
            while not self._closing:
                while self._channel.poll():
                    self._keys.put(receive(self._channel)[0])
                with contextlib.suppress(queue.Empty):
                    send(self._channel, *self._frames.get(timeout=_POLL_SECONDS))
        except (EOFError, OSError):
            pass  # the window was closed, or its process died
        finally:
            if problem and not self._closing:
                self._failed_to_open(problem)
            self._open = False
            self._keys.put("quit")
            self._startup_over.set()

    def _failed_to_open(self, problem: str) -> None:
        warn(f"going on without the window: {problem}.")

    def close(self) -> None:
        self._startup_over.wait(_OPENING_SECONDS / 10)  # so that a failure to open gets reported
        self._closing = True
        self._process.kill()
        self._process.wait()
        self._thread.join()
        self._channel.close()


class TrainingViewer(Viewer):
    """Shows a game beside the learning curve. The window keeps time, so scenes may be uneven."""

    def __init__(self, scenes: SceneMaker, step_seconds: float) -> None:
        super().__init__(scenes, step_seconds)
        self._chart: tuple[Progress | None, np.ndarray] = None, np.empty(0)

    def show_progress(self, progress: Progress, curve: np.ndarray) -> None:
        self._chart = progress, curve

    def wait_for_room(self, stop: threading.Event) -> bool:
        """Wait until the window can take a scene. Returns False if it closes or `stop` is set."""
        while self._thread.is_alive() and not stop.is_set():
            if self._open and self._frames.empty():
                return True
            stop.wait(_POLL_SECONDS)
        return False

    def show(self, view: StepView) -> None:
        self._scenes.note(view)
        scene = self._scenes.scene(view, "the agent as it is now", ["q: close the window"])
        progress, curve = self._chart
        caption = scene.caption._replace(progress=progress)
        self._queue_scene(scene._replace(caption=caption, curve=curve))


class PacedViewer(Viewer):
    """Shows every step in real time. The user can pause, change the speed, or take over play."""

    def __init__(self, scenes: SceneMaker, step_seconds: float, overlay: bool = False) -> None:
        super().__init__(scenes)
        self._step_seconds, self._speed_index = step_seconds, _SPEEDS.index(1)
        self._toggles = {"pause": False, "overlay": overlay, "human": False}
        self._joystick = Joystick(scenes.action_names)
        self._last_shown = 0.0
        self.human_steps = 0

    def wait_until_open(self) -> bool:
        self._startup_over.wait(_OPENING_SECONDS)
        return self._open

    def show(self, view: StepView) -> int | None:
        self._scenes.note(view)
        while True:
            self._queue_scene(self._scene(view))
            due = self._last_shown + self._step_seconds / _SPEEDS[self._speed_index]
            wait = None if self._toggles["pause"] else max(0, due - time.monotonic())
            try:
                key = self._keys.get(timeout=wait)
            except queue.Empty:
                break
            if key == "step" and self._toggles["pause"]:
                break
            self._handle_key(key)
        self._last_shown = time.monotonic()
        if not self._toggles["human"]:
            return None
        action = self._joystick.action
        self._joystick.step()
        self.human_steps += 1
        return action

    def _scene(self, view: StepView) -> Scene:
        state, tools = "playing", _TOOLS_HELP
        if self._toggles["human"]:
            state, tools = "you play", _JOYSTICK_HELP
            view = view._replace(action=self._joystick.action)
        state = "paused" if self._toggles["pause"] else state
        status = f"{state}, speed {_SPEEDS[self._speed_index]:g}x"
        return self._scenes.scene(view, status, [_PLAYBACK_HELP, tools], self._toggles["overlay"])

    def _handle_key(self, key: str) -> None:
        if key == "quit":
            raise Quit
        if key == "step":
            self._toggles["pause"] = True
        elif key in self._toggles:
            self._toggles[key] = not self._toggles[key]
        elif key == "faster":
            self._speed_index = min(self._speed_index + 1, len(_SPEEDS) - 1)
        elif key == "slower":
            self._speed_index = max(self._speed_index - 1, 0)
        else:
            self._joystick.press(key)


class PlayerViewer(PacedViewer):
    """A person plays every step. The game is paused until the first key is pressed."""

    def __init__(self, scenes: SceneMaker, step_seconds: float) -> None:
        self._problem = "it did not open in time"
        super().__init__(scenes, step_seconds)
        self._toggles |= {"pause": True, "human": True}
        if not self.wait_until_open():
            self.close()
            raise BadInput(f"playing needs a window: {self._problem}.")

    def _failed_to_open(self, problem: str) -> None:
        self._problem = problem

    def _scene(self, view: StepView) -> Scene:
        status = "press a key to play" if self._toggles["pause"] else "you play"
        view = view._replace(action=self._joystick.action)
        return self._scenes.scene(view, status, _PLAYER_HELP)._replace(values=np.empty(0))

    def _handle_key(self, key: str) -> None:
        if key not in ("human", "overlay"):
            super()._handle_key(key)
            self._toggles["pause"] &= key in ("pause", "step", "faster", "slower")
