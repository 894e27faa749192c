"""How work runs: threads, BLAS limits, memory, compiling and vector lanes. It knows no data."""
