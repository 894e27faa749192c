"""Judging rows against a model: all at once, or as they arrive."""
