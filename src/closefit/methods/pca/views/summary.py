"""The summary of a `PCA`."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from closefit.display.document import Document, Grid, Part
from closefit.display.numbers import fixed, interval, number, percent
from closefit.display.wording import MOST_COMPONENTS, MOST_ROWS, first_of, left_out, set_aside, size
from closefit.errors import counted, option
from closefit.sources import default_names
from closefit.types import Floats
from ...checks import constant_columns
from ...preprocessing import account_of
from ..imputing import supports_covariance
from ..scree import has_step_after

if TYPE_CHECKING:
    from ..bootstrap import Bootstrap
    from ..result import PCA
    from ..rotation import Rotation

_MOST_INTERVALS = 4


def summary(model: "PCA") -> Document:
    form = (", scaled" if model.scaled else "") + ("" if model.centered else ", not centred")
    tables = [variance_table(model), component_table(model)] if model.k else []
    parts: list[Part] = [*treatment(model), *tables, *evidence(model), *remarks(model)]
    return Document(f"Principal components of {size(model.n, len(model.columns))}{form}", parts)


def treatment(model: "PCA") -> list[str]:
    """What was done to the rows, and about gaps and outliers."""
    notes = left_out(model.dropped)
    if model.dropped > 0.05 * (model.n + model.dropped) and not (model.learned or model.imputed):
        notes[0] += f" To fit on their other cells too, use {option('missing', 'impute')}."
    if model.imputed:
        notes.append(f"Filled in fitting: {counted(model.imputed, 'gap')}.")
        if not model.converged:
            uses_k = not supports_covariance(model.n, len(model.columns))
            remedy = "try fewer components" if uses_k else "look for outliers in the rows with gaps"
            notes[-1] += f" The fills had not settled: {remedy}."
    how_far = f"at {number(model.farthest, 3)} times the limit" if model.farthest else ""
    return (
        account_of(model._steps) + notes + set_aside(model.inliers, model.dropped, "row", how_far)
    )


def standing_out(model: "PCA") -> str:
    """How many components are more than noise, for a count that was chosen."""
    if not model.k:
        return "No component stands out from noise"
    if _is_unclear(model):
        return f"There is no clear count, but the scree levels off after {model.k}"
    return f"{counted(model.k, 'component stands', 'components stand')} out from noise"


def _exceeds_white_noise(model: "PCA") -> bool:
    """Whether the first component that was not kept does."""
    limits, k = model.noise_limits, model.k
    return limits is not None and len(limits) > k and bool(model.all_variances[k] > limits[k])


def _is_unclear(model: "PCA") -> bool:
    return _exceeds_white_noise(model) and not has_step_after(model.all_variances, model.k)


def evidence(model: "PCA") -> list[Part]:
    """Why so many components were kept, where the count was chosen."""
    limits = model.noise_limits
    if limits is None:
        return []
    variances = model.all_variances
    rows = [
        [f"PC{j + 1}", number(variances[j], 4), number(limits[j], 4)]
        for j in range(max(len(limits) - 6, 0), len(limits))
    ]
    parts: list[Part] = [Grid(["", "variance", "most from noise"], rows, standing_out(model))]
    if _is_unclear(model):
        parts.append(
            "The variances exceed white noise and fade with no clear step, so signal cannot be "
            f"told from correlated noise. Judge by the loadings, and give {option('k', '…')}."
        )
    elif _exceeds_white_noise(model):
        parts.append(
            "Later components exceed white noise too, but fade with no step, "
            "as correlated noise does."
        )
    return parts


def variance_table(model: "PCA") -> Grid:
    shares, held = model.explained, np.cumsum(model.explained)
    rows = [
        [name, number(variance), number(np.sqrt(variance)), percent(shares[j]), percent(held[j])]
        for j, (name, variance) in enumerate(
            zip(model.names[: MOST_ROWS // 2], model.variances, strict=False)
        )
    ]
    header = ["", "variance", "std dev", "share", "cumulative"]
    return Grid(header, rows, first_of("Variances", len(rows), model.k))


def component_table(model: "PCA") -> Grid:
    """The components by column name: where there are many columns, those that count most."""
    components = model.components[:MOST_COMPONENTS]
    caption = first_of("Components", len(components), model.k)
    weight = np.square(components).T @ model.explained[:MOST_COMPONENTS]
    shown = np.sort(np.argsort(-weight, kind="stable")[:MOST_ROWS])
    if len(shown) < len(model.columns):
        caption += f", for the {len(shown)} of {len(model.columns):,} columns that count most"
    rows = [[model.columns[j], *map(fixed, components[:, j])] for j in shown]
    return Grid(["", *model.names[:MOST_COMPONENTS]], rows, caption)


def remarks(model: "PCA") -> list[str]:
    """What a reader could easily miss in the tables."""
    notes = []
    width, variances = len(model.columns), model.variances
    if not model.rank:
        return ["The rows do not vary at all: the rank is 0, and no direction is a component."]
    if model.angle_error is not None:
        error = f"an estimated {number(np.degrees(model.angle_error), 2)}° from the exact ones"
        notes.append(f"These components were learned, and are {error}.")
        if not model.converged:
            notes[-1] += (
                " Learning has not converged: give it more rows or epochs in a mixed order, "
                "or a longer memory if it forgets."
            )
    if model.scaled:
        notes += constant_columns(model.columns, model.column_variances == 0)
    if zeros := int(np.count_nonzero(variances == 0)):
        notes.append(
            f"The rank is {model.rank}: {counted(zeros, 'variance is', 'variances are')} zero."
        )
    following = np.append(variances[1:], model.dropped_variances[:1])
    leading = variances[: len(following)]
    if (tied := (following > 0) & (following > leading * (1 - 1e-10))).any():
        j = int(tied.argmax())
        notes.append(f"PC{j + 1} and PC{j + 2} are tied: any rotation of the two would do as well.")
    largest = int(np.argmax(model.column_variances))
    share = model.column_variances[largest] / model.total_variance
    if not model.scaled and width > 1 and share > (0.9 if width > 2 else 0.98):
        notes.append(
            f'Column "{model.columns[largest]}" swamps the rest, with {percent(share)} of the '
            f"variance. If the columns have different units, use {option('scale')}."
        )
    return notes


def loading_table(
    columns: Sequence[str], prefix: str, cells: Iterable[list[str]], variances: list[str]
) -> Grid:
    """Loadings that were rotated or resampled, by column."""
    rows = [[name, *row] for name, row in zip(columns[:MOST_ROWS], cells, strict=False)]
    header = ["", *default_names(len(variances), prefix)]
    caption = first_of("Loadings", len(rows), len(columns))
    return Grid(header, [*rows, ["(variance)", *variances]], caption)


def bootstrap_summary(found: "Bootstrap") -> Document:
    def intervals(bounds: Floats, digits: int) -> list[str]:
        return [interval(pair, digits) for pair in bounds[:_MOST_INTERVALS]]

    cells = (intervals(of_column, 3) for of_column in found.loadings.T)
    table = loading_table(found.columns, "PC", cells, intervals(found.variances.T, 4))
    return Document(f"{percent(found.level)} intervals from {found.resamples:,} resamples", [table])


def rotation_summary(rotation: "Rotation") -> Document:
    loadings = rotation.loadings[:MOST_COMPONENTS].T
    cells = (list(map(fixed, of_column)) for of_column in loadings)
    variances = [number(variance, 4) for variance in rotation.variances[:MOST_COMPONENTS]]
    return Document("Varimax rotation", [loading_table(rotation.columns, "RC", cells, variances)])
