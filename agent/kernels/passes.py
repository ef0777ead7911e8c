"""The forward and the backward pass over a batch of frames.

Frames go through one at a time, so the layers' values stay in the processor's cache. A frame hardly
differs from the one before, so only the pixels that depend on a changed input are computed again.
The others keep their values, so the result is exactly that of computing every pixel.

The backward pass goes through the frames in reverse. The forward pass has logged every value that
it overwrote, so each frame's values can be restored. A pixel that several frames share collects the
gradients of all of them. It passes their sum on once, at the frame in which it was computed.
"""

import numpy as np

from agent.kernels.changes import list_changes
from agent.kernels.compiling import entry_point, kernel
from agent.kernels.convolution import convolve, convolve_back
from agent.kernels.layout import Kind
from agent.kernels.pixels import Array, Row, pixel, unsigned
from agent.kernels.pooling import pool, pool_back
from agent.kernels.vectors import LANES, ONE, full, load, store, where_less
from agent.ops.statistics import STANDARD_CLIP


@entry_point
def forward(
    layers: Array,
    offsets: Array,
    frames: Array,
    games: Array,
    order: Array,
    means: Array,
    scales: Array,
    changes: Array,
    values: Array,
    log: Array,
    weights: Array,
    places: Array,
    outputs: Array,
) -> None:
    """Run the layers on each frame, in the order given by `order`, and fill `outputs`.

    Unless `log` is empty, each overwritten value is copied to it, for the backward pass to restore.
    """
    logged = 0
    for n in order:
        _standardize(layers[0], frames[n], means[games[n]], scales[games[n]], changes[n], values)
        for number in range(1, len(layers)):
            layer, source = layers[number], layers[layers[number].source]
            changed = places[: list_changes(layer, source, changes[n], places)]
            for place in range(len(changed) if len(log) else 0):
                start = changed[place].pixel
                for i in range(start, start + layer.depth, LANES):
                    store(log, logged, ONE, load(values, i, ONE))
                    logged += LANES
            if layer.kind == Kind.CONVOLUTION:
                convolve(layer, changed, values, weights, offsets)
            else:
                pool(layer, source, layers[layer.other], changed, values)
            if layer.output:
                _copy_out(layer, values, outputs[n])


@entry_point
def backward(
    layers: Array,
    offsets: Array,
    frames: Array,
    games: Array,
    order: Array,
    means: Array,
    scales: Array,
    changes: Array,
    values: Array,
    log: Array,
    turned: Array,
    places: Array,
    upstream: Array,
    gradients: Array,
    turned_gradient: Array,
) -> None:
    """Backpropagate `upstream`, the outputs' gradient. Weight gradients go to `turned_gradient`.

    `values` and `log` are as the forward pass left them.
    """
    logged, zero = len(log), full(0.0, ONE)
    for turn in range(len(order) - 1, -1, -1):
        n = order[turn]
        if turn + 1 < len(order):
            mean, scale = means[games[n]], scales[games[n]]
            _standardize(layers[0], frames[n], mean, scale, changes[order[turn + 1]], values)
        for number in range(len(layers) - 1, 0, -1):
            layer, source = layers[number], layers[layers[number].source]
            changed = places[: list_changes(layer, source, changes[n], places)]
            if layer.output:
                _add_in(layer, upstream[n], gradients)
            for place in range(len(changed) if layer.relu else 0):
                start = changed[place].pixel
                for i in range(start, start + layer.depth, LANES):
                    gradient = where_less(zero, load(values, i, ONE), load(gradients, i, ONE), zero)
                    store(gradients, i, ONE, gradient)
            if layer.kind == Kind.CONVOLUTION:
                convolve_back(
                    layer, source, changed, values, gradients, turned, turned_gradient, offsets
                )
            else:
                pool_back(layer, source, layers[layer.other], changed, values, gradients)
            logged -= len(changed) * layer.depth
            for place in range(len(changed)):
                start = changed[place].pixel
                for i in range(0, layer.depth, LANES):
                    store(values, start + i, ONE, load(log, logged + place * layer.depth + i, ONE))
                    store(gradients, start + i, ONE, zero)


@kernel
def _standardize(
    layer: Row, frame: Array, mean: Array, scale: Array, flags: Array, values: Array
) -> None:
    """Standardise the frame's rows that `flags` marks as changed, and write them to `values`."""
    width, limit = layer.columns * layer.channels, np.float32(STANDARD_CLIP)
    for y in range(layer.rows):
        start = pixel(layer, y, 0)
        for i in range(width if flags[y] else 0):
            at = unsigned(y * width + i)
            value = (np.float32(frame[at]) - mean[at]) * scale[at]
            values[unsigned(start + i)] = min(max(value, -limit), limit)


@kernel
def _copy_out(layer: Row, values: Array, out: Array) -> None:
    for y in range(layer.rows):
        for x in range(layer.columns):
            start, at = pixel(layer, y, x), layer.column + (y * layer.columns + x) * layer.channels
            for i in range(layer.channels):
                out[unsigned(at + i)] = values[unsigned(start + i)]


@kernel
def _add_in(layer: Row, upstream: Array, gradients: Array) -> None:
    for y in range(layer.rows):
        for x in range(layer.columns):
            start, at = pixel(layer, y, x), layer.column + (y * layer.columns + x) * layer.channels
            for i in range(layer.channels):
                gradients[unsigned(start + i)] += upstream[unsigned(at + i)]
