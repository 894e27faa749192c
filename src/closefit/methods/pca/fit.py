"""`pca`: checks what is asked, and finds the spectrum that answers it."""

import itertools
from dataclasses import replace
from typing import Literal

import numpy as np

from closefit import arguments
from closefit.engine import Request, Spectrum, decompose
from closefit.errors import ClosefitError, counted, option
from closefit.inputs import open_rows
from closefit.methods import checks
from closefit.methods.pca.assembly import available, model_of
from closefit.methods.pca.count import count_above_noise
from closefit.methods.pca.imputing import spectrum_with_gaps
from closefit.methods.pca.result import PCA
from closefit.methods.robust import robust_rows
from closefit.runtime.memory import TooLarge
from closefit.sources import Source
from closefit.types import Columns, Data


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
    missing: str = "drop",
    robust: bool = False,
) -> PCA:
    """Finds the principal components of the rows.

    Args:
        data: n rows of m columns. Text columns are labels and take no part.
        k: How many components to keep; None or "all" for the smaller of n and m; "auto"
            for those that stand out from noise.
        variance: Instead of `k`: keep the fewest that hold this share of the variance.
        scale: Divide each column by its standard deviation.
        center: Take the mean out first.
        ddof: Divide sums of squares by n − ddof.
        weights: One per row, or the name of a column. Weight 2 counts a row twice.
        columns: The columns to use, by name or position.
        exclude: Columns to leave out.
        missing: For a row with a gap: "drop" it, raise an "error", or "impute" the gap.
        robust: Fit only the rows that belong together, even if nearly half do not.
    """
    arguments.one_of("missing", missing, ("drop", "error", "impute"))
    source = open_rows(data, columns, exclude, weights, "drop" if missing == "impute" else missing)
    k = None if k == "all" else k
    count = _checked_request(k, variance, len(source.columns))
    request = Request(centred=bool(center), standardised=bool(scale), leading=count)
    inliers, imputed, converged = None, 0, True
    if robust:
        if missing == "impute" or not center:
            raise ClosefitError(
                f"{option('robust')} needs centred rows without gaps. Drop the other option."
            )
        source, inliers = robust_rows(source, count, bounded=True, standardised=bool(scale))
    if missing == "impute":
        spectrum, imputed, converged = spectrum_with_gaps(source, request)
    else:
        spectrum = _spectrum(source, request, variance)

    checks.degrees_of_freedom(spectrum.centroid, ddof)
    if scale:
        checks.refuse_constant(source.columns, spectrum.norms, spectrum.centroid.high)
    if variance is not None:
        count = _count_for_share(spectrum, variance)
    most = available(spectrum)
    count = most if count is None else _checked_count(count, most, "usable row", least=0)
    model = model_of(spectrum, source.columns, request, count, ddof)
    if robust or missing == "impute":
        model = replace(model, inliers=inliers, imputed=imputed, converged=converged)
    return above_noise(model) if k == "auto" else model


def above_noise(model: PCA) -> PCA:
    """A model that has all its components, cut to those that stand out from noise."""
    count, limits = count_above_noise(
        model.variances, model.components, model.n - model.centered, model.scaled
    )
    return replace(model.first(count), noise_limits=limits)


def _checked_request(k: object, variance: float | None, width: int) -> int | None:
    """The count that is asked for, if one is."""
    arguments.not_both(k=k, variance=variance)
    if variance is not None:
        arguments.share("variance", variance, or_all=True)
    if isinstance(k, str):
        arguments.one_of("k", k, ["auto", "all"])
    return None if k is None or k == "auto" else _checked_count(k, width, "column")


def _spectrum(source: Source, request: Request, share: float | None) -> Spectrum:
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


def _checked_count(k: object, most: int, noun: str, least: int = 1) -> int:
    if isinstance(k, float) and 0 < k < 1:
        raise ClosefitError(f"k is a count. For a share, give {option('variance', k)}.")
    return arguments.whole_number("k", k, least, most, f" with {counted(most, noun)}")


def _count_for_share(spectrum: Spectrum, share: float) -> int:
    if share == 1 or not spectrum.rank:
        return spectrum.rank
    held = np.cumsum(np.square(spectrum.singular / spectrum.size))
    return min(int(np.searchsorted(held, share * (1 - 1e-12))) + 1, spectrum.rank)
