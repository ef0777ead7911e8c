"""Augmentation (Kostrikov et al. 2021): the loss sees each observation shifted by a few pixels.

atari-agent train --env Breakout --preset fast_dqn --alg shifts:Shifted
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from agent.api import Batch, QLambda, Rollout, setting


def shift(frames: np.ndarray, reach: int, random: np.random.Generator) -> np.ndarray:
    """Frames are [T, B, rows, columns, stack]. Edge pixels are repeated to fill the gap."""
    padded = np.pad(frames, [(0, 0), (0, 0), (reach, reach), (reach, reach), (0, 0)], "edge")
    windows = sliding_window_view(padded, frames.shape[2:], axis=(2, 3, 4))
    down, across = random.integers(2 * reach + 1, size=(2, *frames.shape[:2]))
    steps, sequences = np.indices(frames.shape[:2])
    return np.asarray(windows[steps, sequences, down, across, 0])


class Shifted(QLambda):
    class Settings(QLambda.Settings):
        shift: int = setting(1, "the largest shift, in pixels", 0, 16)

    config: Settings

    def batch_of(self, rollout: Rollout) -> Batch:
        batch = super().batch_of(rollout)
        return batch._replace(
            observations=shift(batch.observations, self.config.shift, self.random)
        )
