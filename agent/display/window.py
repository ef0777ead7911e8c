"""The window's process: draws the frames that it is sent and sends back the keys."""

import contextlib
import ctypes
import time
from collections import deque
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from agent.display.scene import Caption, Progress, Scene
from agent.processes import enter_child, receive, send

_KEYS = {" ": "pause", "p": "pause", "n": "step", ".": "step", "+": "faster", "=": "faster"}
_KEYS |= {"-": "slower", "q": "quit", "\x1b": "quit"}
_KEYS |= {"o": "overlay", "h": "human", "f": "FIRE", "x": "CENTRE"}
_KEYS |= {"w": "UP", "a": "LEFT", "s": "DOWN", "d": "RIGHT"} | {n: n for n in "0123456789"}
_KEYS |= {"\uff52": "UP", "\uff51": "LEFT", "\uff54": "DOWN", "\uff53": "RIGHT"}  # X11's arrows
_KEYS |= {"\uf700": "UP", "\uf702": "LEFT", "\uf701": "DOWN", "\uf703": "RIGHT"}  # Mac arrows
# Scenes are taken this far ahead of their time, so that the game moves on while a long update
# keeps the policy from acting.
_SCENES_AHEAD = 30


def prefer_system_x11() -> None:
    """Call this before importing OpenCV. Otherwise one window in ten stays black or loses keys.

    OpenCV's Linux wheel includes an old libX11-xcb, which does not match the system's libX11 and
    makes it drop events. Loading the system's own libX11-xcb first avoids that.
    """
    with contextlib.suppress(OSError):  # there is no X11 here
        ctypes.CDLL("libX11-xcb.so.1", ctypes.RTLD_GLOBAL)


def serve(setup: dict[str, Any]) -> None:
    """Run the window. First, send the parent "" if it opened, or else the reason why not."""
    channel, name = Connection(setup["channel"]), f"atari-agent: {setup['title']}"
    prefer_system_x11()
    try:
        import cv2

        from agent.display.chart import draw_chart
        from agent.display.panel import draw_panel
    except ImportError as error:
        cure = "on Debian or Ubuntu: apt-get install libgl1 libglib2.0-0"
        return send(channel, f"OpenCV does not load ({error}); {cure}")
    try:
        cv2.namedWindow(name, cv2.WINDOW_AUTOSIZE | cv2.WINDOW_GUI_NORMAL)
    except cv2.error:
        cure = "pip uninstall opencv-python-headless && pip install --force-reinstall opencv-python"
        return send(channel, f"this OpenCV has no windows; {cure}")
    cv2.setNumThreads(1)
    send(channel, "")

    waiting: deque[Scene] = deque()
    was_visible, due, charted = False, 0.0, None
    while True:
        key = _KEYS.get(chr(cv2.waitKeyEx(5) & 0xFFFF).lower())
        visible = cv2.getWindowProperty(name, cv2.WND_PROP_VISIBLE) >= 1
        if key == "quit" or (was_visible and not visible):
            return None
        was_visible = visible
        if key:
            send(channel, key)
        if len(waiting) < _SCENES_AHEAD and channel.poll():
            caption, arrays = receive(channel)
            waiting.append(Scene(Caption(*caption), *arrays))
        if waiting and (now := time.monotonic()) >= due:
            scene, due = waiting.popleft(), max(due + setup["seconds"], now)
            image = draw_panel(scene)
            if progress := scene.caption.progress:
                if progress != charted:
                    chart, charted = draw_chart(Progress(*progress), scene.curve), progress
                image = np.hstack([chart, image])
            cv2.imshow(name, cv2.cvtColor(image, cv2.COLOR_RGB2BGR))


if __name__ == "__main__":
    with contextlib.suppress(EOFError, OSError):  # the parent process has ended
        serve(enter_child())
