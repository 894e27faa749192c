"""scikit-learn's `PCA` on closefit, with `partial_fit`. Needs the extra `sklearn`."""

from numbers import Integral
from typing import Any, Self

import numpy as np

import closefit as cf
from closefit.engine import Centroid, Factor, Spectrum, tuning
from closefit.engine.gram.batches import Batches, Stage
from closefit.engine.gram.preconditioner import Preconditioner
from closefit.engine.gram.products import Products
from closefit.engine.select import SINGLE_WIDTH
from closefit.errors import needs_extra
from closefit.inputs import open_rows, open_source
from closefit.methods.pca.count import most_likely_count
from closefit.sources import as_numbers, default_names
from closefit.types import Data

with needs_extra("sklearn"):
    from sklearn import decomposition
    from sklearn.utils.validation import check_is_fitted, validate_data

_SPARSE = ["csr", "csc", "coo"]
_FITTED = (
    "model_",
    "components_",
    "explained_variance_",
    "explained_variance_ratio_",
    "singular_values_",
    "mean_",
    "n_components_",
    "n_samples_",
    "noise_variance_",
)


class PCA(decomposition.PCA):  # type: ignore[misc]
    """A drop-in for `sklearn.decomposition.PCA`, with weights and an exact `partial_fit`.

    Args:
        n_components: A count, a share of the variance, "mle", or None for all.
        whiten: Give each score a variance of 1.
        copy: Needless: the input is never copied or changed.
        svd_solver: Needless, as are `tol`, `iterated_power`, `n_oversamples`,
            `power_iteration_normalizer`, `random_state` and `batch_size`. They are accepted and
            ignored: closefit picks its own route, and its answer is accurate and repeatable.

    Attributes:
        model_: The `closefit.PCA` behind scikit-learn's attributes.
    """

    def __init__(
        self,
        n_components: float | str | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
        batch_size: int | None = None,
    ) -> None:
        super().__init__(
            n_components,
            copy=copy,
            whiten=whiten,
            svd_solver=svd_solver,
            tol=tol,
            iterated_power=iterated_power,
            n_oversamples=n_oversamples,
            power_iteration_normalizer=power_iteration_normalizer,
            random_state=random_state,
        )
        self.batch_size = batch_size

    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Fits the components of X. Weights mean what they do in `closefit.pca`."""
        self._batches: Batches | None = None
        self._publish(self._checked(X, first=True), sample_weight)
        self.n_samples_seen_ = self.n_samples_
        return self

    def partial_fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Adds rows. The result is that of one `fit` to all rows so far, whatever the batches."""
        before = vars(self).get("_batches")
        if before is None and "model_" in vars(self):
            raise cf.ClosefitError(
                "partial_fit cannot go on exactly from a fit to so many columns. "
                "Use partial_fit for the first batch too."
            )
        rows = open_rows(self._checked(X, first=before is None), weights=sample_weight)
        batches = Batches.of(rows) if before is None else before.plus(rows)
        _refuse_gaps(batches.dropped)
        self._batches, self.n_samples_seen_ = batches, batches.n
        for name in _FITTED:
            self.__dict__.pop(name, None)
        return self

    def __getattr__(self, name: str) -> Any:
        # Solving waits until a result is read, so a run of batches pays for it once.
        if name in _FITTED and (batches := vars(self).get("_batches")):
            self._publish(self._scatter_of(batches), None)
            return vars(self)[name]
        raise AttributeError(f"'PCA' object has no attribute '{name}'")

    def __getstate__(self) -> dict[str, Any]:
        """The batches are pickled as a `Scatter`, whose form is versioned."""
        state = dict(vars(self))
        if batches := state.pop("_batches", None):
            state["_scatter"] = self._scatter_of(batches)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if scatter := self.__dict__.pop("_scatter", None):
            self._batches = Batches.of(open_source(scatter))
        elif state.get("_batches") is not None:
            self._batches = _migrated(state["_batches"])

    def _scatter_of(self, batches: Batches) -> cf.Scatter:
        width = self.n_features_in_
        return cf.Scatter._from(batches.factor, default_names(width), np.zeros(width))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support, tags.input_tags.sparse = False, True
        return tags

    def fit_transform(self, X: Data, y: Data = None, sample_weight: Data = None) -> Data:
        """The same as `fit` and then `transform`."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def transform(self, X: Data) -> Data:
        """The scores of each row."""
        check_is_fitted(self)
        X = validate_data(self, _unmasked(X), accept_sparse=_SPARSE, reset=False)
        dtype = np.result_type(self._dtype, _float_type(X))
        return self.model_.transform(X, self.whiten).astype(dtype, copy=False)

    def _checked(self, X: Data, first: bool) -> Data:
        self._validate_params()
        # Gaps and infinities show in closefit's sums, so they need no pass of their own.
        X = validate_data(
            self, _unmasked(X), accept_sparse=_SPARSE, ensure_all_finite=False, reset=first
        )
        if first:
            self._dtype = _float_type(X)
        return X

    def _publish(self, data: Data, weights: Data) -> None:
        """Fits, and sets scikit-learn's attributes."""
        wanted, width = self.n_components, self.n_features_in_
        count = int(wanted) if isinstance(wanted, Integral) else None
        single_row = weights is None and getattr(data, "shape", (0,))[0] == 1
        # Few columns give all components at little cost, and `partial_fit` can go on from those.
        narrow = width <= (tuning.DUAL_WIDTH if self._dtype is np.float64 else SINGLE_WIDTH)
        share = float(wanted) if isinstance(wanted, float | np.floating) else None
        options = {"weights": weights, "ddof": 0 if single_row else 1}
        if not narrow:
            options |= {"k": count or None, "variance": share}
        model = cf.pca(data, **options)
        _refuse_gaps(model.dropped)
        if narrow and weights is not None:  # a model does not keep the size of its weights
            self._batches = Batches.of(open_rows(data, weights=weights))
        elif narrow and not isinstance(data, cf.Scatter):
            self._batches = Batches(_summary_of(model))
        if wanted == "mle":
            count = most_likely_count(model)
        elif share and narrow:
            count = int(np.count_nonzero(np.cumsum(model.explained) <= share)) + 1
        self.model_ = model = model if count is None else model.first(count)

        dropped = min(model.n, len(model.columns)) - model.k
        if model.residual is None:
            left = model.dropped_variances.sum()
        else:  # iteration finds only the leading variances
            left = model.total_variance - model.variances.sum()
        self.noise_variance_ = self._dtype(max(left, 0.0) / dropped if dropped > 0 else 0.0)
        self.components_ = model.components.astype(self._dtype)
        self.explained_variance_ = model.variances.astype(self._dtype)
        self.explained_variance_ratio_ = model.explained.astype(self._dtype)
        self.singular_values_ = np.sqrt(model.variances * (model.n - 1)).astype(self._dtype)
        self.mean_ = model.mean.astype(self._dtype)
        self.n_components_, self.n_samples_ = model.k, model.n


def _summary_of(model: cf.PCA) -> Factor:
    """The summary of the rows behind a model with all its components."""
    centroid = Centroid(int(model.n), float(model.n), 0, model.mean, model.mean_low)
    return Factor(centroid, model.loadings[: model.rank] * np.sqrt(model.n - model.ddof))


def _migrated(old: Any) -> Batches:
    """The batches in a pickle of 0.2.0, whose classes arrive as `saving.pickles.Relic`s."""
    if old.pending is None:
        return Batches(old.settled)
    transform, thin, pilot, budget = old.aimed  # its fields have other names, in the same order
    by = Preconditioner(*vars(transform).values())._replace(thin=thin)
    stage = Stage(by, Spectrum(*list(vars(pilot).values())[:5]), budget)
    return Batches(old.settled, stage, Products(*old.pending))


def _unmasked(X: Data) -> Data:
    """scikit-learn would take the values under a mask. As NaN, they are refused."""
    rows = X if isinstance(X, list | tuple) else [X]
    return as_numbers(X) if any(map(np.ma.is_masked, rows)) else X


def _float_type(X: Data) -> Any:
    return np.float32 if X.dtype == np.float32 else np.float64


def _refuse_gaps(dropped: int) -> None:
    if dropped:
        raise cf.ClosefitError(
            f"X contains NaN in {dropped:,} rows. Impute or drop them first, or use closefit.pca."
        )
