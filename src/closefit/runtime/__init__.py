"""How work runs: threads, BLAS limits, memory, the processor and compiling. It knows no data.

There are two ways to compile a kernel: `tracing` for vector loops, and `compiling`, which uses
Numba, for code that branches.
"""
