import os

# Idle BLAS threads would spin on the core that the other worker needs.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
