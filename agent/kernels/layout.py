"""The memory layout of the Numba kernels: a table with a row for each layer, and flat arrays.

One array, `values`, holds the output of every layer for one frame. A layer's part consists of rows
of pixels, inside a margin of zeros that pads the convolutions. A pixel takes `depth` floats: its
channels, rounded up to a whole number of registers. `gradients` has the same layout.

The weights are packed twice: as `weights` for the forward pass, and as `turned`, with the filters
and the inputs swapped, for the backward pass.
"""

import enum
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agent.kernels.vectors import FOUR, LANES, WORD

CHUNK = len(FOUR) * LANES  # how many of a filter's inputs the backward pass handles at once


class Kind(enum.IntEnum):
    FRAME = enum.auto()  # layer 0: the standardised observation
    CONVOLUTION = enum.auto()
    MAX_POOL = enum.auto()  # with size 1 it only copies, which is how a lone ReLU is run
    MEAN_POOL = enum.auto()
    SUM = enum.auto()  # of `source` and `other`
    COORDINATES = enum.auto()  # a copy of its source, plus channels for the row and the column


class Layer(NamedTuple):
    """A layer whose pixels each read a `size` x `size` window of the layer numbered `source`."""

    kind: Kind
    rows: int
    columns: int
    channels: int
    source: int = 0
    other: int = 0
    size: int = 1
    stride: int = 1
    top: int = 0  # the rows of padding above the layer's input
    left: int = 0
    relu: bool = False  # whether a ReLU follows
    output: bool = False  # whether the rest of the network reads it


_PLACES = (
    "depth",
    "pitch",  # the distance in `values` from one row of pixels to the next
    "origin",  # where the layer's first pixel lies in `values`
    "changes",  # where the layer's changed-pixel flags begin, among those of one frame
    "column",  # where the layer's output begins in a frame's row of `outputs`
    "patch",  # how many inputs one filter reads
    # Where the layer's entries begin in `Layout.offsets`. They are distances from a window's
    # corner: first to each input of a filter, then to each register that the backward pass loads.
    "offsets",
    "chunks",  # how many groups of CHUNK floats the backward pass loads to cover one window
    "weights",  # where the layer's kernel [patch, depth] and bias begin for the forward pass
    "turned",  # where its kernel [chunks, channels, CHUNK] and bias begin for the backward pass
)
ROW = np.dtype([(name, np.int64) for name in (*Layer._fields, *_PLACES)])
# A pixel to compute: its row, its column, and the indices in `values` of the pixel and its window.
# The backward pass sets a bit in `filters` for each filter that has a gradient at this pixel.
PLACE = np.dtype([(name, np.int64) for name in ("y", "x", "pixel", "corner", "filters")])


class Layout:
    def __init__(self, layers: Sequence[Layer]) -> None:
        self.table = np.array([(*layer, *[0] * len(_PLACES)) for layer in layers], ROW)
        self.frame_shape = layers[0].rows, layers[0].columns, layers[0].channels
        self.value_count = self.change_count = self.output_count = 0
        self.weight_count = self.turned_count = 0
        self.offsets = np.zeros(0, np.int64)
        # For each kernel and bias, each weight's index in `turned`, the backward pass's copy.
        self.turned_places: list[np.ndarray] = []
        for number, row in enumerate(self.table):
            readers = [e for e in layers if e.kind is Kind.CONVOLUTION and e.source == number]
            padded = [each.size - 1 for each in readers if _is_padded(each, layers[number])]
            self._place_values(row, margin=max(padded, default=0))
            if row["kind"] == Kind.CONVOLUTION:
                self._place_weights(row, self.table[row["source"]])
        # `find_changes` marks changed pixels in one bitmap per layer, and needs one spare bitmap.
        words = math.ceil(layers[0].columns * layers[0].channels / WORD)
        self.bits_shape = len(layers) + 1, layers[0].rows, words
        convolutions = self.table[self.table["kind"] == Kind.CONVOLUTION]
        self.blocks = convolutions[["weights", "patch", "channels", "depth"]].tolist()

    def _place_values(self, row: np.void, margin: int) -> None:
        rows, columns, channels = row["rows"], row["columns"], row["channels"]
        row["depth"] = depth = channels if row["kind"] == Kind.FRAME else _whole(channels, LANES)
        row["pitch"] = pitch = (columns + 2 * margin) * depth
        row["origin"] = self.value_count + margin * (pitch + depth)
        # Leave CHUNK spare floats: the backward pass's last load can run past the layer's end.
        self.value_count += _whole((rows + 2 * margin) * pitch + CHUNK, LANES)
        row["changes"], row["column"] = self.change_count, self.output_count
        self.change_count += rows if row["kind"] == Kind.FRAME else rows * columns
        self.output_count += rows * columns * channels * row["output"]

    def _place_weights(self, row: np.void, source: np.void) -> None:
        y, x, channel = np.indices((row["size"], row["size"], source["channels"])).reshape(3, -1)
        offsets = y * source["pitch"] + x * source["depth"] + channel
        # The backward pass loads a window one register at a time. `pieces` holds where each load
        # starts, and `lanes` holds each input's position among all the floats loaded.
        pieces, lanes = [0], []
        for offset in offsets.tolist():
            if offset >= pieces[-1] + LANES:
                pieces.append(offset)
            lanes.append((len(pieces) - 1) * LANES + offset - pieces[-1])
        row["chunks"] = chunks = math.ceil(len(pieces) / len(FOUR))
        # Registers are loaded four at a time. The extra ones get weights of 0, so have no effect.
        while len(pieces) % len(FOUR):
            pieces.append(pieces[-1] + LANES)
        row["patch"], row["offsets"] = len(offsets), len(self.offsets)
        self.offsets = np.concatenate([self.offsets, offsets, pieces])

        row["weights"], row["turned"] = self.weight_count, self.turned_count
        self.weight_count += (len(offsets) + 1) * row["depth"]
        self.turned_count += chunks * row["channels"] * CHUNK + row["depth"]
        chunk, lane = np.divmod(np.array(lanes)[:, None], CHUNK)
        filters = np.arange(row["channels"])
        self.turned_places += [
            row["turned"] + (chunk * len(filters) + filters) * CHUNK + lane,
            self.turned_count - row["depth"] + filters,
        ]


def _is_padded(layer: Layer, source: Layer) -> bool:
    rows, columns = ((count - 1) * layer.stride + layer.size for count in layer[1:3])
    return rows > source.rows or columns > source.columns


def _whole(count: int, unit: int) -> int:
    return math.ceil(count / unit) * unit
