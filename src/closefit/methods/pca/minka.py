"""Minka's choice of dimension (2000): Laplace's approximation to the evidence for each k."""

import numpy as np

from closefit.errors import ClosefitError
from closefit.methods.pca.result import PCA


def most_likely_count(model: PCA) -> int:
    """The k from 1 to m − 1 with the most evidence, from a model with all components."""
    from scipy.special import gammaln

    n, m, values = model.n, len(model.columns), model.variances
    if n < m:
        raise ClosefitError(
            '"mle" needs at least as many rows as columns. Give a count or a share.'
        )
    if model.rank < m or m == 1:
        return model.rank
    k = np.arange(1, m)
    noise = np.cumsum(values[::-1])[-2::-1] / (m - k)
    halves = (m - k + 1) / 2
    prior = np.cumsum(gammaln(halves) - halves * np.log(np.pi) - np.log(2))
    likelihood = -n / 2 * (np.cumsum(np.log(values[:-1])) + (m - k) * np.log(noise))
    angles = m * k - k * (k + 1) / 2

    def log_gaps(gaps: np.ndarray) -> float:
        return float(np.log(np.maximum(gaps, np.finfo(float).tiny)).sum())

    # The Hessian has one factor for each pair of a kept component and a later one.
    curvature = (
        np.cumsum([log_gaps(values[i] - values[i + 1 :]) for i in k - 1])
        + np.cumsum([log_gaps(1 / values[i] - 1 / values[:i]) for i in k - 1])
        + (m - k)
        * np.array([log_gaps(1 / v - 1 / values[:i]) for i, v in zip(k, noise, strict=True)])
    )
    evidence = prior + likelihood + (angles + k) / 2 * np.log(2 * np.pi / n) - curvature / 2
    return int(k[np.argmax(evidence)])
