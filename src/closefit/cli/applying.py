"""The commands that use a saved model on new rows."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from cyclopts import Parameter

import closefit as cf
from closefit.cli.inputs import Files, Reading, saved_model
from closefit.cli.outputs import check_paths, write_rows
from closefit.errors import ClosefitError
from closefit.methods.checks import share
from closefit.sources.source import RowFunction


def apply(
    model: str,
    files: Files,
    /,
    *,
    out: Annotated[str, Parameter(name=["-o", "--out"])] = "-",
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
        out: A .csv, .parquet or .npy file. Without it, CSV on standard output.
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
            return lambda block: model.rows_of(model.scores_of(block)), model.columns
        case cf.PCA():
            return lambda block: model.scores_of(block, whiten), model.names
        case _ if whiten or impute:
            raise ClosefitError("--whiten and --impute are for principal components.")
        case cf.Flat() if reconstruct:
            return model.projection_of, model.columns
        case cf.Flat() if len(model.normals) == 1:
            signed = model.deviation_of
            return lambda b: np.column_stack([np.abs(d := signed(b)), d]), ["distance", "deviation"]
        case cf.Flat():
            return model.distance_of, ["distance"]
        case cf.Regression() if not reconstruct:
            names = [*(f"predicted_{name}" for name in model.responses), *model.bound_names]
            return lambda b: np.column_stack(
                [model.prediction_of(b), model.interval_of(b, level)]
            ), names
        case cf.StraightLine() if not reconstruct:
            return (
                lambda b: np.hstack(
                    [model.predict(x := b.finite().floats()), model.predict_error(x)]
                ),
                [f"predicted_{model.response}", "std_error"],
            )
    raise ClosefitError(
        f"a saved {type(model).__name__} cannot be applied to rows in this way. "
        "Save a model with `closefit pca`, `fit` or `regress`."
    )
