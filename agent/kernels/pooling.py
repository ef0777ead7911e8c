"""The layers without weights (pools, sums, coordinates), forward and backward."""

import numpy as np

from agent.kernels.compiling import kernel
from agent.kernels.layout import Kind
from agent.kernels.pixels import Array, Row, pixel, window
from agent.kernels.vectors import LANES, ONE, add, full, load, multiply_add, store, where_less


@kernel
def pool(layer: Row, source: Row, other: Row, places: Array, values: Array) -> None:
    """Compute a max-pool, mean-pool, sum or coordinates layer at the output pixels `places`.

    The last two copy their input, as a 1x1 pool does. A sum then adds the layer `other`, and a
    coordinates layer appends two channels that hold the pixel's row and column.
    """
    floor = full(0.0 if layer.relu else -np.inf, ONE)
    for n in range(len(places)):
        y, x = places[n].y, places[n].x
        top, bottom = window(layer, y, layer.top, source.rows)
        left, right = window(layer, x, layer.left, source.columns)
        for i in range(0, source.depth, LANES):
            total = full(0.0, ONE)
            result = load(values, pixel(source, top, left) + i, ONE)
            for row in range(top, bottom):
                for column in range(left, right):
                    value = load(values, pixel(source, row, column) + i, ONE)
                    result, total = where_less(result, value, value, result), add(total, value)
            if layer.kind == Kind.MEAN_POOL:
                share = full(1 / ((bottom - top) * (right - left)), ONE)
                result = multiply_add(share, total, full(0.0, ONE))
            elif layer.kind == Kind.SUM:
                result = add(result, load(values, pixel(other, y, x) + i, ONE))
            store(values, places[n].pixel + i, ONE, where_less(result, floor, floor, result))
        if layer.kind == Kind.COORDINATES:
            values[places[n].pixel + source.channels] = 2 * y / max(layer.rows - 1, 1) - 1
            values[places[n].pixel + source.channels + 1] = 2 * x / max(layer.columns - 1, 1) - 1


@kernel
def pool_back(
    layer: Row, source: Row, other: Row, places: Array, values: Array, gradients: Array
) -> None:
    """Backpropagate through `pool`, from the output pixels `places` to its inputs' gradients."""
    zero = full(0.0, ONE)
    for n in range(len(places)):
        y, x = places[n].y, places[n].x
        top, bottom = window(layer, y, layer.top, source.rows)
        left, right = window(layer, x, layer.left, source.columns)
        for i in range(0, source.depth, LANES):
            gradient = load(gradients, places[n].pixel + i, ONE)
            highest = load(values, places[n].pixel + i, ONE)
            if layer.kind == Kind.MEAN_POOL:
                share = full(1 / ((bottom - top) * (right - left)), ONE)
                gradient = multiply_add(share, gradient, zero)
            elif layer.kind == Kind.SUM:
                at = pixel(other, y, x) + i
                store(gradients, at, ONE, add(load(gradients, at, ONE), gradient))
            for row in range(top, bottom):
                for column in range(left, right):
                    at, own = pixel(source, row, column) + i, gradient
                    if layer.kind == Kind.MAX_POOL:  # the first maximum gets all of the gradient
                        value = load(values, at, ONE)
                        own = where_less(value, highest, zero, gradient)
                        gradient = where_less(value, highest, gradient, zero)
                    store(gradients, at, ONE, add(load(gradients, at, ONE), own))
