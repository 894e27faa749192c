"""Gram matrices of rows, which are all summed through `accumulator.py`.

The method that they serve is preconditioned Cholesky QR (Fan, Guo and Lin, 2021; Fukaya and others,
2020). `../refinement/__init__.py` describes it, names its other papers, and has its loop.
"""
