"""Short vectors for kernels.

The hot loops here are too short or too irregular for the auto-vectorizer, so they use LLVM's
portable vector type, which becomes AVX-512, AVX2, SSE or NEON as the processor allows.
A vector of float64 has one lane a game; narrower types have one lane a box or feature.
Offsets count items in a C-contiguous array, whatever its shape, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

GAME_LANES = 8
BOX_LANES = 32

_REGISTER_BITS = 256
_I32 = ir.IntType(32)
# Kernels call an intrinsic without its first parameter, which a type checker cannot follow.
intrinsic: Callable[[Any], Any] = extending.intrinsic


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = GAME_LANES if dtype == types.float64 else BOX_LANES
        super().__init__(f"Lanes({dtype})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        item = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(item, lanes.count))


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = context.get_value_type(_Lanes(array_type.dtype))
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any, lanes: _Lanes) -> Any:
    """Lanes as they are; a scalar repeated in every lane."""
    if kind == lanes:
        return value
    return _repeated(builder, context.cast(builder, value, kind, lanes.dtype), lanes.count)


def _repeated(builder: Any, value: Any, count: int) -> Any:
    blank = ir.Constant(ir.VectorType(value.type, count), None)
    first = builder.insert_element(blank, value, _I32(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(_I32, count), None))


def _flags(builder: Any, bits: Any, lanes: _Lanes) -> Any:
    count, narrow = lanes.count, builder.trunc(bits, ir.IntType(lanes.count))
    if lanes.dtype.bitwidth != count:
        return builder.bitcast(narrow, ir.VectorType(ir.IntType(1), count))
    # Lanes as wide as the bits can each test their own, which is quicker without AVX-512.
    own = ir.Constant(ir.VectorType(narrow.type, count), [1 << lane for lane in range(count)])
    return builder.icmp_unsigned("==", builder.and_(_repeated(builder, narrow, count), own), own)


def _some(builder: Any, vector: Any, start: int, count: int) -> Any:
    chosen = ir.Constant(ir.VectorType(_I32, count), list(range(start, start + count)))
    return builder.shuffle_vector(vector, vector, chosen)


def _on_first(builder: Any, vector: Any, count: Any, least: int, use: Any) -> None:
    """Build `use` of enough of the lanes to hold the first `count`. The rest are never computed."""
    if least >= vector.type.count:
        use(vector)
        return
    with builder.if_else(builder.icmp_signed("<=", count, count.type(least))) as (few, more):
        with few:
            use(_some(builder, vector, 0, least))
        with more:
            _on_first(builder, vector, count, 2 * least, use)


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """The lanes that start at `offset`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=1)

    return _Lanes(array.dtype)(array, types.int64), build


@intrinsic
def gather(typing: Any, array: Any, offset: Any, stride: Any, count: Any) -> Any:
    """`count` items, `stride` apart from `offset` on. Any further lanes repeat the first."""
    lanes = _Lanes(array.dtype)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _, start, step, wanted = values
        data = builder.gep(context.make_array(array)(context, builder, values[0]).data, [start])
        vector = ir.Constant(context.get_value_type(lanes), None)
        for lane in map(step.type, range(lanes.count)):
            inside = builder.select(builder.icmp_signed("<", lane, wanted), lane, step.type(0))
            item = builder.load(builder.gep(data, [builder.mul(inside, step)]))
            vector = builder.insert_element(vector, item, lane)
        return vector

    return lanes(array, types.int64, types.int64, types.int64), build


@intrinsic
def store(typing: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Write all lanes at `offset`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=1)

    return types.void(array, types.int64, _Lanes(array.dtype)), build


@intrinsic
def put(typing: Any, array: Any, offset: Any, lanes: Any, count: Any) -> Any:
    """Write the first `count` lanes (at most all) at `offset`, and return the offset after them.

    Other lanes may spill over what follows, though never past the array's end, so fill an array
    from front to back. A masked store would spare them, but is slow without AVX-512.
    """
    kind = _Lanes(array.dtype)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array_value, start, vector, written = values
        size = context.make_array(array)(context, builder, array_value).nitems
        address = _address(context, builder, array, array_value, start)

        def write(some: Any) -> None:
            fits = builder.icmp_signed("<=", builder.add(start, start.type(some.type.count)), size)
            with builder.if_else(fits, likely=True) as (inside, at_the_end):
                with inside:
                    builder.store(some, builder.bitcast(address, some.type.as_pointer()), align=1)
                with at_the_end:
                    spare = cgutils.alloca_once(builder, some.type)
                    builder.store(some, spare)
                    cgutils.raw_memcpy(builder, address, spare, written, kind.dtype.bitwidth // 8)

        _on_first(builder, vector, written, _REGISTER_BITS // kind.dtype.bitwidth, write)
        return builder.add(start, written)

    return types.int64(array, types.int64, kind, types.int64), build


@intrinsic
def put_one(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    """Write one item at `offset`, and return the offset after it."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        item = context.cast(builder, values[2], value, array.dtype)
        builder.store(item, builder.gep(data, [values[1]]))
        return builder.add(values[1], values[1].type(1))

    return types.int64(array, types.int64, value), build


@intrinsic
def where(typing: Any, bits: Any, value: Any) -> Any:
    """`value` (lanes or a scalar) in each lane whose bit is set, and zero in the others."""
    lanes = value if isinstance(value, _Lanes) else _Lanes(value)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _as_lanes(context, builder, values[1], value, lanes)
        zeros = ir.Constant(vector.type, None)
        return builder.select(_flags(builder, values[0], lanes), vector, zeros)

    return lanes(types.int64, value), build


def _folding(instruction: Any) -> Any:
    """From float lanes to one number. The lanes after the first `count` must make no difference."""

    @intrinsic
    def operation(typing: Any, lanes: Any, count: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            result = cgutils.alloca_once(builder, values[0].type.element)

            def fold(vector: Any) -> None:
                while half := vector.type.count // 2:
                    halves = (_some(builder, vector, start, half) for start in (0, half))
                    vector = instruction(builder, *halves)
                builder.store(builder.extract_element(vector, _I32(0)), result)

            _on_first(builder, values[0], values[1], _REGISTER_BITS // lanes.dtype.bitwidth, fold)
            return builder.load(result)

        return lanes.dtype(lanes, types.int64), build

    return operation


@intrinsic
def count_bits(typing: Any, bits: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ctpop(values[0])

    return types.int64(types.int64), build


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start bringing the item at `offset` into the processor's cache, without waiting for it."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(_address(context, builder, array, *values), cgutils.voidptr_t)
        shape = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [address, _I32(0), _I32(3), _I32(1)])  # read, keep close, data

    return types.void(array, types.int64), build


@intrinsic
def trailing_zeros(typing: Any, bits: Any) -> Any:
    """The index of the lowest set bit: a loop over set bits mispredicts less than one over all."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(0))

    return types.int64(types.int64), build


@intrinsic
def at_least(typing: Any, left: Any, right: Any) -> Any:
    """A bit for each lane in which `left` is at least `right`, as `where` takes them."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">=", *values), ir.IntType(left.count))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(left, left), build


def _lanewise(instruction: Any) -> Any:
    """An operation on float lanes, and lanes or a scalar."""

    @intrinsic
    def operation(typing: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            other = _as_lanes(context, builder, values[1], right, left)
            return instruction(builder, values[0], other)

        return left(left, right), build

    return operation


def _overload(symbol: Any, operation: Any) -> None:
    @overload(symbol, jit_options={"forceinline": True})
    def for_lanes(left: Any, right: Any) -> Any:
        def apply(left: Any, right: Any) -> Any:
            return operation(left, right)

        return apply if isinstance(left, _Lanes) else None


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


larger, largest = _lanewise(_larger), _folding(_larger)
total = _folding(ir.IRBuilder.fadd)
smaller = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
_overload(operator.add, _lanewise(lambda builder, a, b: builder.fadd(a, b)))
_overload(operator.mul, _lanewise(lambda builder, a, b: builder.fmul(a, b)))
