"""`relations`: an eigenvalue at or near zero is an equation that the rows obey."""

import math
from collections.abc import Sequence

import numpy as np

from closefit import arguments
from closefit.engine import Request, Spectrum, blas_for, decompose
from closefit.inputs import open_rows
from closefit.types import Columns, Data, Floats
from .result import Relation, Relations
from .search import Equation, Search

_BY_CHANCE = 1e-3


def relations(
    data: Data,
    *,
    tolerance: float = 0.05,
    weights: Data = None,
    columns: Columns = None,
    exclude: Columns = None,
    missing: str = "drop",
) -> Relations:
    """Finds short, independent linear equations that the rows obey (Hawkins, 1973).

    Args:
        data: n rows of m columns, all taken to be noisy.
        tolerance: An equation counts if it leaves a standard deviation below this, with the
            columns standardised and the coefficients of unit length.

    The other arguments mean what they do in `pca`.
    """
    tolerance = arguments.share("tolerance", tolerance)
    source = open_rows(data, columns, exclude, weights, missing)
    spectrum = decompose(source, Request(standardised=True))
    centroid, varying = spectrum.centroid, spectrum.norms > 0
    width, rows = int(varying.sum()), centroid.rows
    found = [
        Relation(source.columns[j], {}, {}, float(centroid.high[j]), 0.0, 0.0, 0.0, True)
        for j in np.flatnonzero(~varying & (rows > 2)).tolist()
    ]

    chance = _tightness_by_chance(rows, width)
    count, nearest = 0, math.nan
    if chance and width > 1:
        own = ~spectrum.vectors[:, ~varying].any(axis=1)  # not the axis of a constant column
        singular, vectors = spectrum.singular[own], spectrum.vectors[own][:, varying]
        count = int(np.count_nonzero(singular < min(tolerance, chance)))
        nearest = float(singular[-count - 1]) if count < width - 1 else math.nan
    if count:
        noise = spectrum.storage_noise(source.schema.epsilon)[varying]
        with blas_for(width):
            search = Search(singular, vectors, noise, count, centroid.n, tolerance)
            equations = search.shortest()
        positions, targets = np.flatnonzero(varying), set[str]()
        # Those with the clearest claim to a column choose their target first.
        for equation in sorted(equations, key=lambda e: -round(np.abs(e.weights).max(), 2)):
            placed = equation._replace(support=positions[equation.support])
            found.append(_solved(placed, spectrum, source.columns, source.schema.epsilon, targets))
            targets.add(found[-1].target)
    found.sort(key=lambda relation: (relation.tightness, len(relation.coefficients)))
    return Relations(
        relations=tuple(found),
        columns=source.columns,
        n=centroid.n,
        dropped=centroid.dropped,
        tolerance=tolerance,
        nearest=nearest,
        too_few_rows=chance < tolerance,
        notes=source.schema.notes(),
    )


def _tightness_by_chance(rows: float, width: int) -> float:
    """What unrelated columns stay above, by the bound of Chen and Dongarra (2005)."""
    spare = rows - width
    if spare < 2:
        return 0.0
    return math.exp((math.log(_BY_CHANCE) + math.lgamma(spare + 1)) / spare) / (rows - 1)


def _solved(
    equation: Equation, spectrum: Spectrum, columns: Sequence[str], epsilon: Floats, taken: set[str]
) -> Relation:
    """An equation in the data's units, solved for the column that weighs most in it."""
    support, weights, spread, perturbation = equation
    names, n = [columns[j] for j in support], spectrum.centroid.n
    norms = spectrum.norms[support] / math.sqrt(spectrum.centroid.mean_weight)
    means = spectrum.centroid.high[support]
    # A total outweighs its parts. Among equals, the derived column usually comes last.
    claims = np.abs(weights) * [0.3 if name in taken else 1 for name in names]
    target = int(np.flatnonzero(claims >= 0.97 * claims.max())[-1])

    to_units = norms[target] / norms / weights[target]
    coefficients = -weights * to_units
    residual_sd = spread / abs(weights[target]) * norms[target] / math.sqrt(n - len(names))
    tilts = perturbation - np.outer(perturbation[:, target], weights / weights[target])
    errors = tilts / norms * residual_sd
    intercept = -float(coefficients @ means)
    rounding = np.abs(coefficients) @ (spectrum.storage_noise(epsilon)[support] * norms)
    if not spread and abs(intercept) < 100 * rounding / math.sqrt(n):
        intercept = 0.0
    others = [j for j in range(len(names)) if j != target]
    return Relation(
        target=names[target],
        coefficients={names[j]: float(coefficients[j]) for j in others},
        std_errors={names[j]: math.hypot(*errors[:, j]) for j in others},
        intercept=intercept,
        intercept_error=math.hypot(residual_sd / math.sqrt(n), *errors @ means),
        residual_sd=float(residual_sd),
        tightness=spread,
        exact=not spread,
    )
