"""Principal components and Pearson's closest fits, fast and to eleven digits."""

from closefit.errors import ClosefitError
from closefit.files.table import Table, read
from closefit.methods.geometry.fit import fit_flat, fit_line, fit_plane
from closefit.methods.geometry.planes.fit import fit_planes, local_planes
from closefit.methods.geometry.planes.result import Planes
from closefit.methods.geometry.result import Flat
from closefit.methods.geometry.zone import Zone, minimum_zone
from closefit.methods.hebbian.learner import NeuralPCA
from closefit.methods.pca.bootstrap import Bootstrap
from closefit.methods.pca.diagnosis import Diagnosis
from closefit.methods.pca.fit import pca
from closefit.methods.pca.result import PCA
from closefit.methods.pca.rotation import Rotation
from closefit.methods.regression.line.deming import deming
from closefit.methods.regression.line.result import StraightLine
from closefit.methods.regression.line.york import york
from closefit.methods.regression.pcr import pcr
from closefit.methods.regression.result import Regression
from closefit.methods.regression.tls import tls
from closefit.methods.relations.fit import relations
from closefit.methods.relations.result import Relation, Relations
from closefit.methods.scatter import Scatter
from closefit.saving.archive import load
from closefit.version import __version__ as __version__

__all__ = [
    "PCA",
    "Bootstrap",
    "ClosefitError",
    "Diagnosis",
    "Flat",
    "NeuralPCA",
    "Planes",
    "Regression",
    "Relation",
    "Relations",
    "Rotation",
    "Scatter",
    "StraightLine",
    "Table",
    "Zone",
    "deming",
    "fit_flat",
    "fit_line",
    "fit_plane",
    "fit_planes",
    "load",
    "local_planes",
    "minimum_zone",
    "pca",
    "pcr",
    "read",
    "relations",
    "tls",
    "york",
]
