"""scikit-learn's estimators on closefit. Needs the extra `sklearn`."""

import sys

from closefit.errors import needs_extra

with needs_extra("sklearn"):
    from .onnx import register_onnx
    from .pca import PCA, IncrementalPCA
    from .regression import PCR, PLSRegression

__all__ = ["PCA", "PCR", "IncrementalPCA", "PLSRegression", "register_onnx"]

for _name in __all__:  # pickles name the public place
    globals()[_name].__module__ = __name__
if "skl2onnx" in sys.modules:
    register_onnx()
