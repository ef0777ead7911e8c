"""Finding the pixels of each layer that must be computed again, because the frame has changed."""

from agent.kernels.compiling import entry_point, inlined, kernel
from agent.kernels.layout import Kind
from agent.kernels.pixels import Array, Row, corner, pixel, unsigned, window
from agent.kernels.vectors import WORD, differing_bytes


@entry_point
def find_changes(
    layers: Array,
    frames: Array,
    games: Array,
    order: Array,
    before: Array,
    game_before: int,
    changes: Array,
    bits: Array,
) -> int:
    """Set a flag in `changes` [frames, flags] for each pixel that depends on a changed input.

    The first frame is compared with `before`, and each later one with its predecessor. Layer 0, the
    frame itself, has one flag for each row. Returns the number of floats in all flagged pixels.

    `bits` [layers, rows, words] is working space, which holds the flags as bits. There, layer 0 has
    one bit for each channel of each pixel.
    """
    floats = 0
    for n in order:
        # Each game is standardised differently, so after a switch of game every pixel has changed.
        afresh = games[n] != game_before
        _compare(layers[0], frames[n], before, afresh, changes[n], bits[0])
        before, game_before = frames[n], games[n]
        for number in range(1, len(layers)):
            floats += layers[number].depth * _spread(layers, number, changes[n], bits)
    return floats


@kernel
def _compare(
    layer: Row, frame: Array, before: Array, afresh: bool, flags: Array, bits: Array
) -> None:
    width = layer.columns * layer.channels
    for y in range(layer.rows):
        found = 0
        for word in range((width + WORD - 1) // WORD):
            start, differing = y * width + word * WORD, 0
            # The 64 bytes can run into the next row, but `_spread` ignores those extra bits.
            if start + WORD <= len(frame):
                differing = differing_bytes(frame, before, start)
            else:
                for i in range(len(frame) - start):
                    differing |= int(frame[start + i] != before[start + i]) << i
            bits[y, word] = -1 if afresh else differing
            found |= bits[y, word]
        flags[y] = found != 0


@kernel
def _spread(layers: Array, number: int, flags: Array, bits: Array) -> int:
    """Flag the pixels of layer `number` that read a changed pixel. Returns their count."""
    layer, source, count = layers[number], layers[layers[number].source], 0
    unit = source.channels if source.kind == Kind.FRAME else 1
    for y in range(layer.rows):
        # `band` marks the input columns that changed in any of the rows that output row y reads.
        band, own = bits[-1, 0], bits[number, y]
        top, bottom = window(layer, y, layer.top, source.rows)
        for word in range(len(band)):
            band[word] = own[word] = 0
            for row in range(top, bottom):
                band[word] |= bits[layer.source, unsigned(row), word]
            if layer.kind == Kind.SUM:
                band[word] |= bits[layer.other, y, word]
        for x in range(layer.columns):
            left, right = window(layer, x, layer.left, source.columns)
            changed = _any_bit(band, left * unit, right * unit)
            flags[unsigned(layer.changes + y * layer.columns + x)] = changed
            own[x // WORD] |= changed << (x % WORD)
            count += changed
    return count


@inlined
def _any_bit(words: Array, start: int, stop: int) -> int:
    """1 if any bit from `start` to before `stop` is set."""
    first, last = unsigned(start) // unsigned(WORD), unsigned(stop - 1) // unsigned(WORD)
    found, pending = 0, words[first] & (-1 << (start % WORD))
    for word in range(first, last):
        found, pending = found | pending, words[word + unsigned(1)]
    return int((found | (pending << (-stop % WORD))) != 0)


@kernel
def list_changes(layer: Row, source: Row, flags: Array, places: Array) -> int:
    """Fill `places` with the layer's pixels that must be computed again. Returns their count."""
    count, columns, depth, step = 0, layer.columns, layer.depth, layer.stride * source.depth
    for y in range(layer.rows):
        own = flags[layer.changes + y * columns :]
        first_pixel, first_corner = pixel(layer, y, 0), corner(layer, source, y, 0)
        # Write every pixel, but advance `count` only past changed ones: an `if` would be slower.
        for x in range(columns):
            place = places[unsigned(count)]
            place.y, place.x = y, x
            place.pixel, place.corner = first_pixel + x * depth, first_corner + x * step
            count += own[x]
    return count
