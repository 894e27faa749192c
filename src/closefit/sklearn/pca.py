"""scikit-learn's `PCA` on closefit, with `partial_fit`."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import decomposition
from sklearn.utils.validation import check_is_fitted

import closefit as cf
from closefit.engine import Factor, tuning
from closefit.engine.factor import tsqr
from closefit.engine.gram.batches import Batches
from closefit.engine.gram.wide_batches import WideBatches
from closefit.engine.select import SINGLE_WIDTH
from closefit.inputs import open_rows, open_source
from closefit.methods.pca.count import most_likely_count
from closefit.sources import Affine, default_names
from closefit.types import Data, Floats
from .checks import checked_rows, checked_scores, refuse_gaps, refuse_rows
from .summaries import migrated, summary_of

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
        self._check_parameters()
        self._batches: Batches | WideBatches | None = None
        self._publish(self._checked(X, first=True), sample_weight)
        self.n_samples_seen_ = self.n_samples_
        return self

    def partial_fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Adds rows. The result is that of one `fit` to all rows so far, whatever the batches."""
        self._check_parameters()
        before = vars(self).get("_batches")
        if before is None and "model_" in vars(self):
            raise cf.ClosefitError(
                "partial_fit cannot go on exactly from a fit to so many columns. "
                "Use partial_fit for the first batch too."
            )
        rows = open_rows(self._checked(X, first=before is None), weights=sample_weight)
        batches = Batches.of(rows, self._count) if before is None else before.plus(rows)
        refuse_gaps(batches.dropped)
        self._batches, self.n_samples_seen_ = batches, batches.n
        for name in _FITTED:
            self.__dict__.pop(name, None)
        return self

    def __getattr__(self, name: str) -> Any:
        # Solving waits until a result is read, so a run of batches pays for it once.
        if name in _FITTED and (batches := vars(self).get("_batches")):
            self._publish(self._scatter_of(batches.factor), None)
            return vars(self)[name]
        raise AttributeError(f"'PCA' object has no attribute '{name}'")

    def __getstate__(self) -> dict[str, Any]:
        """The batches are pickled as a `Scatter`, whose form is versioned."""
        state = dict(vars(self))
        if batches := state.pop("_batches", None):
            state["_scatter"] = self._scatter_of(batches.compact)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if scatter := self.__dict__.pop("_scatter", None):
            self._batches = Batches.of(open_source(scatter), self._count)
        elif state.get("_batches") is not None:
            self._batches = migrated(state["_batches"])

    def _scatter_of(self, factor: Factor) -> cf.Scatter:
        width = self.n_features_in_
        return cf.Scatter._from(factor, default_names(width), np.zeros(width))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support, tags.input_tags.sparse = False, True
        return tags

    def fit_transform(self, X: Data, y: Data = None, sample_weight: Data = None) -> Data:
        """The same as `fit` and then `transform`."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def transform(self, X: Data) -> Data:
        """The scores of each row."""
        self._require_fit()
        X = self._checked(X, first=False)
        axes, deviations = self.components_, np.sqrt(self.explained_variance_)
        if self.whiten:
            axes = axes / np.where(deviations > 0, deviations, np.inf)[:, None]
        return self._mapped(X, Affine(axes.T, self._mean(), with_gaps=refuse_rows))

    def inverse_transform(self, X: Data) -> Data:
        """The rows that have these scores."""
        self._require_fit()
        X, axes = checked_scores(X, len(self.components_)), self.components_
        if self.whiten:
            axes = axes * np.sqrt(self.explained_variance_)[:, None]
        return self._mapped(X, Affine(axes, offset=self._mean(), with_gaps=refuse_rows))

    def _require_fit(self) -> None:
        if "components_" not in vars(self):
            check_is_fitted(self)

    def _mean(self) -> tuple[Floats, Floats]:
        """With the digits that `mean_` cannot hold, unless it was edited."""
        mean, model = np.asarray(self.mean_), vars(self).get("model_")
        if model and model.mean.astype(mean.dtype).tobytes() == mean.tobytes():
            return model.mean, model.mean_low
        return mean, np.zeros(len(mean))

    def _mapped(self, X: Data, affine: Affine) -> Data:
        dtype = np.float32 if X.dtype == self.components_.dtype == np.float32 else np.float64
        names = default_names(affine.matrix.shape[1])
        return open_source(X).compact().apply(replace(affine, dtype=dtype), names, dtype)

    def _checked(self, X: Data, first: bool) -> Data:
        X = checked_rows(self, X, first)
        if first:
            self._dtype = np.float32 if X.dtype == np.float32 else np.float64
        return X

    @property
    def _count(self) -> int | None:
        return int(self.n_components) if isinstance(self.n_components, Integral) else None

    def _check_parameters(self) -> None:
        """By scikit-learn, unless they are the usual ones."""
        count, own = self.n_components, vars(self)
        usual = (count is None or (type(count) is int and count > 0)) and type(self.whiten) is bool
        if not (usual and all(own[name] is value for name, value in _IGNORED.items())):
            self._validate_params()

    def _publish(self, data: Data, weights: Data) -> None:
        """Fits, and sets scikit-learn's attributes."""
        wanted, width, count = self.n_components, self.n_features_in_, self._count
        single_row = weights is None and getattr(data, "shape", (0,))[0] == 1
        # With few columns a model has all its components, and `partial_fit` can go on from those.
        narrow = width <= (tuning.DUAL_WIDTH if self._dtype is np.float64 else SINGLE_WIDTH)
        share = float(wanted) if isinstance(wanted, float | np.floating) else None
        options = {"weights": weights, "ddof": 0 if single_row else 1}
        if count or not narrow:
            options |= {"k": count or None, "variance": share}
        model = cf.pca(data, **options)
        refuse_gaps(model.dropped)
        if narrow and weights is not None:  # a model does not keep the size of its weights
            self._batches = Batches.of(open_rows(data, weights=weights))
        elif narrow and not isinstance(data, cf.Scatter):
            whole = model.dropped_components is not None
            self._batches = Batches(summary_of(model) if whole else tsqr(open_source(data)))
        if wanted == "mle":
            count = most_likely_count(model)
        elif share and narrow:
            count = int(np.count_nonzero(np.cumsum(model.explained) <= share)) + 1
        self.model_ = model = model if count is None or count == model.k else model.first(count)

        dropped = min(model.n, len(model.columns)) - model.k
        left = model.total_variance - model.variances.sum()
        if left < 1e-4 * model.total_variance and model.residual is None:  # where that cancels
            left = model.dropped_variances.sum()
        self.noise_variance_ = self._dtype(max(left, 0.0) / dropped if dropped > 0 else 0.0)
        self.components_ = model.components.astype(self._dtype)
        self.explained_variance_ = model.variances.astype(self._dtype)
        self.explained_variance_ratio_ = model.explained.astype(self._dtype)
        self.singular_values_ = np.sqrt(model.variances * (model.n - 1)).astype(self._dtype)
        self.mean_ = model.mean.astype(self._dtype)
        self.n_components_, self.n_samples_ = model.k, model.n


_IGNORED = {
    name: value for name, value in vars(PCA()).items() if name not in ("n_components", "whiten")
}
