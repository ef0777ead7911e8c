"""Standardising observations by running statistics, inside the network."""

import numpy as np

from agent.backend.lazy import tf
from agent.interfaces import State, Tensor
from agent.ops.statistics import STANDARD_CLIP, Moments, standardization
from envs.protocol import Spaces


class Standardizer:
    """Maps x to (x - mean) / sqrt(variance + a small constant), clipped.

    The frames of a stack share one mean and variance.
    """

    def __init__(self, spaces: Spaces, keep_background: bool = False) -> None:
        self._spaces, self._keep_background = spaces, keep_background
        self.moments = Moments.empty(spaces.statistics_shape)
        self.mean, self.scale = (tf.Variable(each, trainable=False) for each in self._arrays())

    def __call__(self, observations: Tensor, game_ids: Tensor = None) -> Tensor:
        mean, scale = self.mean, self.scale
        if game_ids is not None:
            mean, scale = (tf.gather(each, tf.reshape(game_ids, [-1])) for each in (mean, scale))
        scaled = (tf.cast(observations, tf.float32) - mean) * scale
        return tf.clip_by_value(scaled, -STANDARD_CLIP, STANDARD_CLIP)

    def undo(self, frame: Tensor) -> Tensor:
        """Turn one standardised grey frame [H, W, 1] back into pixel values."""
        newest = self._spaces.depth - 1
        return frame / self.scale[..., newest, None] + self.mean[..., newest, None]

    def measure(self, observations: np.ndarray) -> Moments:
        """The mean and variance of observations [T, N, ...], measured separately for each game."""
        newest = self._spaces.newest_frames(observations)
        return Moments.of(newest.reshape(-1, *self.moments.mean.shape))

    def absorb(self, moments: Moments) -> None:
        self._adopt(self.moments.merge(moments))

    def _adopt(self, moments: Moments) -> None:
        self.moments = moments
        for variable, array in zip((self.mean, self.scale), self._arrays(), strict=True):
            variable.assign(array)

    def _arrays(self) -> list[np.ndarray]:
        arrays = standardization(self.moments, self._spaces, self._keep_background)
        return [np.ascontiguousarray(each, np.float32) for each in arrays]

    def get_state(self) -> State:
        return dict(vars(self.moments))

    def set_state(self, state: State) -> None:
        self._adopt(Moments(**state))
