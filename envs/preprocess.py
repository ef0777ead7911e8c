"""From screens to the stack of small frames that the network sees."""

import functools
import math

import numpy as np

from envs.protocol import Spaces

_LUMA = np.array([299, 587, 114], np.int32)  # grey = this mix of R, G and B, over 1000 (BT.601)
_Y_CB_CR = np.array([_LUMA, [-169, -331, 500], [500, -419, -81]], np.float32)


def obs_preprocess(frames: np.ndarray, size: int = 84) -> np.ndarray:
    """uint8 grey [N, H, W] or RGB [N, H, W, 3] frames -> uint8 grey [N, size, size]."""
    if frames.dtype != np.uint8 or frames.ndim < 3 or frames.shape[3:] not in ((), (3,)):
        raise ValueError(f"expected uint8 [N, H, W] or [N, H, W, 3]: {frames.dtype} {frames.shape}")
    if frames.ndim == 4:
        frames = ((frames @ _LUMA + 500) // 1000).astype(np.uint8)
    return resize(frames, size)


def color_preprocess(frames: np.ndarray, size: int | tuple[int, int]) -> np.ndarray:
    """RGB or RGBA frames [N, H, W, C] -> uint8 YCbCr [N, size, size, 3]: grey and two of colour."""
    planes = resize(frames, size).transpose(3, 0, 1, 2)[:3]
    mixed = np.rint(_Y_CB_CR @ planes.astype(np.float32, order="C").reshape(3, -1) / 1000)
    mixed[1:] += 128
    return np.minimum(mixed, 255).astype(np.uint8).reshape(planes.shape).transpose(1, 2, 3, 0)


def resize(frames: np.ndarray, size: int | tuple[int, int]) -> np.ndarray:
    """Resize frames [N, H, W] or [N, H, W, C] to uint8. `size` is a side, or (rows, columns).

    An area resize: each output pixel is the rounded mean of the area that it covers, so a line
    one pixel wide cannot vanish. The sums are whole numbers that the float type holds exactly,
    so the result is the same for every batch size, linear algebra library and processor.
    """
    count, height, width, *channels = frames.shape
    rows, columns = size if isinstance(size, tuple) else (size, size)
    if (height, width) == (rows, columns):
        return frames.astype(np.uint8)
    down, across, area = _area_weights(height, width, rows, columns)
    sums = down @ frames.astype(down.dtype).reshape(-1, down.shape[1], frames[0, 0].size)
    if channels:
        sums = sums.reshape(count, rows, width, -1).transpose(0, 3, 1, 2)
    sums = sums.reshape(-1, across.shape[0]) @ across
    sums /= area
    planes = np.rint(sums, out=sums).astype(np.uint8).reshape(count, *channels, rows, columns)
    return planes.transpose(0, 2, 3, 1) if channels else planes


@functools.cache
def _area_weights(
    height: int, width: int, rows: int, columns: int
) -> tuple[np.ndarray, np.ndarray, int]:
    down, across = _overlaps(height, rows), _overlaps(width, columns).T
    area = down.shape[1] * across.shape[0]
    dtype = np.float32 if 255 * area < 2**24 else np.float64
    return down.astype(dtype), np.ascontiguousarray(across, dtype), area


def _overlaps(source: int, target: int) -> np.ndarray:
    """How much each output pixel overlaps each input pixel, as a matrix [outputs, inputs].

    The overlaps repeat, so the matrix covers one period: for 210 rows to 84, 5 inputs to 2 outputs.
    """
    repeats = math.gcd(source, target)
    inputs, outputs = source // repeats, target // repeats
    output_starts = np.arange(outputs)[:, None] * inputs
    input_starts = np.arange(inputs) * outputs
    ends = np.minimum(output_starts + inputs, input_starts + outputs)
    return np.maximum(ends - np.maximum(output_starts, input_starts), 0)


def push_frames(stacks: np.ndarray, frames: np.ndarray) -> None:
    """Drop the oldest frame of contiguous stacks [N, H, W, K] and append `frames` [N, H, W, C]."""
    flat = stacks.reshape(-1)
    # Shift all channels by one in a single copy. The last channel is then wrong, and is set below.
    flat[:-1] = flat[1:]
    for channel in range(-frames.shape[-1], 0):  # NumPy is slow to copy along a short last axis
        stacks[..., channel] = frames[..., channel]


def advance_observations(observations: np.ndarray, frames: np.ndarray, spaces: Spaces) -> None:
    """Update contiguous `observations` [N, ...] in place with the environments' newest `frames`."""
    if spaces.color:
        push_frames(observations, color_preprocess(frames, observations.shape[1]))
    elif spaces.builds_stacks:
        push_frames(observations, obs_preprocess(frames, observations.shape[1])[..., None])
    elif spaces.pixels:
        for index in range(observations.shape[-1]):
            observations[..., index] = obs_preprocess(frames[:, index], observations.shape[1])
    else:
        observations[:] = frames


def clear_older_frames(observation: np.ndarray, spaces: Spaces) -> None:
    """Zero all frames of a stack but the newest, so that a new life shows nothing of the last."""
    if spaces.builds_stacks:
        observation[..., : spaces.depth - 1] = 0
