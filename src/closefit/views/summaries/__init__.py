"""What each result says about itself, most wanted first. Each module registers with `describe`."""

from closefit.views.summaries import (  # noqa: F401
    diagnosis,
    flat,
    line,
    loadings,
    neural,
    pca,
    planes,
    regression,
    relations,
    scatter,
)
from closefit.views.summaries.common import describe

__all__ = ["describe"]
