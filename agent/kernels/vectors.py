"""Vectors of floats that stay in the processor's registers, which Numba has no type for.

A vector is a few *pieces* of `LANES` floats, one register each. To load or store one, give a flat
array, a start, and a tuple with the offset of each piece from that start. Bounds are checked only
under NUMBA_BOUNDSCHECK=1.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from agent.kernels.compiling import FEATURES

LANES = 16 if "+avx512f" in FEATURES else 8 if "+avx" in FEATURES else 4
# The `offsets` for loading or storing 1, 2 or 4 adjacent registers of floats.
ONE, TWO, FOUR = (tuple(range(0, count * LANES, LANES)) for count in (1, 2, 4))
WORD = 64  # the number of bits in an int64

_PIECE, _INT = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)


class Vector(types.Type):
    def __init__(self, pieces: int) -> None:
        self.pieces = pieces
        super().__init__(f"Vector({pieces})")


@register_model(Vector)
class _InRegisters(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.ArrayType(_PIECE, vector.pieces))


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, width: int) -> Any:
    array = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for end in (index, builder.add(index, index.type(width - 1))):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    return builder.gep(array.data, [index])


def _addresses(context: Any, builder: Any, kind: Any, array: Any, start: Any, offsets: Any) -> Any:
    for offset in cgutils.unpack_tuple(builder, offsets):
        first = _address(context, builder, kind, array, builder.add(start, offset), LANES)
        yield builder.bitcast(first, _PIECE.as_pointer())


def _repeated(builder: Any, number: Any, pieces: int) -> Any:
    first = builder.insert_element(_PIECE(None), number, _INT(0))
    piece = builder.shuffle_vector(first, _PIECE(None), ir.VectorType(_INT, LANES)(None))
    return cgutils.pack_array(builder, [piece] * pieces)


def _piece_by_piece(operation: Callable[..., Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, vectors: Any) -> Any:
        pieces = zip(*(cgutils.unpack_tuple(builder, each) for each in vectors), strict=True)
        return cgutils.pack_array(builder, [operation(builder, *each) for each in pieces])

    return generate


@intrinsic
def load(_: Any, array: Any, start: Any, offsets: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        addresses = _addresses(context, builder, array, *values)
        return cgutils.pack_array(builder, [builder.load(each, align=4) for each in addresses])

    return Vector(len(offsets))(array, types.intp, types.unliteral(offsets)), generate


@intrinsic
def store(_: Any, array: Any, start: Any, offsets: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        for number, address in enumerate(_addresses(context, builder, array, *values[:3])):
            builder.store(builder.extract_value(values[3], number), address, align=4)

    return types.none(array, types.intp, types.unliteral(offsets), vector), generate


@intrinsic
def full(_: Any, number: Any, offsets: Any) -> Any:
    """A vector of `len(offsets)` registers, with `number` in every position."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _repeated(builder, values[0], len(offsets))

    return Vector(len(offsets))(types.float32, offsets), generate


@intrinsic
def broadcast(_: Any, array: Any, index: Any, offsets: Any) -> Any:
    """`full(array[index], offsets)`, without Python's test for a negative index."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        number = builder.load(_address(context, builder, array, values[0], values[1], 1))
        return _repeated(builder, number, len(offsets))

    return Vector(len(offsets))(array, types.intp, offsets), generate


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, element by element."""

    def operation(builder: Any, *pieces: Any) -> Any:
        kind, name = ir.FunctionType(_PIECE, [_PIECE] * 3), f"llvm.fmuladd.v{LANES}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), pieces)

    return a(a, b, c), _piece_by_piece(operation)


@intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    return a(a, b), _piece_by_piece(lambda builder, a, b: builder.fadd(a, b))


@intrinsic
def where_less(_: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    """`np.where(a < b, yes, no)`."""

    def operation(builder: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), yes, no)

    return a(a, b, yes, no), _piece_by_piece(operation)


@intrinsic
def nonzero_lanes(_: Any, piece: Any) -> Any:
    """A bit mask for a vector of one register: bit i is set if float i is not 0."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags = builder.fcmp_unordered("!=", builder.extract_value(values[0], 0), _PIECE(None))
        return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(piece), generate


@intrinsic
def differing_bytes(_: Any, one: Any, other: Any, start: Any) -> Any:
    """Compare 64 bytes of two arrays from `start`. Bit i of the result is set if byte i differs."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.VectorType(ir.IntType(8), WORD).as_pointer()
        starts = (_address(context, builder, one, each, values[2], WORD) for each in values[:2])
        both = (builder.load(builder.bitcast(each, kind), align=1) for each in starts)
        return builder.bitcast(builder.icmp_unsigned("!=", *both), ir.IntType(WORD))

    return types.int64(one, other, types.intp), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit, counted from 0."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), generate
