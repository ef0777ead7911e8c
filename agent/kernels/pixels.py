"""Finding pixels and windows in the flat arrays that layout.py describes."""

from typing import Any

import numpy as np

from agent.kernels.compiling import inlined

Row = Any  # one layer's row of `Layout.table`
Array = np.ndarray


@inlined
def pixel(layer: Row, y: int, x: int) -> int:
    return layer.origin + y * layer.pitch + x * layer.depth


@inlined
def corner(layer: Row, source: Row, y: int, x: int) -> int:
    """The index at which the input window of output pixel (y, x) begins, perhaps in the padding."""
    return pixel(source, y * layer.stride - layer.top, x * layer.stride - layer.left)


@inlined
def window(layer: Row, position: int, padding: int, length: int) -> tuple[int, int]:
    """Along one axis, the start and the stop of a pixel's window, without the padding."""
    start = position * layer.stride - padding
    return max(start, 0), min(start + layer.size, length)


@inlined
def unsigned(index: int) -> Any:
    """Cast an index to unsigned, since Numba's test for a negative index prevents vectorising."""
    return np.uintp(index)
