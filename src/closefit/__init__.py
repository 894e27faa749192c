"""Principal components and Pearson's closest fits, fast and to eleven digits."""

from closefit.errors import ClosefitError
from closefit.methods.flat.fit import fit_flat, fit_line, fit_plane
from closefit.methods.flat.model import Flat
from closefit.methods.pca.fit import pca
from closefit.methods.pca.model import PCA
from closefit.methods.scatter import Scatter
from closefit.sources.files import Table, read
from closefit.views.archive import load

__version__ = "0.1.0"

__all__ = [
    "PCA",
    "ClosefitError",
    "Flat",
    "Scatter",
    "Table",
    "fit_flat",
    "fit_line",
    "fit_plane",
    "load",
    "pca",
    "read",
]
