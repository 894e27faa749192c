"""scikit-learn's estimators on closefit. Needs the extra `sklearn`."""

from closefit.errors import needs_extra

with needs_extra("sklearn"):
    from .pca import PCA
    from .regression import PCR, PLSRegression

__all__ = ["PCA", "PCR", "PLSRegression"]

for _name in __all__:  # pickles name the public place
    globals()[_name].__module__ = __name__
