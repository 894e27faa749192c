"""Gram matrices of rows. They are all summed through `accumulator.py`."""
