"""SIMD vectors of 8 float64 or 16 float32 lanes, for loops that do not auto-vectorise well.

Each operation emits portable LLVM vector code: one instruction on a CPU with 512-bit registers,
several on others. Reductions run in a fixed order. The operations can be called only from kernels,
accept a scalar wherever they accept a vector, and do not check bounds. A vector is float32 only if
it is derived from a float32 array, or from `splat` of a float32 scalar. Vectors of 4 int64 lanes
are bit sets, with ``&`` and ``^``. Vectors of 16 uint16 lanes serve only to fill arrays.

This is the only module that uses Numba's code generation internals
(``cgutils``, ``make_array``). ``tests/signal/test_simd.py`` tests each operation.

Numba's cache does not detect edits to this file: delete the kernels' ``__pycache__`` after one.
"""

import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

WIDTH, FLOAT32_WIDTH, INT64_WIDTH, UINT16_WIDTH = 8, 16, 4, 16

#: Retyped, because Numba's annotations would require callers to pass the typing context.
intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic

_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_WORDS = ir.VectorType(ir.IntType(64), WIDTH)
_FRACTION_BITS = 52


class _VectorType(types.Type):
    def __init__(self, scalar: Any, ir_type: ir.VectorType) -> None:
        super().__init__(name=f"faultsift.lanes.{scalar}")
        self.scalar, self.ir_type = scalar, ir_type


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.ir_type)


_VECTOR = _VectorType(types.float64, _DOUBLES)
_FLOAT32_VECTOR = _VectorType(types.float32, ir.VectorType(ir.FloatType(), FLOAT32_WIDTH))
_INT64_VECTOR = _VectorType(types.int64, ir.VectorType(ir.IntType(64), INT64_WIDTH))
_UINT16_VECTOR = _VectorType(types.uint16, ir.VectorType(ir.IntType(16), UINT16_WIDTH))


def allocate_aligned_zeros(n_rows: int, length: int) -> np.ndarray:
    """Return `n_rows` rows of at least `length` zeros, each aligned to a 64-byte cache line."""
    size = n_rows * -(-length // WIDTH) * WIDTH
    buffer = np.zeros(size + WIDTH)
    start = -buffer.ctypes.data // buffer.itemsize % WIDTH
    return buffer[start : start + size].reshape(n_rows, -1)


def _make_constant(values: Iterable[int]) -> Any:
    """Return a constant vector of 32-bit integers."""
    values = list(values)
    return ir.VectorType(ir.IntType(32), len(values))(values)


def _broadcast(builder: Any, value: Any, n_lanes: int) -> Any:
    first = builder.insert_element(
        ir.VectorType(value.type, n_lanes)(None), value, ir.IntType(32)(0)
    )
    return builder.shuffle_vector(first, first, _make_constant([0] * n_lanes))


def _make_lowering(
    build_ir: Callable[..., Any],
    *argument_types: Any,
    return_type: Any = None,
    default_vector: _VectorType = _VECTOR,
) -> Any:
    """Return an intrinsic's signature and code generator. Scalar arguments are broadcast.

    The default `return_type` is the type of the vector arguments.
    """
    (vector,) = {t for t in argument_types if isinstance(t, _VectorType)} or {default_vector}

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def convert(value: Any, value_type: Any) -> Any:
            if value_type == vector:
                return value
            number = context.cast(builder, value, value_type, vector.scalar)
            return _broadcast(builder, number, vector.ir_type.count)

        return build_ir(builder, *map(convert, values, signature.args, strict=True))

    return (return_type or vector)(*argument_types), generate_code


def _call_intrinsic(builder: Any, name: str, *values: Any) -> Any:
    function_type = ir.FunctionType(values[0].type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), values)


def _get_address(
    context: Any, builder: Any, array_type: Any, array: Any, index: Any, vector: Any
) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _is_contiguous(array: Any, dtype: Any = types.float64) -> bool:
    return isinstance(array, types.Array) and array.layout == "C" and array.dtype == dtype


def _call_generic_intrinsic(builder: Any, name: str, *values: Any) -> Any:
    """Call the overload of the LLVM intrinsic `name` for the vector type of `values`."""
    vector = values[0].type
    return _call_intrinsic(
        builder, f"{name}.v{vector.count}{vector.element.intrinsic_name}", *values
    )


def _get_vector_type(array: Any) -> _VectorType | None:
    vectors = (_VECTOR, _FLOAT32_VECTOR, _INT64_VECTOR, _UINT16_VECTOR)
    return next((vector for vector in vectors if _is_contiguous(array, vector.scalar)), None)


def _overload_operator(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply_operator(typing_context: Any, a: Any, b: Any) -> Any:
        return _make_lowering(lambda builder, x, y: getattr(builder, instruction)(x, y), a, b)

    @overload(operation)
    def select_implementation(a, b):  # type: ignore[no-untyped-def]  # Numba compares the two signatures.
        has_vector = isinstance(a, _VectorType) or isinstance(b, _VectorType)
        return (lambda a, b: apply_operator(a, b)) if has_vector else None


_overload_operator(operator.add, "fadd")
_overload_operator(operator.sub, "fsub")
_overload_operator(operator.mul, "fmul")
_overload_operator(operator.truediv, "fdiv")
_overload_operator(operator.and_, "and_")
_overload_operator(operator.xor, "xor")


@intrinsic
def load(typing_context: Any, array: Any, index: Any) -> Any:
    """Return the vector that starts at ``array.flat[index]``."""
    if not (vector := _get_vector_type(array)):
        return None

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _get_address(context, builder, array, values[0], values[1], vector.ir_type)
        return builder.load(address, align=1)

    return vector(array, types.intp), generate_code


@intrinsic
def load_as_float64(typing_context: Any, array: Any, index: Any) -> Any:
    """Return ``array.flat[index : index + 8]`` of a float32 array, as a float64 vector."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats = ir.VectorType(ir.FloatType(), WIDTH)
        address = _get_address(context, builder, array, values[0], values[1], floats)
        return builder.fpext(builder.load(address, align=1), _DOUBLES)

    is_supported = _is_contiguous(array, types.float32)
    return (_VECTOR(array, types.intp), generate_code) if is_supported else None


@intrinsic
def gather(typing_context: Any, array: Any, offset: Any, indices: Any) -> Any:
    """Return ``array.flat[offset + indices[:8]]``."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = _get_address(context, builder, array, values[0], values[1], _DOUBLES.element)
        index_data = context.make_array(indices)(context, builder, values[2]).data
        result = _DOUBLES(None)
        for lane in map(ir.IntType(32), range(WIDTH)):
            index = builder.load(builder.gep(index_data, [lane]))
            result = builder.insert_element(result, builder.load(builder.gep(first, [index])), lane)
        return result

    is_supported = _is_contiguous(array) and _is_contiguous(indices, types.intp)
    return (_VECTOR(array, types.intp, indices), generate_code) if is_supported else None


@intrinsic
def store(typing_context: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write `lanes` to the elements from ``array.flat[index]``."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _get_address(context, builder, array, values[0], values[1], lanes.ir_type)
        builder.store(values[2], address, align=1)

    is_supported = lanes == _get_vector_type(array)
    return (types.void(array, types.intp, lanes), generate_code) if is_supported else None


@intrinsic
def pack_indices(typing_context: Any, lanes: Any, start: Any, limit: Any) -> Any:
    """Replace the low bits of float32 lane ``i`` by ``start + i``, which is below `limit`.

    `limit` is a power of two. A maximum of the result then also gives its index. An infinite lane
    becomes NaN unless its index is 0, and so is ignored as the first argument of `maximum`.
    """

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        starts, limits = (_broadcast(builder, value, FLOAT32_WIDTH) for value in values[1:])
        indices = builder.add(starts, _make_constant(range(FLOAT32_WIDTH)))
        high_bits = builder.and_(builder.bitcast(values[0], indices.type), builder.neg(limits))
        return builder.bitcast(builder.or_(high_bits, indices), values[0].type)

    is_supported = lanes == _FLOAT32_VECTOR
    return (lanes(lanes, types.int32, types.int32), generate_code) if is_supported else None


@intrinsic
def splat(typing_context: Any, number: Any) -> Any:
    """Return `number` in every lane."""
    vector = {types.float32: _FLOAT32_VECTOR, types.uint16: _UINT16_VECTOR}.get(number, _VECTOR)
    return _make_lowering(lambda builder, x: x, number, default_vector=vector)


@intrinsic
def fma(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """Return ``a * b + c``, fused if the CPU supports it."""
    return _make_lowering(
        lambda builder, *x: _call_generic_intrinsic(builder, "llvm.fmuladd", *x), a, b, c
    )


@intrinsic
def absolute(typing_context: Any, a: Any) -> Any:
    """Return the absolute values."""
    return _make_lowering(lambda builder, x: _call_generic_intrinsic(builder, "llvm.fabs", x), a)


@intrinsic
def select_greater(typing_context: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Return `then` where ``a > b``, and `otherwise` in the other lanes."""

    def build_ir(builder: Any, x: Any, y: Any, *choices: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", x, y), *choices)

    return _make_lowering(build_ir, a, b, then, otherwise)


def _select_maximum(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", x, y), x, y)


@intrinsic
def maximum(typing_context: Any, a: Any, b: Any) -> Any:
    """Return the larger value of each lane, and `b` where either is NaN."""
    return _make_lowering(_select_maximum, a, b)


@intrinsic
def minimum(typing_context: Any, a: Any, b: Any) -> Any:
    """Return the smaller value of each lane, and `b` where either is NaN."""
    return _make_lowering(
        lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y), a, b
    )


@intrinsic
def mask_greater(typing_context: Any, a: Any, b: Any) -> Any:
    """Return an integer whose bit ``i`` is set if ``a > b`` in lane ``i``."""

    def build_ir(builder: Any, x: Any, y: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", x, y), ir.IntType(x.type.count))
        return builder.zext(bits, ir.IntType(64))

    return _make_lowering(build_ir, a, b, return_type=types.int64)


def _reduce_lanes(builder: Any, lanes: Any, combine: Callable[[Any, Any], Any]) -> Any:
    while (count := lanes.type.count) > 1:
        halves = (range(count // 2), range(count // 2, count))
        lanes = combine(*(builder.shuffle_vector(lanes, lanes, _make_constant(h)) for h in halves))
    return builder.extract_element(lanes, ir.IntType(32)(0))


@intrinsic
def reduce_sum(typing_context: Any, a: Any) -> Any:
    """Return the sum of the lanes."""
    return _make_lowering(
        lambda builder, x: _reduce_lanes(builder, x, builder.fadd), a, return_type=a.scalar
    )


@intrinsic
def reduce_max(typing_context: Any, a: Any) -> Any:
    """Return the largest lane. No lane may be NaN."""

    def build_ir(builder: Any, x: Any) -> Any:
        return _reduce_lanes(builder, x, partial(_select_maximum, builder))

    return _make_lowering(build_ir, a, return_type=a.scalar)


@intrinsic
def shift_to_exponent(typing_context: Any, a: Any) -> Any:
    """Move the lowest bits of each lane to its exponent: ``2**52 + 1023 + k`` gives ``2**k``."""

    def build_ir(builder: Any, x: Any) -> Any:
        shifted = builder.shl(builder.bitcast(x, _WORDS), _WORDS([_FRACTION_BITS] * WIDTH))
        return builder.bitcast(shifted, _DOUBLES)

    return _make_lowering(build_ir, a)


@intrinsic
def get_exponent(typing_context: Any, a: Any) -> Any:
    """Return ``floor(log2(a))`` of positive lanes, and -1023 for zero."""

    def build_ir(builder: Any, x: Any) -> Any:
        biased = builder.lshr(builder.bitcast(x, _WORDS), _WORDS([_FRACTION_BITS] * WIDTH))
        return builder.sitofp(builder.sub(biased, _WORDS([1023] * WIDTH)), _DOUBLES)

    return _make_lowering(build_ir, a)


@intrinsic
def count_bits(typing_context: Any, word: Any) -> Any:
    """Return the number of set bits in `word`."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ctpop(values[0])

    return types.int64(types.int64), generate_code
