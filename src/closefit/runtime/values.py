"""What a traced kernel computes with: numbers, vectors of them, variables and matrices."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
from llvmlite import ir

emitting: ContextVar[Any] = ContextVar("emitting")
"""The builder of the kernel that is being traced."""

Operator = Callable[["Value", "Value | float"], "Value"]

INDEX = ir.IntType(64)
_LANE, _BYTE = ir.IntType(32), ir.IntType(8)


def _type(dtype: Any) -> Any:
    dtype = np.dtype(dtype)
    reals = {4: ir.FloatType(), 8: ir.DoubleType()}
    return reals[dtype.itemsize] if dtype.kind == "f" else ir.IntType(8 * dtype.itemsize)


def _operator(whole: str, real: str = "") -> "Operator":
    def emit(self: "Value", other: "Value | float") -> "Value":
        instruction = getattr(emitting.get(), whole if self.ir.type == INDEX else real)
        return Value(instruction(self.ir, self.like(other).ir))

    return emit


def _comparison(sign: str) -> "Operator":
    def emit(self: "Value", other: "Value | float") -> "Value":
        builder = emitting.get()
        compare = builder.icmp_signed if self.ir.type == INDEX else builder.fcmp_ordered
        return Value(compare(sign, self.ir, self.like(other).ir))

    return emit


class Value:
    """A whole number, a real one, or a vector whose *lanes* are worked on together."""

    def __init__(self, instruction: Any) -> None:
        self.ir = instruction

    @classmethod
    def of(cls, number: "Value | int") -> "Value":
        return number if isinstance(number, Value) else cls(INDEX(number))

    def like(self, other: "Value | float") -> "Value":
        """A Python number as a value of this type."""
        return other if isinstance(other, Value) else Value(self.ir.type(other))

    __add__ = __radd__ = _operator("add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __sub__, __floordiv__ = _operator("sub", "fsub"), _operator("sdiv")
    __lt__, __gt__, equals = map(_comparison, ["<", ">", "=="])

    __or__ = _operator("or_", "or_")

    def __invert__(self) -> "Value":
        return Value(emitting.get().not_(self.ir))

    def __abs__(self) -> "Value":
        return call("fabs", self)

    def choose(self, yes: "Value", no: "Value | float") -> "Value":
        """`yes` where this condition holds, and otherwise `no`."""
        return Value(emitting.get().select(self.ir, yes.ir, yes.like(no).ir))

    def all(self) -> "Value":
        """Whether this condition holds in every lane."""
        bits = emitting.get().bitcast(self.ir, ir.IntType(self.ir.type.count))
        return Value(emitting.get().icmp_signed("==", bits, bits.type(-1)))

    def astype(self, dtype: Any) -> "Value":
        """Reals in another precision, or a whole number with more bits."""
        kind, builder = _type(dtype), emitting.get()
        kind = ir.VectorType(kind, self.ir.type.count) if hasattr(self.ir.type, "count") else kind
        convert = {"f8": builder.fpext, "f4": builder.fptrunc, "i8": builder.sext}
        return Value(convert[np.dtype(dtype).str[1:]](self.ir, kind))

    def filled(self, lanes: int) -> "Value":
        """This number in every lane."""
        return (one := vector([self]))._shuffled(one, [0] * lanes)

    def _shuffled(self, other: "Value", picks: Sequence[int]) -> "Value":
        mask = ir.VectorType(_LANE, len(picks))(list(picks))
        return Value(emitting.get().shuffle_vector(self.ir, other.ir, mask))


def vector(numbers: Sequence[Value]) -> Value:
    lanes = ir.VectorType(numbers[0].ir.type, len(numbers))(None)
    for lane, number in enumerate(numbers):
        lanes = emitting.get().insert_element(lanes, number.ir, _LANE(lane))
    return Value(lanes)


def least(a: Value, b: Value) -> Value:
    return (a < b).choose(a, b)


def totals(vectors: Sequence[Value]) -> Value:
    """A vector of the sums of some vectors, whose number is a power of two."""
    count = len(vectors)
    while (lanes := vectors[0].ir.type.count) * len(vectors) > count:
        pairs = list(zip(vectors[::2], vectors[1::2] or vectors, strict=True))
        size = lanes * min(len(vectors), 2)
        vectors = [
            a._shuffled(b, range(0, size, 2)) + a._shuffled(b, range(1, size, 2)) for a, b in pairs
        ]
    return vectors[0]


def call(name: str, *vectors: Value) -> Value:
    """One of LLVM's functions of vectors: `fma` rounds once, and `fmuladd` is the quickest."""
    kind = vectors[0].ir.type
    full_name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
    return _intrinsic(full_name, kind, [each.ir for each in vectors])


def _intrinsic(name: str, result: Any, arguments: list[Any]) -> Value:
    module, kind = emitting.get().module, ir.FunctionType(result, [a.type for a in arguments])
    function = module.globals.get(name) or ir.Function(module, kind, name)
    return Value(emitting.get().call(function, arguments))


class Variable:
    """A value that changes in a loop or a branch."""

    def __init__(self, value: Value) -> None:
        builder, self.type = emitting.get(), value.ir.type
        with builder.goto_entry_block():
            self.place = builder.alloca(self.type)
        self.set(value)

    def get(self) -> Value:
        return Value(emitting.get().load(self.place, typ=self.type))

    def set(self, value: Value) -> None:
        emitting.get().store(value.ir, self.place)

    def add_product(self, a: Value, b: Value) -> None:
        self.set(call("fmuladd", a, b, self.get()))


class Matrix:
    """A two-dimensional array of any layout. Vectors are stored along its rows."""

    def __init__(self, words: Iterator[Value], dtype: Any, *contiguous: bool) -> None:
        self.start = emitting.get().inttoptr(next(words).ir, ir.PointerType())
        self.dtype, self.shape, self.contiguous = dtype, (next(words), next(words)), contiguous
        strides = zip((next(words), next(words)), contiguous, strict=True)
        self.strides = [dtype.itemsize if known else step for step, known in strides]

    def address(self, i: Value | int, j: Value | int, further: Value | int = 0) -> Any:
        offset = Value.of(i) * self.strides[0] + Value.of(j) * self.strides[1] + further
        return emitting.get().gep(self.start, [offset.ir], source_etype=_BYTE)

    def __getitem__(self, at: tuple[Value | int, Value | int]) -> Value:
        return Value(emitting.get().load(self.address(*at), typ=_type(self.dtype), align=1))

    def __setitem__(self, at: tuple[Value | int, Value | int], value: Value) -> None:
        emitting.get().store(value.ir, self.address(*at), align=1)

    def along(self, i: Value | int, j: Value | int, lanes: int) -> Value:
        """self[i, j], self[i, j + 1], …, which must be neighbours in memory."""
        kind = ir.VectorType(_type(self.dtype), lanes)
        return Value(emitting.get().load(self.address(i, j), typ=kind, align=1))

    def down(self, i: Value, j: Value | int, lanes: int) -> Value:
        """self[i, j], self[i + 1, j], …"""
        if self.contiguous[0]:
            return self.along(i, j, lanes)
        return vector([self[i + lane, j] for lane in range(lanes)])

    def prefetch(self, i: Value, further: Value) -> None:
        """Asks the second cache for what lies so many bytes after row i. It need not exist."""
        arguments = [self.address(i, 0, further), _LANE(0), _LANE(2), _LANE(1)]
        _intrinsic("llvm.prefetch.p0", ir.VoidType(), arguments)
