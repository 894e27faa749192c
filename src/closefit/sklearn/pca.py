"""scikit-learn's `PCA` on closefit, with `partial_fit`."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Self, cast

import numpy as np
from sklearn import decomposition
from sklearn.utils.validation import check_is_fitted

import closefit as cf
from closefit.engine import Batches, Factor, Request, tuning
from closefit.inputs import open_rows, open_source
from closefit.methods.pca.count import most_likely_count
from closefit.methods.pca.fit import checked_request, model_for, spectrum_for
from closefit.sources import Affine, default_names
from closefit.types import Data, Floats
from .checks import checked_rows, checked_scores, refuse_gaps, refuse_rows
from .summaries import migrated

_FITTED = (
    "model_",
    "components_",
    "explained_variance_",
    "explained_variance_ratio_",
    "singular_values_",
    "mean_",
    "var_",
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
        var_: Each column's variance, over n.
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
        self._batches: Batches | None = None
        self._publish(self._checked(X, first=True), sample_weight)
        self.n_samples_seen_ = self.n_samples_
        return self

    def partial_fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Adds rows. The result is that of one `fit` to all rows so far, whatever the batches."""
        self._check_parameters()
        before = self._summary()
        if before is None and "components_" in vars(self):
            raise cf.ClosefitError(
                "partial_fit cannot go on from this estimator, which holds only the leading "
                "components: its fit found no others, or it was pickled with too many columns to "
                "take them along. Use IncrementalPCA, or partial_fit for the first batch too."
            )
        rows = open_rows(self._checked(X, first=before is None), weights=sample_weight)
        batches = Batches.of(rows, self._count) if before is None else before.plus(rows)
        refuse_gaps(batches.dropped)
        self._batches, self.n_samples_seen_ = batches, batches.n
        for name in (*_FITTED, "_spectrum"):
            self.__dict__.pop(name, None)
        return self

    def _summary(self) -> Batches | None:
        """That of the rows so far. After a fit, it is worked out only if it is needed."""
        batches, spectrum = vars(self).get("_batches"), vars(self).get("_spectrum")
        if batches is None and spectrum is not None:
            return Batches.of(open_source(self._scatter_of(spectrum.factor())), self._count)
        return cast("Batches | None", batches)

    def __getattr__(self, name: str) -> Any:
        # Solving waits until a result is read, so a run of batches pays for it once.
        if name in _FITTED and (batches := vars(self).get("_batches")):
            self._publish(self._scatter_of(batches.factor()), None)
            return vars(self)[name]
        raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")

    def __getstate__(self) -> dict[str, Any]:
        """The batches are pickled as a `Scatter`, whose form is versioned."""
        state = dict(vars(self))
        batches, spectrum = state.pop("_batches", None), state.pop("_spectrum", None)
        if spectrum and len(spectrum.norms) <= tuning.PILOT_WIDTH:
            batches = self._summary()
        if batches:
            state["_scatter"] = self._scatter_of(batches.compact_factor())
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
        if X.shape[1] != len(self.mean_):  # which scikit-learn cannot know of a rebuilt estimator
            raise cf.ClosefitError(f"X has {X.shape[1]} features, not {len(self.mean_)}.")
        return self._mapped(X, Affine(self._axes().T, self._mean(), with_gaps=refuse_rows))

    def _axes(self) -> Floats:
        axes: Floats = np.asarray(self.components_)
        if not self.whiten:
            return axes
        deviations = np.sqrt(self.explained_variance_[: len(axes)])
        return axes / np.where(deviations > 0, deviations, np.inf)[:, None]

    def get_covariance(self) -> Floats:
        """The model's covariance of the data, which whitening the scores does not change."""
        return cast(Floats, decomposition.PCA.get_covariance(self._unwhitened()))

    def get_precision(self) -> Floats:
        """Its inverse."""
        return cast(Floats, decomposition.PCA.get_precision(self._unwhitened()))

    def _unwhitened(self) -> Any:
        self._require_fit()
        plain = decomposition.PCA()
        for name in "components_", "explained_variance_", "noise_variance_":
            setattr(plain, name, getattr(self, name))
        plain.n_components_ = len(plain.components_)
        return plain

    def inverse_transform(self, X: Data) -> Data:
        """The rows that have these scores."""
        self._require_fit()
        X, axes = checked_scores(X, len(self.components_)), self.components_
        if self.whiten:
            axes = axes * np.sqrt(self.explained_variance_[: len(axes)])[:, None]
        return self._mapped(X, Affine(axes, offset=self._mean(), with_gaps=refuse_rows))

    def _require_fit(self) -> None:
        if not hasattr(self, "components_"):  # which solves, if batches are waiting
            check_is_fitted(self, "components_")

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
        single_row = (
            data.n if isinstance(data, cf.Scatter) else weights is None and data.shape[0]
        ) == 1
        share, source = (
            float(wanted) if isinstance(wanted, float | np.floating) else None,
            open_rows(data, weights=weights),
        )
        request = Request(leading=checked_request(count or None, share, width))
        spectrum = spectrum_for(source, request, share)
        refuse_gaps(spectrum.centroid.dropped)
        model = model_for(spectrum, source, request, share, 0 if single_row else 1)
        self._spectrum = (
            spectrum if spectrum.is_whole and not isinstance(data, cf.Scatter) else None
        )
        if wanted == "mle":
            count = most_likely_count(model)
        elif share and not model.k:  # the rows do not vary
            model = model_for(spectrum, source, request._replace(leading=1), None, model.ddof)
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
        self.var_ = model.column_variances * ((model.n - model.ddof) / model.n)
        self.n_components_, self.n_samples_ = model.k, model.n


class IncrementalPCA(PCA):
    """A drop-in for scikit-learn's. It is exact, so the batches change nothing.

    Its `fit` always keeps the summary from which `partial_fit` goes on. With `n_components=None`
    it has all components of the rows so far.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        whiten: bool = False,
        copy: bool = True,
        batch_size: int | None = None,
    ) -> None:
        super().__init__(n_components, whiten=whiten, copy=copy, batch_size=batch_size)

    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Forgets any earlier rows, and adds these."""
        for name in (*_FITTED, "_batches"):
            self.__dict__.pop(name, None)
        self.partial_fit(X, sample_weight=sample_weight)._require_fit()
        self.batch_size_ = self.batch_size or 5 * self.n_features_in_
        return self


_IGNORED = {
    name: value for name, value in vars(PCA()).items() if name not in ("n_components", "whiten")
}
