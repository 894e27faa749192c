"""Saved results, as the commands need them."""

from typing import Any

from closefit import PCA, NeuralPCA, load
from closefit.errors import ClosefitError


def saved_model(path: str) -> Any:
    """A saved result. A learner stands for its components."""
    saved = load(path)
    return saved.model() if isinstance(saved, NeuralPCA) else saved


def saved_components(path: str) -> PCA:
    """A saved result that has to be components."""
    model = saved_model(path)
    if not isinstance(model, PCA):
        raise ClosefitError(f"{path} holds no components. Save some with `closefit pca --save`.")
    return model
