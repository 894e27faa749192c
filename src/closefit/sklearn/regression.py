"""Both regressions on components, as estimators."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

import closefit as cf
from closefit.engine import nonzero
from closefit.methods.regression.calibration import Count
from closefit.transforms import Steps
from closefit.types import Data, Floats


class _OnComponents(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    _method: ClassVar[Callable[..., cf.Regression]]

    def __init__(
        self,
        n_components: Count = "auto",
        *,
        scale: bool = False,
        preprocess: Steps = None,
        folds: int | None = None,
        max_k: int | None = None,
    ) -> None:
        self.n_components, self.scale, self.preprocess = n_components, scale, preprocess
        self.folds, self.max_k = folds, max_k

    def fit(self, X: Data, y: Data, sample_weight: Data = None, groups: Data = None) -> Self:
        """Fits and cross-validates. Weights and groups mean what they do in `closefit.pcr`."""
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True, ensure_min_samples=2)
        self._units = self._units_of(y, sample_weight)
        options = {name: getattr(self, name) for name in ("scale", "preprocess", "folds", "max_k")}
        self.model_ = model = type(self)._method(
            X, y / self._units, self.n_components, weights=sample_weight, groups=groups, **options
        )
        self.n_components_ = model.k
        self.coef_ = np.atleast_2d((model.coefficients * self._units).T)
        self.intercept_ = np.atleast_1d(model.intercept * self._units)
        return self

    def _units_of(self, y: Floats, weights: Data) -> Any:
        return 1.0

    def predict(self, X: Data) -> Data:
        """The fitted value for each row."""
        check_is_fitted(self)
        return self.model_.predict(validate_data(self, X, reset=False), dtype=float) * self._units


class PCR(_OnComponents):
    """`closefit.pcr`, with `n_components` for k.

    Attributes:
        model_: The `closefit.Regression`, with intervals, diagnosis and the cross-validation.
        n_components_: The number used.
        coef_: (q, m) For the predictors after any preprocessing.
        intercept_: (q,)
    """

    _method = cf.pcr


class PLSRegression(_OnComponents):
    """`closefit.pls` with scikit-learn's defaults, and with the attributes of `PCR`.

    As there, `scale` standardises several responses too. `model_` then predicts them on that scale.
    """

    _method = cf.pls

    def __init__(
        self,
        n_components: Count = 2,
        *,
        scale: bool = True,
        preprocess: Steps = None,
        folds: int | None = None,
        max_k: int | None = None,
    ) -> None:
        super().__init__(n_components, scale=scale, preprocess=preprocess, folds=folds, max_k=max_k)

    def _units_of(self, y: Floats, weights: Data) -> Any:
        if not self.scale or y.size == len(y):
            return 1.0
        return nonzero(np.sqrt(cf.Scatter.of(y, weights).covariance(ddof=0).diagonal()))
