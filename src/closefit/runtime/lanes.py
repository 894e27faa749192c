"""A vector register of float64 as a Numba value, for loops that LLVM does not vectorise well.

Lanes are loaded from a row of a matrix and stored to one, and they add, subtract and multiply.
No index is checked.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Lanes = Any
Two = tuple[Lanes, Lanes]

# Numba files its cache under these features, so a kernel never meets arrays padded for others.
_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2]
LANES = 8 if "+avx512f" in _FEATURES else 4
STRIP = 4 * LANES
"""The values that a loop takes at once, so that four sums are under way together."""

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INT = ir.IntType(32)
_INDEX = numba.intp


class _LanesType(numba.types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType(f"Lanes{LANES}")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    type_callable(operation)(lambda _: lambda a, b: _LANES if a == b == _LANES else None)
    lower_builtin(operation, _LANES, _LANES)(
        lambda _context, builder, _signature, pair: getattr(builder, instruction)(*pair)
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


def _instruction(define: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a function for kernels out of one that gives its signature and emits its code."""
    return cast(Callable[..., Any], intrinsic(define))


def _address(context: Any, builder: Any, kind: Any, matrix: Any, i: Any, j: Any) -> Any:
    array = context.make_array(kind)(context, builder, matrix)
    return cgutils.get_item_pointer(context, builder, kind, array, [i, j])


def _call(builder: Any, name: str, result: Any, *arguments: Any, **flags: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, arguments, **flags)


@_instruction
def filled(_context: Any, value: Any) -> Any:
    """One value in every lane."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], _INT(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INT, LANES)(None))

    return _LANES(numba.float64), emit


@_instruction
def load(_context: Any, matrix: Any, i: Any, j: Any) -> Any:
    """matrix[i, j], matrix[i, j + 1], …, which must be neighbours in memory."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, matrix, *arguments)
        return builder.load(builder.bitcast(address, _VECTOR.as_pointer()), align=8)

    return _LANES(matrix, _INDEX, _INDEX), emit


@_instruction
def store(_context: Any, matrix: Any, i: Any, j: Any, lanes: Any) -> Any:
    """The reverse of `load`."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        address = _address(context, builder, matrix, *arguments[:3])
        builder.store(arguments[3], builder.bitcast(address, _VECTOR.as_pointer()), align=8)

    return numba.void(matrix, _INDEX, _INDEX, _LANES), emit


@_instruction
def mul_add(_context: Any, a: Any, b: Any, c: Any) -> Any:
    """a · b + c, in the quickest way."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return _call(builder, f"llvm.fmuladd.v{LANES}f64", _VECTOR, *arguments)

    return _LANES(_LANES, _LANES, _LANES), emit


@_instruction
def total(_context: Any, lanes: Any) -> Any:

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        name, zero = f"llvm.vector.reduce.fadd.v{LANES}f64", _VECTOR.element(-0.0)
        return _call(builder, name, zero.type, zero, *arguments, fastmath=["reassoc"])

    return numba.float64(_LANES), emit
