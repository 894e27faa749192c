"""The result of a principal component analysis."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from closefit.methods import checks
from closefit.methods.result import Result
from closefit.sources import Block, apply_to_rows
from closefit.sources.source import default_names
from closefit.types import Array, Data, Floats


@dataclass(frozen=True, repr=False, eq=False)
class PCA(Result):
    """The k leading principal components of n rows in m columns.

    Variances and components refer to the analysed columns, `(x - mean) / scale`.

    Attributes:
        columns: The names of the m columns.
        n: The number of rows fitted, or their total weight.
        dropped: The rows left out for a gap.
        mean: (m,) Zeros with `center=False`.
        mean_low: (m,) What float64 could not hold of the mean.
        scale: (m,) The standard deviations with `scale=True`, else ones.
        components: (k, m) Orthonormal rows.
        variances: (k,) Descending. A true zero is 0.0.
        dropped_variances: Those of the components that were found and not kept.
        column_variances: (m,) Those of the analysed columns.
        rank: How many variances are known not to be zero, kept or not.
        centered: Whether the mean was taken out.
        scaled: Whether the columns were standardised.
        ddof: Variances are sums of squares over n − ddof.
        route: How they were found: "scatter", "dual", "iterative" or "learned".
        residual: The largest ‖Rq − σ²q‖ / σ², where they were found by iteration.
        angle_error: For learned components, their estimated angle from the exact ones, in radians.
        converged: False if that is above the learner's tolerance.
    """

    columns: tuple[str, ...]
    n: float
    dropped: int
    mean: Floats
    mean_low: Floats
    scale: Floats
    components: Floats
    variances: Floats
    dropped_variances: Floats
    column_variances: Floats
    rank: int
    centered: bool
    scaled: bool
    ddof: float
    route: str
    residual: float | None = None
    angle_error: float | None = None
    converged: bool = True

    derived = ("k", "explained", "total_variance", "loadings", "learned")

    @property
    def k(self) -> int:
        """The number of components kept."""
        return len(self.variances)

    @property
    def learned(self) -> bool:
        """Whether a `NeuralPCA` found the components, so that they are approximate."""
        return self.route == "learned"

    @property
    def names(self) -> tuple[str, ...]:
        """PC1, PC2, …"""
        return default_names(self.k, "PC")

    @property
    def total_variance(self) -> float:
        """The sum of all variances, kept or not."""
        return float(self.column_variances.sum())

    @property
    def explained(self) -> Floats:
        """(k,) Each component's share of the total variance."""
        return self.variances / (self.total_variance or 1.0)

    @property
    def loadings(self) -> Floats:
        """(k, m) The components times their standard deviations."""
        return self.components * np.sqrt(self.variances)[:, None]

    def first(self, k: int) -> Self:
        """The same model with only its first k components."""
        k = checks.whole_number("k", k, 0, self.k)
        dropped = np.concatenate([self.variances[k:], self.dropped_variances])
        return replace(
            self,
            components=self.components[:k],
            variances=self.variances[:k],
            dropped_variances=dropped,
        )

    def covariance(self) -> Floats:
        """(m, m) The sum of σ²qqᵀ over the kept components: correlations if scaled."""
        return self.loadings.T @ self.loadings

    def transform(self, data: Data, whiten: bool = False) -> Data:
        """(n, k) The scores of each row, held as `data` is.

        Args:
            data: Rows with the model's columns.
            whiten: Give each score a variance of 1, or the value 0 where it has none.
        """
        return apply_to_rows(
            data, self.columns, lambda b: self.scores_of(b, whiten), self.names, compact=True
        )

    def reconstruct(self, scores: Data, whiten: bool = False) -> Data:
        """(n, m) The rows that have these scores, in the data's units."""
        return apply_to_rows(
            scores, self.names, lambda b: self.rows_of(b.floats(), whiten), self.columns
        )

    def scores_of(self, block: Block, whiten: bool = False) -> Array:
        """`transform` for one block."""
        scores = block.project(self.mean, self.mean_low, self._directions)
        return scores * self.whitening if whiten else scores

    @cached_property
    def _directions(self) -> Floats:
        return np.ascontiguousarray((self.components / self.scale).T)

    def rows_of(self, scores: Array, whiten: bool = False) -> Array:
        """`reconstruct` for one array."""
        axes = (self.loadings if whiten else self.components) * self.scale
        return scores @ axes + self.mean_low + self.mean

    @property
    def whitening(self) -> Floats:
        """(k,) One over each standard deviation, and 0 where that is 0."""
        deviations = np.sqrt(self.variances)
        return np.divide(1, deviations, where=deviations > 0, out=np.zeros(self.k))
