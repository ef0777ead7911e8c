"""A convolution of any shape, and its gradient, computed at a list of output pixels."""

import numpy as np

from agent.kernels.compiling import inlined, kernel
from agent.kernels.layout import CHUNK, Kind
from agent.kernels.pixels import Array, Row, unsigned
from agent.kernels.vectors import (
    FOUR,
    LANES,
    ONE,
    TWO,
    WORD,
    add,
    broadcast,
    full,
    load,
    lowest_bit,
    multiply_add,
    nonzero_lanes,
    store,
    where_less,
)

_PLACES_AT_ONCE = 6  # output pixels computed together; their sums fill 12 of AVX's 16 registers


@kernel
def convolve(layer: Row, places: Array, values: Array, weights: Array, offsets: Array) -> None:
    for first in range(0, layer.depth - LANES, 2 * LANES):
        _convolve_filters(layer, places, values, weights, offsets, first, TWO)
    if layer.depth % (2 * LANES):
        _convolve_filters(layer, places, values, weights, offsets, layer.depth - LANES, ONE)


@inlined
def _convolve_filters(
    layer: Row,
    places: Array,
    values: Array,
    weights: Array,
    offsets: Array,
    first_filter: int,
    width: tuple[int, ...],
) -> None:
    """Compute one or two registers' worth of filters at the output pixels `places`, six at a time.

    Each sum is added up in a fixed order, so its rounding does not depend on the other five pixels.
    """
    kernel_start, depth, last = layer.weights + first_filter, layer.depth, len(places) - 1
    patch = offsets[layer.offsets : layer.offsets + layer.patch]
    floor = full(0.0 if layer.relu else -np.inf, width)
    for n in range(0, len(places), _PLACES_AT_ONCE):
        in0, out0 = _ends(places, n)
        in1, out1 = _ends(places, min(n + 1, last))
        in2, out2 = _ends(places, min(n + 2, last))
        in3, out3 = _ends(places, min(n + 3, last))
        in4, out4 = _ends(places, min(n + 4, last))
        in5, out5 = _ends(places, min(n + 5, last))
        bias = load(weights, kernel_start + len(patch) * depth, width)
        sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = bias
        for i in range(len(patch)):
            weight, offset = load(weights, kernel_start + i * depth, width), patch[i]
            sum0 = multiply_add(broadcast(values, in0 + offset, width), weight, sum0)
            sum1 = multiply_add(broadcast(values, in1 + offset, width), weight, sum1)
            sum2 = multiply_add(broadcast(values, in2 + offset, width), weight, sum2)
            sum3 = multiply_add(broadcast(values, in3 + offset, width), weight, sum3)
            sum4 = multiply_add(broadcast(values, in4 + offset, width), weight, sum4)
            sum5 = multiply_add(broadcast(values, in5 + offset, width), weight, sum5)
        store(values, out0 + first_filter, width, where_less(sum0, floor, floor, sum0))
        store(values, out1 + first_filter, width, where_less(sum1, floor, floor, sum1))
        store(values, out2 + first_filter, width, where_less(sum2, floor, floor, sum2))
        store(values, out3 + first_filter, width, where_less(sum3, floor, floor, sum3))
        store(values, out4 + first_filter, width, where_less(sum4, floor, floor, sum4))
        store(values, out5 + first_filter, width, where_less(sum5, floor, floor, sum5))


@inlined
def _ends(places: Array, n: int) -> tuple[int, int]:
    return places[unsigned(n)].corner, places[unsigned(n)].pixel


@kernel
def convolve_back(
    layer: Row,
    source: Row,
    places: Array,
    values: Array,
    gradients: Array,
    turned: Array,
    turned_gradient: Array,
    offsets: Array,
) -> None:
    """Backpropagate from the output pixels `places`, adding to the weights' and input's gradients.

    At any one pixel most filters have a gradient of 0, because a max-pool chose another pixel or a
    ReLU's input was negative. Those filters are skipped.
    """
    channels, passes_on = layer.channels, source.kind != Kind.FRAME
    bias = layer.turned + layer.chunks * channels * CHUNK
    for first in range(0, channels, WORD):
        count = min(WORD, channels - first)
        real = -1 if count == WORD else (1 << count) - 1  # a mask of the lowest `count` bits
        for place in places:
            filters = 0
            for i in range(0, count, LANES):
                gradient, at = load(gradients, place.pixel + first + i, ONE), bias + first + i
                store(turned_gradient, at, ONE, add(load(turned_gradient, at, ONE), gradient))
                filters |= nonzero_lanes(gradient) << i
            place.filters = filters & real

        # Loop over chunks of the window first, so that a chunk's weights stay in the CPU's cache.
        for chunk in range(layer.chunks):
            at = layer.offsets + layer.patch + len(FOUR) * chunk
            pieces = offsets[at], offsets[at + 1], offsets[at + 2], offsets[at + 3]
            kernel_start = layer.turned + (chunk * channels + first) * CHUNK
            for place in places:
                filters, patch, start = place.filters, place.corner, place.pixel + first
                inputs, by_input = load(values, patch, pieces), full(0.0, FOUR)
                while filters != 0:
                    number = lowest_bit(filters)
                    filters &= filters - 1
                    slope = broadcast(gradients, start + number, FOUR)
                    at = kernel_start + number * CHUNK
                    by_weight = multiply_add(slope, inputs, load(turned_gradient, at, FOUR))
                    store(turned_gradient, at, FOUR, by_weight)
                    if passes_on:
                        by_input = multiply_add(slope, load(turned, at, FOUR), by_input)
                if passes_on:
                    store(gradients, patch, pieces, add(load(gradients, patch, pieces), by_input))
