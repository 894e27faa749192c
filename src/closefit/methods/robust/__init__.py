"""Finds the rows that belong, when up to nearly half do not. PCA and flats share it."""

from .inliers import inliers_among, keeping, refuse_too_few, refuse_weights, robust_rows

__all__ = ["inliers_among", "keeping", "refuse_too_few", "refuse_weights", "robust_rows"]
