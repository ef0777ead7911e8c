"""Standardising observations by running statistics, inside the network."""

import numpy as np

from agent.backend.lazy import tf
from agent.interfaces import State, Tensor
from agent.ops.statistics import STANDARD_CLIP, Moments, standard_scale
from envs.protocol import Spaces


class Standardizer:
    """(x - mean) / sqrt(variance + floor²), clipped. A stack's frames share the statistics."""

    def __init__(self, spaces: Spaces) -> None:
        self._shape, self._spaces = spaces.observation_shape, spaces
        self._mean = tf.Variable(tf.zeros(self._shape), trainable=False)
        self._scale = tf.Variable(tf.ones(self._shape), trainable=False)
        self._adopt(Moments.empty(spaces.frame_shape))

    def __call__(self, observations: Tensor) -> Tensor:
        scaled = (tf.cast(observations, tf.float32) - self._mean) * self._scale
        return tf.clip_by_value(scaled, -STANDARD_CLIP, STANDARD_CLIP)

    def undo(self, frame: Tensor) -> Tensor:
        """The pixels of one standardised frame [H, W, 1]."""
        return frame / self._scale[..., -1:] + self._mean[..., -1:]

    def measure(self, observations: np.ndarray) -> Moments:
        """The moments of [T, N, ...]. Of a stack only the newest frame is new."""
        newest = self._spaces.newest_frames(observations)
        return Moments.of(newest.reshape(-1, *self.moments.mean.shape))

    def absorb(self, moments: Moments) -> None:
        self._adopt(self.moments.merge(moments))

    def _adopt(self, moments: Moments) -> None:
        self.moments = moments
        scale = standard_scale(moments, self._spaces.pixels)
        self._mean.assign(np.broadcast_to(moments.mean, self._shape).astype(np.float32))
        self._scale.assign(np.broadcast_to(scale, self._shape).astype(np.float32))

    def get_state(self) -> State:
        return dict(vars(self.moments))

    def set_state(self, state: State) -> None:
        self._adopt(Moments(**state))
