"""Export of the PCA estimators to ONNX, through skl2onnx."""

from typing import Any

import numpy as np

from .pca import PCA, IncrementalPCA


def register_onnx() -> None:
    """Lets `skl2onnx.to_onnx` export `PCA` and `IncrementalPCA`, also in a pipeline."""
    from skl2onnx import update_registered_converter

    for kind in PCA, IncrementalPCA:
        update_registered_converter(kind, f"Closefit{kind.__name__}", _set_shape, _convert)


def _set_shape(operator: Any) -> None:
    from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType

    given, result = operator.inputs[0], operator.outputs[0]
    kind = DoubleTensorType if isinstance(given.type, DoubleTensorType) else FloatTensorType
    result.type = kind([given.get_first_dimension(), len(operator.raw_operator.components_)])


def _convert(scope: Any, operator: Any, container: Any) -> None:
    """Centres first, as `transform` does, and by both parts of the mean."""
    from skl2onnx.algebra.onnx_ops import OnnxCast, OnnxMatMul, OnnxSub
    from skl2onnx.common.data_types import guess_numpy_type, guess_proto_type

    estimator = operator.raw_operator
    kind = operator.outputs[0].type
    dtype = guess_numpy_type(kind)
    version = container.target_opset
    high, low = estimator._mean()
    rows = OnnxCast(operator.inputs[0], to=guess_proto_type(kind), op_version=version)
    for part in high, high - high.astype(dtype) + low:
        rows = OnnxSub(rows, part.astype(dtype), op_version=version)
    matrix = np.ascontiguousarray(estimator._axes().T, dtype)
    scores = OnnxMatMul(rows, matrix, output_names=operator.outputs, op_version=version)
    scores.add_to(scope, container)
