"""`Stem`, through which Python calls the Numba kernels. Only `Stem` checks array shapes."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from agent.kernels import passes
from agent.kernels.changes import find_changes
from agent.kernels.layout import PLACE, Layout

_ALIGNMENT = 64  # in bytes. A load that crosses two cache lines takes twice as long
_NO_GAME, _NO_LOG = -1, np.empty(0, np.float32)


class Parameters(NamedTuple):
    means: np.ndarray  # [games, rows, columns, channels], for standardising
    scales: np.ndarray
    weights: Sequence[np.ndarray]  # each convolution's kernel [size, size, in, out], and its bias


class Tape(NamedTuple):
    """What a forward pass leaves for the backward pass."""

    changes: np.ndarray
    values: np.ndarray
    log: np.ndarray


class Stem:
    """A network's leading layers, with fixed parameters, for one thread.

    It remembers its last frame between calls, and computes only the pixels that have changed.
    Frames are uint8 [T, B, rows, columns, channels]: T steps of B sequences. `games` [T, B] holds
    each frame's game number, which selects the mean and the scale that standardise the frame.
    """

    def __init__(self, layout: Layout, parameters: Parameters) -> None:
        means, scales, self._weights = parameters
        if means.shape != scales.shape or means.shape[1:] != layout.frame_shape:
            raise ValueError(f"expected a mean and a scale of {layout.frame_shape} for each game")
        self._layout, size = layout, means[0].size
        self._scaling = means.reshape(-1, size), scales.reshape(-1, size)
        self._values = _aligned(layout.value_count)
        self._last_frame, self._last_game = np.zeros(size, np.uint8), _NO_GAME
        self._bits = np.zeros(layout.bits_shape, np.int64)
        self._places = np.empty(layout.change_count + 1, PLACE)

    def forward(self, frames: np.ndarray, games: np.ndarray, keep: bool) -> tuple[np.ndarray, Tape]:
        """Returns a row of outputs per frame, and a `Tape`. To call `backward`, set `keep`."""
        layout, batch = self._layout, self._batch(frames, games)
        changes = np.empty((games.size, layout.change_count), np.uint8)
        last = self._last_frame, _NO_GAME if keep else self._last_game
        floats = find_changes(layout.table, *batch, *last, changes, self._bits)

        outputs = _aligned(games.size * layout.output_count, np.empty)
        outputs = outputs.reshape(games.size, layout.output_count)
        tape = Tape(changes, self._values, _aligned(floats, np.empty) if keep else _NO_LOG)
        arrays = *batch, *self._scaling, *tape, self._packed, self._places, outputs
        passes.forward(layout.table, layout.offsets, *arrays)
        if games.size:
            self._last_frame[:], self._last_game = batch[0][-1], int(games[-1, -1])
        return outputs, tape

    def backward(
        self, frames: np.ndarray, games: np.ndarray, tape: Tape, upstream: np.ndarray
    ) -> list[np.ndarray]:
        """The gradient of each weight array, given `upstream`, the gradient of the outputs."""
        layout, batch = self._layout, self._batch(frames, games)
        if upstream.shape != (games.size, layout.output_count) or (
            games.size and not tape.log.size
        ):
            raise ValueError("the gradient and the tape must be those of the same forward pass")
        turned, gradient = _aligned(layout.turned_count), _aligned(layout.turned_count)
        places_and_weights = list(zip(layout.turned_places, self._weights, strict=True))
        for places, weight in places_and_weights:
            turned[places] = weight.reshape(places.shape)
        # The backward pass overwrites `_values`, so the next forward pass must compute every pixel.
        self._values[:], self._last_game = tape.values, _NO_GAME
        arrays = *batch, *self._scaling, tape.changes, self._values, tape.log, turned, self._places
        gradients = upstream, _aligned(layout.value_count), gradient
        passes.backward(layout.table, layout.offsets, *arrays, *gradients)
        return [gradient.take(places).reshape(each.shape) for places, each in places_and_weights]

    def _batch(self, frames: np.ndarray, games: np.ndarray) -> tuple[np.ndarray, ...]:
        """Flatten [T, B] to one axis. Returns the frames, their game numbers, and a frame order."""
        shape, count = (*games.shape, *self._layout.frame_shape), len(self._scaling[0])
        if frames.shape != shape or frames.dtype != np.uint8 or games.ndim != 2:
            raise ValueError(f"expected uint8 frames of {shape}, not {frames.dtype} {frames.shape}")
        if not set(games.ravel().tolist()) <= set(range(count)):
            raise ValueError(f"a game's number must be from 0 to {count - 1}")
        # Take one whole sequence after another, since consecutive frames differ in few pixels.
        order = np.arange(games.size).reshape(games.shape).T.ravel()
        # Numba would compile the kernels again for a read-only or non-contiguous array.
        frames = np.require(frames, requirements=["C", "W"]).reshape(-1, len(self._last_frame))
        return frames, games.astype(np.int64).ravel(), order

    @functools.cached_property
    def _packed(self) -> np.ndarray:
        packed, weights = _aligned(self._layout.weight_count), self._weights
        for block, kernel, bias in zip(
            self._layout.blocks, weights[::2], weights[1::2], strict=True
        ):
            start, patch, filters, depth = block
            rows = packed[start : start + (patch + 1) * depth].reshape(patch + 1, depth)
            rows[:-1, :filters], rows[-1, :filters] = kernel.reshape(patch, filters), bias
        return packed


def _aligned(count: int, allocate: Callable[..., np.ndarray] = np.zeros) -> np.ndarray:
    floats = allocate(count + _ALIGNMENT // 4, np.float32)
    skip = -floats.__array_interface__["data"][0] % _ALIGNMENT // 4
    return floats[skip : skip + count]
