"""The window's process: draws the frames that it is sent and sends back the keys."""

import contextlib
from collections import deque
from multiprocessing.connection import Connection
from typing import Any

from envs.processes import enter_child, receive, send

_KEYS = {" ": "pause", "p": "pause", "n": "step", ".": "step", "+": "faster", "=": "faster"}
_KEYS |= {"-": "slower", "q": "quit", "\x1b": "quit"}
_VALUE_HISTORY = 200


def serve(setup: dict[str, Any]) -> None:
    """The first message is the reason why there can be no window, or "" once there is one."""
    channel, name = Connection(setup["channel"]), f"atari-agent: {setup['title']}"
    try:
        import cv2

        from agent.display.panel import Scene, draw_panel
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

    values: deque[float] = deque(maxlen=_VALUE_HISTORY)
    was_visible = False
    while True:
        key = _KEYS.get(chr(cv2.waitKey(5) & 0xFF).lower())
        visible = cv2.getWindowProperty(name, cv2.WND_PROP_VISIBLE) >= 1
        if key == "quit" or (was_visible and not visible):
            return None
        was_visible = visible
        if key:
            send(channel, key)
        if channel.poll():
            facts, (observation, probabilities, *picture) = receive(channel)
            if not values or values[-1] != facts["value"]:  # a paused frame is sent again
                values.append(facts["value"])
            scene = Scene(
                title=setup["title"],
                picture=picture[0] if picture else None,
                observation=observation,
                action_names=setup["actions"],
                probabilities=probabilities,
                action=facts["action"],
                values=values,
                score=facts["score"],
                status=facts["status"],
                keys=facts["keys"],
            )
            cv2.imshow(name, cv2.cvtColor(draw_panel(scene), cv2.COLOR_RGB2BGR))


if __name__ == "__main__":
    with contextlib.suppress(EOFError, OSError):  # the player has gone
        serve(enter_child())
