"""`closefit apply`."""

from collections.abc import Sequence
from functools import partial

import numpy as np

import closefit as cf
from closefit.arguments import share
from closefit.cli.flags import (
    Files,
    Out,
)
from closefit.cli.reading import Reading
from closefit.cli.rows import write_rows
from closefit.cli.saved import saved_model
from closefit.errors import ClosefitError
from closefit.files.paths import check_paths
from closefit.sources import Block
from closefit.sources.source import RowFunction
from closefit.types import Floats


def apply(
    model: str,
    files: Files,
    /,
    *,
    out: Out = "-",
    reconstruct: bool = False,
    impute: bool = False,
    whiten: bool = False,
    level: float = 0.95,
    reading: Reading = Reading(),
) -> None:
    """Write each row's scores, distance or prediction under a saved model.

    Args:
        model: A file written by --save.
        files: Tables with the model's columns, or - for standard input.
        out: A .csv, .tsv, .parquet, .arrow or .npy file. Without it, CSV on standard output.
        reconstruct: Write the rows as the model sees them: denoised, or projected on a flat.
        impute: Write the rows with their gaps filled from saved components.
        whiten: Give the scores a variance of 1.
        level: The share of new measurements between the bounds of a prediction. Without it, 0.95.
    """
    check_paths([model, *files], out)
    result = saved_model(model)
    function, names = _per_row(result, reconstruct, impute, whiten, share("level", level))
    with reading.table(files, once=True) as table:
        write_rows(out, table, result.columns, function, names, compact=isinstance(result, cf.PCA))


def _per_row(
    model: object, reconstruct: bool, impute: bool, whiten: bool, level: float
) -> tuple[RowFunction, Sequence[str]]:
    """What a model has to say of each row, and what to call it."""
    match model:
        case cf.PCA() if impute:
            return model.filled, model.columns
        case cf.PCA() if reconstruct:
            return model.denoised, model.columns
        case cf.PCA():
            return partial(model.scores_of, whiten=whiten), model.names
        case _ if whiten or impute:
            raise ClosefitError("--whiten and --impute are for principal components.")
        case cf.Flat() if reconstruct:
            return model.projection_of, model.columns
        case cf.Flat() if len(model.normals) == 1:
            return partial(_off_plane, model), ["distance", "deviation"]
        case cf.Flat():
            return model.distance_of, ["distance"]
        case cf.Regression() if not reconstruct:
            names = [*(f"predicted_{name}" for name in model.responses), *model.bound_names]
            return partial(_predicted, model, level), names
        case cf.StraightLine() if not reconstruct:
            return partial(_on_line, model), [f"predicted_{model.response}", "std_error"]
    raise ClosefitError(
        f"a saved {type(model).__name__} cannot be applied to rows in this way. "
        "Save a model with `closefit pca`, `fit` or `regress`."
    )


def _off_plane(plane: cf.Flat, block: Block) -> Floats:
    deviations = plane.deviation_of(block)
    return np.column_stack([np.abs(deviations), deviations])


def _predicted(model: cf.Regression, level: float, block: Block) -> Floats:
    return np.column_stack([model.prediction_of(block), model.interval_of(block, level)])


def _on_line(line: cf.StraightLine, block: Block) -> Floats:
    x = block.finite().floats()
    return np.hstack([line.predict(x), line.predict_error(x)])
