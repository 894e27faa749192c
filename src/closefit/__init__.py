"""Principal components and Pearson's closest fits, fast and to eleven digits."""

from closefit.errors import ClosefitError
from closefit.methods.flat.fit import fit_flat, fit_line, fit_plane
from closefit.methods.flat.model import Flat
from closefit.methods.line.deming import deming
from closefit.methods.line.model import StraightLine
from closefit.methods.line.york import york
from closefit.methods.neural.learner import NeuralPCA
from closefit.methods.pca.fit import pca
from closefit.methods.pca.model import PCA
from closefit.methods.regression.model import Regression
from closefit.methods.regression.pcr import pcr
from closefit.methods.regression.tls import tls
from closefit.methods.relations.fit import relations
from closefit.methods.relations.model import Relation, Relations
from closefit.methods.scatter import Scatter
from closefit.sources.files import Table, read
from closefit.views.archive import load

__version__ = "0.1.0"

__all__ = [
    "PCA",
    "ClosefitError",
    "Flat",
    "NeuralPCA",
    "Regression",
    "Relation",
    "Relations",
    "Scatter",
    "StraightLine",
    "Table",
    "deming",
    "fit_flat",
    "fit_line",
    "fit_plane",
    "load",
    "pca",
    "pcr",
    "read",
    "relations",
    "tls",
    "york",
]
