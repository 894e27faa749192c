"""Version 1 of the format. It is frozen: kinds and extras may be added, and none may change.

Each kind maps groups of fields to their type. `float[k,m]` is an array, and `text(m)` a tuple.
A letter stands for one size throughout a file, as does a count of that name, and `*` for further
axes that all such fields share. `float{}` is a mapping by name, and `?` also allows null.
The size `_` is any.
"""

from collections.abc import Callable
from typing import Any

_ROWS = {"columns": "text(m)", "n": "float", "dropped": "count"}

KINDS = {
    "PCA": {
        **_ROWS,
        "mean mean_low scale column_variances": "float[m]",
        "components": "float[k,m]",
        "variances": "float[k]",
        "dropped_variances": "float[d]",
        "dropped_components": "float[o,m]?",
        "noise_limits": "float[l]?",
        "inliers": "bool[i]?",
        "rank imputed": "count",
        "centered converged": "bool",
        "scaled": "truth?",
        "ddof": "float",
        "route": "text",
        "residual angle_error": "float?",
    },
    "Diagnosis": {
        "columns": "text(m)",
        "t2 q": "float[r]",
        "contributions": "float[r,m]",
        "t2_limit q_limit alpha": "float",
    },
    "Rotation": {"columns": "text(m)", "loadings": "float[k,m]", "matrix": "float[k,k]"},
    "Bootstrap": {
        "columns": "text(m)",
        "variances": "float[2,k]",
        "loadings": "float[2,k,m]",
        "level": "float",
        "resamples": "count",
    },
    "Scatter": {**_ROWS, "rows": "count", "mean mean_low grain": "float[m]", "root": "float[r,m]"},
    "Flat": {
        **_ROWS,
        "point point_low spreads": "float[m]",
        "basis": "float[d,m]",
        "normals": "float[c,m]",
        "unique": "bool",
        "inliers": "bool[i]?",
    },
    "Zone": {"width least_squares_width": "float", "flat": "Flat"},
    "Planes": {
        "columns": "text(3)",
        "points normals variances": "float[p,3]",
        "counts": "count[p]",
        "groups": "label(p)?",
    },
    "Regression": {
        **_ROWS,
        "method": "text",
        "responses": "text(q)",
        "k": "count",
        "coefficients": "float[m,*]",
        "intercept residual_sd r_squared response_mean": "float[*]",
        "mean mean_low": "float[m]",
        "sensitivity": "float[m,k]",
        "has_intercept": "bool",
        "cv_rmse": "float[c,*]?",
        "folds": "count?",
    },
    "StraightLine": {
        "method response": "text",
        "columns": "text(1)",
        "n dropped": "count",
        "slope slope_error pivot height height_error mswd": "float",
    },
    "Relations": {
        **_ROWS,
        "relations": "Relation(r)",
        "tolerance nearest": "float",
        "too_few_rows": "bool",
    },
    "Relation": {
        "target": "text",
        "coefficients std_errors": "float{}",
        "intercept intercept_error residual_sd tightness": "float",
        "exact": "bool",
    },
    "NeuralPCA": {
        "k seed": "count",
        "rule missing": "text",
        "memory": "count?",
        "scale": "truth?",
        "rate": "float?",
        "tolerance": "float",
        "experience": "Experience?",
    },
    "Experience": {
        "columns": "text(m)",
        "first_rows": "float[w,m]",
        "dropped epochs": "count",
        "progress": "Progress?",
        "checked": "PCA?",
    },
    "Progress": {
        "layer": "Layer",
        "checkpoint snapshot_due": "count",
        "snapshots": "float[2,k,m]",
        "curve": "float[c,3]",
    },
    "Layer": {
        "seen": "count",
        "moments": "float[4,m]",
        "weights frame": "float[p,m]",
        "lateral outputs": "float[p,p]",
        "power": "float[p]",
    },
    "Validation": {
        "scheme": "text",
        "samples replicates": "float",
        "noise serial_correlation": "float[*]",
        "rows": "count[v]",
        "measured residuals": "float[v,*]",
        "bad_fits": "OddRow(b)",
        "high_leverage": "OddRow(h)",
        "ignored": "count",
        "chose_k plain": "bool",
    },
    "Round": {
        **_ROWS,
        "kind": "text",
        "point point_low": "float[m]",
        "radius half_angle rms": "float",
        "direction": "float[m]?",
        "error_root": "float[_,_]",
        "inliers": "bool[i]?",
        "farthest sigma": "float?",
    },
    "Segmentation": {"columns": "text(m)", "planes": "Flat(p)", "labels": "count[r]"},
    "BadCell": {"row": "count", "label": "text?", "columns": "text(_)"},
    "Episode": {
        "start end alarms": "count",
        "start_label end_label": "text?",
        "peak": "float",
        "columns equations": "float{}",
    },
    "Check": {
        "n odd empty": "count",
        "gaps unchecked": "float{}",
        "t2_limit q_limit alpha": "float",
        "episodes": "Episode(e)",
        "label": "text?",
        "trace": "float[p,3]",
        "trace_labels": "label(p)",
    },
    "OddRow": {"row": "count", "label": "text?", "size": "float"},
    "Domain": {
        "directions loadings": "float[m,k]",
        "units": "float[m]",
        "laws": "float[2,2]",
        "samples": "float",
    },
    "Evaluation": {
        "responses": "text(q)",
        "n dropped outside": "count",
        "rmse bias sep slope coverage": "float[*]",
        "residuals": "float[r,*]",
        "level": "float",
    },
    "Sketch": {"seen": "count", "origin sums squares": "float[m]", "probes products": "float[s,m]"},
}

# Fields that a file may lack. They stand beside the others, where an older release passes them by.
_STEPS = {"preprocess": "text(t)", "raw_columns": "text(u)"}
EXTRAS = {
    "PCA": {**_STEPS, "farthest": "float", "floors": "float[m]"},
    "Diagnosis": {"gaps": "count[m]", "equations": "text(e)", "residuals": "float[r,e]"},
    "Scatter": {"relative": "bool"},
    "Flat": {"farthest sigma": "float", "axes": "text(3)", "has_north": "bool"},
    "Zone": {"round": "Round", "held": "text"},
    "Regression": {
        **_STEPS,
        "sigma": "float",
        "vip": "float[m]",
        "validation": "Validation",
        "domain": "Domain",
    },
    "StraightLine": {"bounds": "float[l,5]", "stated": "label(3)"},
    "Relation": {"logarithmic": "bool", "simple": "text"},
    "Relations": {
        **_STEPS,
        "rule power_law": "text",
        "error_sd": "float{}",
        "residual_root": "float[r,r]",
        "bad_cells": "BadCell(b)",
        "bad_rows": "count",
    },
    "Progress": {"sketch": "Sketch"},
}

CRUCIAL = {"preprocess", "round"}
"""Passing these by would give wrong results, so they stand among the fields, and are refused."""

# What must hold between a kind's sizes and fields, beyond what the letters say.
LAWS: dict[str, Callable[[Any], bool]] = {
    "PCA": lambda s: (
        s.k + s.d <= s.m
        and (s.dropped_components is None or s.o == s.d == s.m - s.k)
        and (s.noise_limits is None or s.l <= s.k + s.d)
    ),
    "Flat": lambda s: s.d + s.c == s.m > s.d,
    "Regression": lambda s: (
        (s.coefficients.shape[1:] or (1,)) == (s.q,) and (s.cv_rmse is None or s.k < s.c)
    ),
    "Round": lambda s: (
        s.m in (2, 3)
        and s.error_root.shape[1] == 2 * s.m + 2
        and s.kind in ("circle", "sphere", "cylinder", "cone")
    ),
    "Relation": lambda s: s.coefficients.keys() == s.std_errors.keys(),
    "Sketch": lambda s: s.seen > 0 and 0 < s.s <= s.m,
    "Progress": lambda s: s.k <= s.p <= s.m and 0 < s.layer.seen < s.checkpoint,
}
