"""Regression where the design is singular or the measurements are noisy."""
