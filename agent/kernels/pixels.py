"""Finding pixels and windows in the flat arrays that layout.py describes."""

from typing import Any

import numpy as np

from agent.kernels.compiling import inlined

Row = Any  # of the table of layers
Array = np.ndarray


@inlined
def pixel(layer: Row, y: int, x: int) -> int:
    return layer.origin + y * layer.pitch + x * layer.depth


@inlined
def corner(layer: Row, source: Row, y: int, x: int) -> int:
    """Where the window of a pixel begins. That may be in the source's margin."""
    return pixel(source, y * layer.stride - layer.top, x * layer.stride - layer.left)


@inlined
def window(layer: Row, position: int, padding: int, length: int) -> tuple[int, int]:
    """Along one axis, the start and the stop of a pixel's window, without the padding."""
    start = position * layer.stride - padding
    return max(start, 0), min(start + layer.size, length)


@inlined
def unsigned(index: int) -> Any:
    """Numba tests a signed index for being negative, which keeps a loop from being vectorised."""
    return np.uintp(index)
