"""The data that is shown for one step: picture, observation, policy, values and saliency."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agent.interfaces import Policy, StepView

_VALUE_HISTORY = 200
GRID = 12  # the saliency map has GRID x GRID regions


class Progress(NamedTuple):
    """How far a training run has come, and the words and lines that go with its learning curve."""

    steps: int
    total: int
    seconds_left: float | None  # None until the rate is known
    score_name: str
    averaged: int  # how many episodes the curve's last mean covers; 0 until an episode has ended
    levels: dict[str, float]  # the "random" and the "human" score; empty if none are published


class Caption(NamedTuple):
    title: str
    action_names: Sequence[str]
    action: int
    score: float
    status: str = ""
    keys: Sequence[str] = ()  # lines of help on which key does what
    color: bool = False  # whether the observation's last two channels hold colour (as in YCbCr)
    progress: Progress | None = None  # only during training


class Scene(NamedTuple):
    caption: Caption
    picture: np.ndarray  # RGB; empty if the environment draws no picture
    observation: np.ndarray
    probabilities: np.ndarray
    values: np.ndarray  # the recent value estimates, newest last
    saliency: np.ndarray  # how much each region affects the policy, 0 to 1; empty if not shown
    goal: np.ndarray = np.empty(0)  # a FeUdal agent's current goal as a grey image, or empty
    # A row for each training episode: the step count at its end, its score, and the running mean.
    # Until an episode has ended, the rows hold the unfinished episodes' mean score instead.
    curve: np.ndarray = np.empty(0)


def frames_of(observation: np.ndarray, color: bool) -> list[np.ndarray]:
    """The stacked frames of an observation as RGB pictures, oldest first."""
    greys = np.moveaxis(observation[..., :-2] if color else observation, -1, 0)
    frames = [grey[..., None].repeat(3, axis=-1) for grey in greys]
    if color:
        tint = (observation[..., -2:] - 128.0) @ [[0, -0.344, 1.772], [1.402, -0.714, 0]]
        frames[-1] = (frames[-1] + tint).round().clip(0, 255).astype(np.uint8)
    return frames


class SceneMaker:
    """Builds scenes, and keeps the recent value estimates. `policy` is only used for saliency."""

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


def saliency(policy: Policy, observation: np.ndarray, memory: np.ndarray) -> np.ndarray:
    """How much blurring each region changes the policy (Greydanus et al. 2018), from 0 to 1."""
    from scipy.ndimage import gaussian_filter

    side, frames = len(observation), observation.astype(np.float32)
    cell = side / GRID
    blur_change = gaussian_filter(frames, (cell / 2, cell / 2, 0)) - frames
    distances = np.arange(side) + 0.5 - (np.arange(GRID)[:, None] + 0.5) * cell
    gaussians = np.exp(-0.5 * (distances / (0.7 * cell)) ** 2, dtype=np.float32)
    masks = np.einsum("iy,jx->ijyx", gaussians, gaussians).reshape(-1, side, side, 1)
    batch = np.concatenate(
        [observation[None], (frames + 0.5 + masks * blur_change).astype(np.uint8)]
    )

    memories, first = np.tile(memory, (len(batch), 1)), np.zeros(len(batch), bool)
    logits = policy.act(batch, memories, first, None).logits
    logits = logits - logits.mean(axis=1, keepdims=True)
    change = np.square(logits[1:] - logits[0]).sum(axis=1).reshape(GRID, GRID)
    return change / max(change.max(), 1e-9)
