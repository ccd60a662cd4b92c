"""Vectors of 16 lanes for numba, whose own vectoriser gives up on short loops and has no `exp`.

They are plain LLVM vectors, so they compile to whatever the processor has: AVX2, AVX-512 or NEON.
"""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import extending, njit, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

LANES = 16

intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic  # Its own hints count the context as an argument.


@cache
def has(feature: str) -> bool:
    """Whether this processor has a feature, by LLVM's name for it."""
    return bool(binding.get_host_cpu_features().get(feature))


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"{dtype}x{LANES}")


@register_model(Vector)
class VectorModel(models.PrimitiveModel):
    def __init__(self, models: Any, vector: Vector) -> None:
        lanes = ir.VectorType(models.lookup(vector.dtype).get_value_type(), LANES)
        super().__init__(models, vector, lanes)  # type: ignore[no-untyped-call]


FLOATS, INTEGERS = Vector(types.float32), Vector(types.int32)


def _lanes(values: Any, bits: int = 32) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(bits), len(values)), list(values))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind, place = signature.args[:2]
    indices = cgutils.unpack_tuple(builder, arguments[1])
    indices = [context.cast(builder, index, was, types.intp) for index, was in zip(indices, place, strict=True)]
    array = context.make_array(kind)(context, builder, arguments[0])
    first = cgutils.get_item_pointer(context, builder, kind, array, indices)
    return builder.bitcast(first, context.get_value_type(Vector(kind.dtype)).as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The lanes from an index tuple on. The last axis must be contiguous, and nothing is checked."""
    return Vector(array.dtype)(array, index), lambda *call: call[1].load(_address(*call), align=4)


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(array, index, vector), build


def _masked(name: str, builder: Any, vector: Any, count: Any, *arguments: Any) -> Any:
    """Call LLVM's masked load or store, with `arguments` around the mask of the first `count` lanes."""
    limit = _spread(builder, builder.trunc(count, ir.IntType(32)))
    mask = builder.icmp_signed("<", _lanes(range(LANES)), limit)
    if name == "load":
        result, values = vector, [*arguments, ir.IntType(32)(4), mask, ir.Constant(vector, None)]
    else:
        result, values = ir.VoidType(), [*arguments, ir.IntType(32)(4), mask]
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.masked.{name}.v16f32.p0"), values)


@intrinsic
def load_some(_: Any, array: Any, index: Any, count: Any) -> Any:
    """Like `load`, for float32, with zeros after the first `count` lanes. Memory is not read there."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        result = cgutils.alloca_once(builder, vector := context.get_value_type(FLOATS))
        with builder.if_else(_whole(builder, arguments[2]), likely=True) as (whole, part):
            with whole:
                builder.store(builder.load(address, align=4), result)
            with part:
                builder.store(_masked("load", builder, vector, arguments[2], address), result)
        return builder.load(result)

    return FLOATS(array, index, types.int64), build


@intrinsic
def store_some(_: Any, array: Any, index: Any, count: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, (count, vector) = _address(context, builder, signature, arguments), arguments[2:]
        with builder.if_else(_whole(builder, count), likely=True) as (whole, part):
            with whole:
                builder.store(vector, address, align=4)
            with part:
                _masked("store", builder, vector.type, count, vector, address)

    return types.void(array, index, types.int64, vector), build


def _whole(builder: Any, count: Any) -> Any:
    """Masks are slow on some processors, so they are kept for the edges."""
    return builder.icmp_signed(">=", count, count.type(LANES))


def _operation(signature: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Turns `build(builder, *values)` into a function of one or two values that numba can call."""

    def define(build: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return build(builder, *values)

        if signature.__code__.co_argcount == 1:
            return intrinsic(lambda _, a: (signature(a), generate))
        return intrinsic(lambda _, a, b: (signature(a, b), generate))

    return define


def _spread(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, LANES), ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(empty, value, ir.IntType(32)(0)), empty, _lanes([0] * LANES))


spread = _operation(lambda a: INTEGERS(a) if a == types.int32 else FLOATS(types.float32))(_spread)
"""One value in every lane: an int32 as it is, and any other number as a float32."""


@_operation(lambda a, b: a(a, b))
def _add(builder: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b, flags=["contract"]) if a.type.element == ir.FloatType() else builder.add(a, b)


@_operation(lambda a, b: a(a, b))
def _multiply(builder: Any, a: Any, b: Any) -> Any:
    """An integer lane holds two 16-bit numbers, and the product of two such lanes is their dot product."""
    if a.type.element == ir.FloatType():
        return builder.fmul(a, b, flags=["contract"])
    halves, wide = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (16, 32))
    products = builder.mul(*(builder.sext(builder.bitcast(lanes, halves), wide) for lanes in (a, b)))
    return builder.add(*(builder.shuffle_vector(products, products, _lanes(range(i, 2 * LANES, 2))) for i in (0, 1)))


def _bind(symbol: Any, operation: Any) -> None:
    overload(symbol)(lambda a, b: (lambda a, b: operation(a, b)) if isinstance(a, Vector) else None)


_bind(operator.add, _add)
_bind(operator.mul, _multiply)
_bind(operator.truediv, _operation(lambda a, b: a(a, b))(lambda builder, a, b: builder.fdiv(a, b)))


@_operation(lambda a, b: a(a, b))
def maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_operation(lambda a: FLOATS(a))
def floats(builder: Any, vector: Any) -> Any:
    return builder.sitofp(vector, ir.VectorType(ir.FloatType(), LANES))  # Which leaves floats as they are.


@_operation(lambda a, b: INTEGERS(a, b))
def paired(builder: Any, low: Any, high: Any) -> Any:
    """Two vectors rounded to 16-bit integers, in the halves of each lane."""
    rounder = _spread(builder, ir.FloatType()(1.5 * 2**23))  # A sum with this has the integer in its lowest bits.
    whole = ir.VectorType(ir.IntType(32), LANES)
    low, high = (builder.bitcast(builder.fadd(each, rounder, flags=["contract"]), whole) for each in (low, high))
    return builder.or_(builder.and_(low, _lanes([0xFFFF] * LANES)), builder.shl(high, _lanes([16] * LANES)))


@_operation(lambda a: a(a))
def inverse_roots(builder: Any, vector: Any) -> Any:
    root = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(vector.type, [vector.type]), "llvm.sqrt.v16f32"
    )
    return builder.fdiv(_spread(builder, ir.FloatType()(1)), builder.call(root, [vector]))


@_operation(lambda a: types.float32(a))
def total(builder: Any, vector: Any) -> Any:
    return _fold(builder, vector, builder.fadd)


@_operation(lambda a: types.float32(a))
def highest(builder: Any, vector: Any) -> Any:
    return _fold(builder, vector, lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


def _fold(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    while half := vector.type.count // 2:
        vector = combine(*(builder.shuffle_vector(vector, vector, _lanes(range(i, i + half))) for i in (0, half)))
    return builder.extract_element(vector, ir.IntType(32)(0))


@_operation(lambda a, b: types.boolean(a, b))
def exceeds(builder: Any, a: Any, b: Any) -> Any:
    """Whether any lane of `a` is above that of `b`."""
    lanes = builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(LANES))
    return builder.icmp_unsigned("!=", lanes, lanes.type(0))


@_operation(lambda a: a(a))
def _as_exponent(builder: Any, vector: Any) -> Any:
    bits = builder.bitcast(vector, ir.VectorType(ir.IntType(32), LANES))
    return builder.bitcast(builder.shl(bits, _lanes([23] * LANES)), vector.type)


ROUNDER = 1.5 * 2**23 + 127
"""A float32 sum with this is a whole number, whose lowest bits are the exponent field of that power of two."""
SERIES = tuple(np.polynomial.Chebyshev.interpolate(np.exp2, 5, [-0.5, 0.5]).convert(kind=np.polynomial.Polynomial).coef)


@njit(inline="always")
def exp(x: Any) -> Any:
    """For x below 88, to about seven digits: 2 ** whole * 2 ** fraction, the second by a polynomial."""
    power = maximum(spread(-100), x * spread(np.log2(np.e)))
    rounded = power + spread(ROUNDER)
    fraction = power + (rounded * spread(-1) + spread(ROUNDER))
    value = spread(SERIES[5]) * fraction + spread(SERIES[4])
    value = (value * fraction + spread(SERIES[3])) * fraction + spread(SERIES[2])
    value = (value * fraction + spread(SERIES[1])) * fraction + spread(SERIES[0])
    return value * _as_exponent(rounded)


@njit(inline="always")
def sigmoid(x: Any) -> Any:
    return spread(1) / (spread(1) + exp(maximum(spread(-40), x) * spread(-1)))
