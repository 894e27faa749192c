"""Kernels that compile in a twentieth of a second, where Numba would take several.

A traced function runs once, on stand-ins that write LLVM's instructions as they are used. So a
Python `for` or `if` shapes the code, and `span` and `when` are the loops and branches in it.
No index is checked.
"""

import ctypes
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import cache, wraps
from typing import Any

import numpy as np
from llvmlite import binding, ir

from .blas import lacks_wide_vectors
from .values import INDEX, Matrix, Value, Variable, emitting

_compiling = threading.Lock()


def span(start: Value | int, stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
    """`range` in the compiled code, for a positive step."""
    builder, counter = emitting.get(), Variable(Value.of(start))
    head, body, end = (builder.append_basic_block() for _ in range(3))
    builder.branch(head)
    builder.position_at_end(head)
    builder.cbranch(((index := counter.get()) < stop).ir, body, end)
    builder.position_at_end(body)
    yield index
    counter.set(index + step)
    builder.branch(head)
    builder.position_at_end(end)


def when(condition: Value) -> AbstractContextManager[object]:
    """`if` in the compiled code."""
    branch: AbstractContextManager[object] = emitting.get().if_then(condition.ir)
    return branch


def block_product(
    left: Callable[[int, Value], Value],
    right: Callable[[Value, int], Value],
    terms: tuple[Value | int, Value | int],
    starts: list[list[Value]],
) -> list[list[Value]]:
    """starts[a][b] + Σ left(a, j) · right(j, b), of numbers and vectors, summed in registers."""
    sums = [list(map(Variable, row)) for row in starts]
    for j in span(*terms):
        vectors = [right(j, b) for b in range(len(starts[0]))]
        for a, row in enumerate(sums):
            number = left(a, j).filled(vectors[0].ir.type.count)
            for total, vector in zip(row, vectors, strict=True):
                total.add_product(number, vector)
    return [[total.get() for total in row] for row in sums]


def traced(function: Callable[..., None]) -> Callable[..., None]:
    """Runs a function of matrices, whole numbers and Nones as machine code, without the GIL.

    It is compiled for each set of keywords, dtypes and contiguous axes that it meets.
    """
    compiled: dict[Any, Any] = {}

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> None:
        words: list[int] = []
        kinds: list[Any] = []
        for given in arguments:
            if isinstance(given, np.ndarray):
                words += given.ctypes.data, *given.shape, *given.strides
                kinds.append((given.dtype, *(step == given.itemsize for step in given.strides)))
            else:
                words += () if given is None else (given,)
                kinds.append(None if given is None else int)
        if (key := (*kinds, *keywords.items())) not in compiled:
            with _compiling:
                compiled[key] = compiled.get(key) or _compile(_trace(function, kinds, keywords))
        compiled[key][0]((ctypes.c_int64 * len(words))(*words))

    return call


def _trace(function: Callable[..., None], kinds: list[Any], keywords: dict[str, Any]) -> ir.Module:
    """The function as code that reads its arguments from one array of words."""
    signature = ir.FunctionType(ir.VoidType(), [ir.PointerType()])
    code = ir.Function(module := ir.Module(), signature, "kernel")
    builder = ir.IRBuilder(code.append_basic_block())
    places = (
        builder.gep(code.args[0], [INDEX(i)], source_etype=INDEX) for i in range(5 * len(kinds))
    )
    words = (Value(builder.load(place, typ=INDEX)) for place in places)
    token = emitting.set(builder)
    try:
        stand_ins = [
            kind and (next(words) if kind is int else Matrix(words, *kind)) for kind in kinds
        ]
        function(*stand_ins, **keywords)
    finally:
        emitting.reset(token)
    builder.ret_void()
    return module


def _compile(code: ir.Module) -> tuple[Any, Any]:
    """The function, and the engine that holds its memory."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        binding.get_host_cpu_name(), _features(), opt=2, jit=True
    )
    module = binding.parse_assembly(str(code), binding.create_context())
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()  # variables become registers
    passes.add_loop_rotate_pass()
    passes.run(module, binding.create_pass_builder(machine, binding.PipelineTuningOptions()))
    engine = binding.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address("kernel")), engine


@cache
def _features() -> str:
    return str(binding.get_host_cpu_features().flatten())


def outruns_blas() -> bool:
    """Whether kernels are quicker even at large products, for having wider vectors."""
    return vector_bytes() > 32 and lacks_wide_vectors()


def vector_bytes() -> int:
    """The size of this processor's vector registers, or of two where they are short."""
    return 64 if "+avx512f" in _features() else 32
