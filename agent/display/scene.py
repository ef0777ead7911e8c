"""What the panel shows of one step, in a form that can be sent to the window's process."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agent.display.saliency import saliency
from agent.interfaces import Policy, StepView

_VALUE_HISTORY = 200


class Caption(NamedTuple):
    title: str
    action_names: Sequence[str]
    action: int
    score: float
    status: str = ""
    keys: Sequence[str] = ()  # lines of help
    color: bool = False  # the observation ends in Cb and Cr


class Scene(NamedTuple):
    caption: Caption
    picture: np.ndarray  # RGB; empty if the game draws none
    observation: np.ndarray
    probabilities: np.ndarray
    values: np.ndarray  # the newest last
    saliency: np.ndarray  # 0 to 1, over the picture; empty if not shown
    goal: np.ndarray = np.empty(0)  # a grey frame; empty if the policy draws none


def frames_of(observation: np.ndarray, color: bool) -> list[np.ndarray]:
    """A stack as RGB pictures, oldest first."""
    greys = np.moveaxis(observation[..., :-2] if color else observation, -1, 0)
    frames = [grey[..., None].repeat(3, axis=-1) for grey in greys]
    if color:
        tint = (observation[..., -2:] - 128.0) @ [[0, -0.344, 1.772], [1.402, -0.714, 0]]
        frames[-1] = (frames[-1] + tint).round().clip(0, 255).astype(np.uint8)
    return frames


class SceneMaker:
    """Builds scenes, and keeps the recent value estimates. Saliency needs the `policy`."""

    def __init__(
        self,
        title: str,
        action_names: Sequence[str],
        policy: Policy | None = None,
        color: bool = False,
    ) -> None:
        self.title, self.action_names, self._policy = title, action_names, policy
        self._color = color
        self._values: deque[float] = deque(maxlen=_VALUE_HISTORY)

    def note(self, view: StepView) -> None:
        self._values.append(view.value)

    def scene(
        self, view: StepView, status: str = "", keys: Sequence[str] = (), overlay: bool = False
    ) -> Scene:
        picture, heat, pixels = view.picture, np.empty(0), view.observation.ndim == 3
        if picture is None:
            picture = frames_of(view.observation, self._color)[-1] if pixels else np.empty(0)
        if overlay and pixels and self._policy:
            heat = saliency(self._policy, view.observation, view.memory)
        caption = Caption(
            self.title, self.action_names, view.action, view.score, status, keys, self._color
        )
        probabilities, values = np.exp(view.log_policy), np.array(self._values)
        goal = np.empty(0) if view.goal is None else view.goal
        return Scene(caption, picture, view.observation, probabilities, values, heat, goal)
