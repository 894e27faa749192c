"""`pca`: checks what is asked, and finds the spectrum that answers it."""

import itertools
from dataclasses import replace
from functools import cache
from typing import Any, Literal

import numpy as np

from closefit import arguments
from closefit.engine import Request, Spectrum, complete, decompose, nonzero, orient
from closefit.errors import ClosefitError, counted, option
from closefit.runtime.memory import TooLarge
from closefit.sources import Source
from closefit.transforms import Steps
from closefit.types import Columns, Data, Missing
from .. import checks
from ..preprocessing import open_preprocessed, saved_steps
from ..robust import robust_rows
from .count import count_above_noise
from .filling import check_fillable
from .imputing import spectrum_with_gaps, supports_covariance
from .result import PCA


def pca(
    data: Data,
    k: int | Literal["auto", "all"] | None = None,
    *,
    variance: float | None = None,
    scale: bool = False,
    center: bool = True,
    ddof: float = 1,
    weights: Data = None,
    columns: Columns = None,
    exclude: Columns = None,
    missing: Missing | Literal["impute"] = "drop",
    robust: bool = False,
    preprocess: Steps = None,
) -> PCA:
    """Finds the principal components of the rows (Pearson, 1901; Hotelling, 1933).

    Args:
        data: n rows of m columns. Text columns are labels and take no part.
        k: How many components to keep; None or "all" for the smaller of n and m; "auto"
            for those that stand out from noise.
        variance: Instead of `k`: keep the fewest that hold this share of the variance.
        scale: Divide each column by its standard deviation.
        center: Take the mean out first.
        ddof: Divide sums of squares by n − ddof.
        weights: One per row, or the name of a column. Whole numbers count a row so many times;
            any others only compare the rows.
        columns: The columns to use, by name or position.
        exclude: Columns to leave out.
        missing: For a row with a gap: "drop" it, raise an "error", or "impute" the gap.
        robust: Fit only the rows that belong together, even if nearly half do not.
        preprocess: A step, or a list of them, for each row now and whenever the model is used:
            "snv", "log", "clr", or "savgol:11,2,1" with the window, order and derivative.

    Returns:
        The components, their variances and the mean.

    Raises:
        ClosefitError: If a column is not there, or too few complete rows are left, `k` is too
            large, or the work would not fit in memory.

    Examples:
        >>> cf.pca("examples/penguins.csv", 2, scale=True).explained.round(3)
        array([0.688, 0.193])
    """
    arguments.one_of("missing", missing, ("drop", "error", "impute"))
    rule: Missing = "drop" if missing == "impute" else missing
    source, steps = open_preprocessed(data, preprocess, columns, exclude, weights, rule)
    k = None if k == "all" else k
    count = checked_request(k, variance, len(source.columns))
    request = Request(centred=bool(center), standardised=bool(scale), leading=count)
    treatment: dict[str, Any] = {}
    if robust:
        if missing == "impute" or not center:
            raise ClosefitError(
                f"{option('robust')} needs centred rows without gaps. Drop the other option."
            )
        source, inliers, excess = robust_rows(source, count, bounded=True, standardised=bool(scale))
        treatment = {"inliers": inliers, "farthest": float(excess) if excess > 1 else 0.0}
    if missing == "impute":
        check_fillable(steps)
        spectrum, imputed, converged, floors = spectrum_with_gaps(source, request)
        treatment = {"imputed": imputed, "converged": converged, "floors": floors}
    else:
        spectrum = spectrum_for(source, request, variance)
    if steps.steps:
        spectrum, treatment = (
            _without_rounding(spectrum, source),
            {**treatment, **saved_steps(steps)},
        )

    model = model_for(spectrum, source, request, variance, ddof)
    if (notes := source.schema.notes()) or treatment:
        model = replace(model, notes=notes, **treatment)
    return above_noise(model) if k == "auto" else model


def model_for(
    spectrum: Spectrum, source: Source, request: Request, share: float | None, ddof: float
) -> PCA:
    """As many components as were requested, or as hold a share of the variance."""
    checks.divisor(spectrum.centroid, ddof, source)
    count, most = (
        request.leading if share is None else _count_for_share(spectrum, share),
        _available(spectrum),
    )
    count = most if count is None else _checked_count(count, most, "usable row", least=0)
    return model_of(spectrum, source.columns, request, count, ddof)


def above_noise(model: PCA) -> PCA:
    """A model that has all its components, cut to those that stand out from noise."""
    count, limits = count_above_noise(
        model.variances, model.components, model.n - model.centered, model.scaled
    )
    return replace(model.first(count), noise_limits=limits)


def checked_request(k: object, variance: float | None, width: int) -> int | None:
    arguments.not_both(k=k, variance=variance)
    if variance is not None:
        arguments.share("variance", variance, or_all=True)
    if isinstance(k, str):
        arguments.one_of("k", k, ["auto", "all"])
    return None if k is None or k == "auto" else _checked_count(k, width, "column")


def spectrum_for(source: Source, request: Request, share: float | None) -> Spectrum:
    """Where all components cannot fit, a share is reached by asking for more and more."""
    try:
        return decompose(source, request, allow_single=True)
    except TooLarge:
        if share is None or share == 1:
            raise
    for doublings in itertools.count():
        spectrum = decompose(source, request._replace(leading=16 << doublings))
        if np.square(spectrum.singular / spectrum.size).sum() >= share:
            break
    return spectrum


def _without_rounding(spectrum: Spectrum, source: Source) -> Spectrum:
    """Rows that a step made sum to zero do so only up to rounding, which is no component."""
    if len(spectrum.vectors) != len(spectrum.singular) or spectrum.later:
        return spectrum
    noise = np.abs(spectrum.vectors) @ spectrum.storage_noise(source.schema.epsilon)
    return spectrum.without_noise(spectrum.singular <= 10 * noise)


def _checked_count(k: object, most: int, noun: str, least: int = 1) -> int:
    if isinstance(k, float) and 0 < k < 1:
        raise ClosefitError(f"k is a count. For a share, give {option('variance', k)}.")
    if type(k) is int and least <= k <= most:
        return k
    return arguments.whole_number("k", k, least, most, f" with {counted(most, noun)}")


def _count_for_share(spectrum: Spectrum, share: float) -> int:
    if share == 1 or not spectrum.rank:
        return spectrum.rank
    held = np.cumsum(np.square(spectrum.singular / spectrum.size))
    return min(int(np.searchsorted(held, share * (1 - 1e-12))) + 1, spectrum.rank)


def model_of(
    spectrum: Spectrum, columns: tuple[str, ...], request: Request, k: int, ddof: float
) -> PCA:
    """The first k components of a spectrum, as a result."""
    centroid, width = spectrum.centroid, len(columns)
    root_dof = np.sqrt(checks.divisor(centroid, ddof))
    if request.standardised:  # the spectrum is then that of the correlation matrix
        scale, deviations = nonzero(spectrum.norms / root_dof), spectrum.singular
        spreads = np.sign(spectrum.norms)
    else:
        scale, deviations = np.ones(width), spectrum.singular / root_dof
        spreads = spectrum.norms / root_dof
    variances = np.concatenate([checks.squares(deviations), np.zeros(max(k - len(deviations), 0))])
    available, components = _available(spectrum), spectrum.vectors
    rest: dict[str, Any] = {"dropped_variances": variances[k:available], "rank": spectrum.rank}
    if later := spectrum.later:
        divisor, every = 1.0 if request.standardised else root_dof, cache(later)
        rest = {
            "dropped_variances": lambda: np.square(every()[k:available] / divisor),
            "rank": lambda: int(np.count_nonzero(every())),
        }
    whole = components.shape == (width, width) and supports_covariance(centroid.rows, width)
    if spectrum.route == "scatter" and centroid.rows <= width and spectrum.rank + 1 < width:
        components = components[: spectrum.rank]  # the rest is arbitrary, so make it repeatable
    if len(components) > k and not whole:
        components = components[:k].copy()
    elif len(components) < k:
        components = np.vstack([components, complete(components, k)])
    components = orient(components)
    return PCA(
        columns=columns,
        n=centroid.n,
        dropped=centroid.dropped,
        mean=centroid.high if request.centred else np.zeros(width),
        mean_low=centroid.low if request.centred else np.zeros(width),
        scale=scale,
        components=components[:k],
        variances=variances[:k],
        column_variances=np.square(spreads),
        centered=request.centred,
        scaled=request.standardised,
        ddof=ddof,
        route=spectrum.route,
        residual=spectrum.residual,
        dropped_components=components[k:] if whole else None,
        **rest,
    )


def _available(spectrum: Spectrum) -> int:
    """min(n, m), where whole weights count as rows unless the data is very wide."""
    centroid = spectrum.centroid
    n = centroid.n if spectrum.route == "scatter" else centroid.rows
    return min(n, len(spectrum.norms))
