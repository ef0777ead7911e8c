"""The frames of a replay buffer: the newest as they are, and the older ones compressed.

An environment's frames barely change from one step to the next, so a block of them shrinks 15 to
60 times. Zstandard restores a frame in about a microsecond, far less than a network spends on it.
"""

import math

import numpy as np
import zstandard

from envs.protocol import Spaces

PLAIN_BYTES = 1 << 28  # this much of the newest frames stays uncompressed


class Frames:
    """Holds the last `capacity` rows. A row has one frame from each environment.

    A *block* is `block_rows` consecutive frames of one environment, compressed together. Longer
    blocks shrink more, but reading any frame costs the whole of its block.
    """

    def __init__(self, spaces: Spaces, envs: int, capacity: int, block_rows: int) -> None:
        shape, dtype = spaces.stored_shape, spaces.observation_dtype
        fitting = PLAIN_BYTES // (envs * math.prod(shape) * dtype.itemsize)
        plain_rows = block_rows * math.ceil(min(capacity, max(1, fitting)) / block_rows)
        self._ring = np.zeros((plain_rows, envs, *shape), dtype)
        self._capacity, self._block_rows, self._end = capacity, block_rows, 0
        self._blocks: dict[int, list[bytearray]] = {}  # by number, and then by environment
        self._compressor = zstandard.ZstdCompressor(level=1)
        self._decompressor = zstandard.ZstdDecompressor()

    def write(self, row: int, frames: np.ndarray) -> None:
        """Store the frames [envs, ...] of `row`. Rows must be written in order."""
        place, self._end = row % len(self._ring), row + 1
        if frames.ndim == 4 and not frames.flags.contiguous:
            for channel in range(frames.shape[-1]):  # NumPy is slow along a short last axis
                self._ring[place, ..., channel] = frames[..., channel]
        else:
            self._ring[place] = frames
        if self._end % self._block_rows == 0 and len(self._ring) < self._capacity:
            by_env = self._ring[place + 1 - self._block_rows : place + 1].swapaxes(0, 1)
            blocks = (self._compressor.compress(each.tobytes()) for each in by_env)
            # What `compress` returns holds on to as much memory as its input, so keep a copy.
            self._blocks[row // self._block_rows] = [bytearray(each) for each in blocks]
            self._blocks.pop((self._end - self._capacity) // self._block_rows - 1, None)

    def read(self, starts: np.ndarray, length: int, envs: np.ndarray) -> np.ndarray:
        """Frames [length, B, ...]: for each of `starts`, that many rows of one of `envs`."""
        places = (starts + np.arange(length)[:, None]) % len(self._ring)
        oldest_plain = self._end - len(self._ring)
        if (plain := starts >= oldest_plain).all():
            return self._ring[places, envs]
        frames = np.empty((*places.shape, *self._ring.shape[2:]), self._ring.dtype)
        frames[:, plain] = self._ring[places[:, plain], envs[plain]]
        for column in np.flatnonzero(~plain).tolist():
            start, env = int(starts[column]), int(envs[column])
            count = min(length, oldest_plain - start)
            self._decompress(start, env, frames[:count, column])
            frames[count:, column] = self._ring[places[count:, column], env]
        return frames

    def _decompress(self, start: int, env: int, out: np.ndarray) -> None:
        """Fill `out` with one environment's frames, from the row `start` on."""
        while len(out):
            number, skipped = divmod(start, self._block_rows)
            data = self._decompressor.decompress(self._blocks[number][env])
            block = np.frombuffer(data, out.dtype).reshape(-1, *out.shape[1:])
            wanted = block[skipped : skipped + len(out)]
            out[: len(wanted)] = wanted
            start, out = start + len(wanted), out[len(wanted) :]
