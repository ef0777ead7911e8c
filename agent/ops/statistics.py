"""Means and variances, and standardising by them."""

import math
from dataclasses import dataclass

import numpy as np

from envs.protocol import Spaces

STANDARD_CLIP = 10.0
_DEVIATION_FLOOR = 0.02  # avoids dividing by 0; multiplied by 255 for pixel observations
_CHROMA_RANGE = 0.5  # the colour channels vary about half as much as the grey one
_BACKGROUND = 0.7  # the standard deviation to which a game's average frame is scaled


def standardize(values: np.ndarray, centre: bool = True) -> np.ndarray:
    """Scale to mean 0 and standard deviation 1; without `centre`, to a root mean square of 1."""
    if not centre:
        return values / (np.sqrt(np.square(values).mean()) + 1e-8)
    return (values - values.mean()) / (values.std() + 1e-8)


def error_scale(errors: np.ndarray) -> float:
    """The errors' root mean square, with a floor so that it is safe to divide by."""
    return math.sqrt(np.mean(np.square(errors, dtype=float)) + 0.03**2)


def explained_variance(predictions: np.ndarray, targets: np.ndarray) -> float:
    """1 for perfect predictions, 0 for a constant guess, and NaN if all targets are equal."""
    variance = np.var(targets, dtype=np.float64)
    if variance == 0:
        return math.nan
    return float(1 - np.var(targets - predictions, dtype=np.float64) / variance)


@dataclass(frozen=True)
class Moments:
    """The count, mean and variance of some samples. Merging makes a new object."""

    count: int | np.ndarray  # an array if each of several games has its own count
    mean: np.ndarray
    variance: np.ndarray

    @classmethod
    def empty(cls, shape: tuple[int, ...]) -> "Moments":
        return cls(0, np.zeros(shape), np.ones(shape))

    @classmethod
    def of(cls, samples: np.ndarray) -> "Moments":
        """The count, mean and variance of `samples`, taken over their first axis."""
        if len(samples) == 0:
            return cls.empty(samples.shape[1:])
        deviations = samples.astype(np.float64)
        mean = deviations.mean(axis=0)
        deviations -= mean
        variance = np.einsum("i...,i...->...", deviations, deviations) / len(samples)
        return cls(len(samples), mean, variance)

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of samples (Chan et al. 1979)."""
        if not np.any(other.count):
            return self
        count = self.count + other.count
        share, gap = other.count / count, other.mean - self.mean
        within = (1 - share) * self.variance + share * other.variance
        return Moments(count, self.mean + share * gap, within + share * (1 - share) * gap**2)


def standard_scale(variance: np.ndarray, pixels: bool) -> np.ndarray:
    """The factor that standardises an observation, after its mean has been subtracted."""
    return 1 / np.sqrt(variance + (_DEVIATION_FLOOR * (255 if pixels else 1)) ** 2)


def standardization(
    moments: Moments, spaces: Spaces, keep_background: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and scale that standardise a stack of frames, from its newest frame's moments."""
    mean, variance = moments.mean, moments.variance
    if not spaces.pixels:
        return mean, standard_scale(variance, False)
    channels = [0] * spaces.depth + [1, 2] * spaces.color
    mean, variance = mean[..., channels], variance[..., channels]
    ranges = np.array([1.0] * spaces.depth + [_CHROMA_RANGE] * 2 * spaces.color)
    scale = standard_scale(variance / ranges**2, True) / ranges
    # Subtracting each pixel's own mean erases whatever never moves, such as walls. To keep those
    # visible, the oldest frame of the stack gets one mean and one scale for all of its pixels.
    if keep_background:
        spread = mean[..., 0].var(axis=(-2, -1), keepdims=True)
        scale[..., 0] = _BACKGROUND * standard_scale(spread, True)
        mean[..., 0] = mean[..., 0].mean(axis=(-2, -1), keepdims=True)
    return mean, scale
