"""One block of Gaussian noise that every worker has, so that a direction is just an offset."""

import functools

import numpy as np

from agent.seeds import Stream, generator

TABLE_SIZE = 1 << 22


@functools.lru_cache(1)  # the learner and its sampler share it
def make_noise(seed: int) -> np.ndarray:
    return generator(seed, Stream.NOISE_TABLE).standard_normal(TABLE_SIZE, np.float32)


class NoiseTable:
    def __init__(self, noise: np.ndarray) -> None:
        self._noise = noise.view()
        self._noise.flags.writeable = False

    def draw_offsets(
        self, shape: tuple[int, ...], size: int, random: np.random.Generator
    ) -> np.ndarray:
        return random.integers(len(self._noise) - size + 1, size=shape)

    def direction(self, offset: int, size: int) -> np.ndarray:
        if not 0 <= offset <= len(self._noise) - size:
            raise IndexError(f"{size} numbers from {offset} are not all in the table")
        return self._noise[offset : offset + size]

    def perturbed(self, vector: np.ndarray, offset: int, scale: float) -> np.ndarray:
        return vector + np.float32(scale) * self.direction(offset, len(vector))

    def weighted_sum(self, weights: np.ndarray, offsets: np.ndarray, size: int) -> np.ndarray:
        total = np.zeros(size)
        for weight, offset in zip(weights, offsets, strict=True):
            total += weight * self.direction(offset, size)
        return total
