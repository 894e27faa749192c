"""`closefit apply` and `closefit check`, which put a saved result to work."""

from dataclasses import replace
from typing import Literal

import closefit as cf
from closefit.display import number
from closefit.display.json import as_json
from closefit.errors import ClosefitError, printable
from closefit.files.paths import check_paths
from closefit.methods.monitoring.diagnosis import about_gaps, blame, verdict
from closefit.methods.monitoring.watching import Watching
from ..flags import Files, Out
from ..reading import Reading
from ..terminal import note


def apply(
    model: str,
    files: Files,
    /,
    *,
    out: Out = "-",
    reconstruct: bool = False,
    impute: bool = False,
    whiten: bool = False,
    invert: bool = False,
    sy: float = 0.0,
    level: float = 0.95,
    dtype: Literal["float32", "float64"] | None = None,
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
        invert: Write the x at which a saved line has each y.
        sy: The standard error of such a y, which adds to that of the line.
        level: The share of new measurements between the bounds of a prediction. Without it, 0.95.
        dtype: The precision of the numbers. Without it, scores have that of the files.
    """
    check_paths([model, *files], out)
    result = cf.load(model)
    options = {"reconstruct": reconstruct, "impute": impute, "whiten": whiten, "level": level}
    with reading.table(files, once=True) as table:
        note(result.apply(table, out, invert=invert, sy=sy, dtype=dtype, **options))


def check(
    model: str,
    files: Files,
    /,
    *,
    alpha: float = 0.01,
    training: bool = False,
    json: bool = False,
    reading: Reading = Reading(),
) -> int:
    """List the rows that do not fit a saved model, and exit with 1 if there are any.

    A row with too few readings to be judged fails too.

    Args:
        model: A file written by --save in `pca`, `learn` or `regress`.
        files: Tables with the model's columns, or - for standard input.
        alpha: The share of normal rows that is listed. Without it, 0.01.
        training: These are the rows that the model was fitted to.
        json: Print one JSON object instead of text.
    """
    check_paths([model, *files], None)
    saved, listed, odd = cf.load(model), [], 0
    components = saved.model() if isinstance(saved, cf.NeuralPCA) else saved
    if not isinstance(components, Watching):
        raise ClosefitError(f"{model} holds no components and no regression to check rows by.")
    with replace(reading, keep_empty=True).table(files, once=True) as table:
        alarms = components.alarms(table, alpha, training=training)
        for alarm in alarms:
            odd, row = odd + 1, alarm.row + 1
            if json:
                listed.append(alarm._replace(row=row)._asdict())
                continue
            name = f"row {row} ({alarm.label})" if alarm.label else f"row {row}"
            figures = f"T² {number(alarm.t2, 4)}, Q {number(alarm.q, 4)}; {blame(alarm.columns)}"
            print(printable(f"{name}: {figures}"), flush=not table.repeatable)
    monitor, empty, columns = alarms.monitor, alarms.empty, components.columns
    if json:
        limits = {"t2_limit": monitor.t2_limit, "q_limit": monitor.q_limit, "alpha": alpha}
        gaps = {name: n for name, n in zip(columns, alarms.gaps.tolist(), strict=True) if n}
        counts = {"n": alarms.rows, "empty": empty, "gaps": gaps}
        print(as_json({**counts, **limits, "outliers": listed}))
    else:
        print(verdict(odd, alarms.rows, monitor))
        for sentence in about_gaps(columns, alarms.gaps, empty):
            print(printable(sentence))
    return int(odd + empty > 0)


def saved_components(path: str) -> cf.PCA:
    """A saved result that has to be components. A learner stands for its own."""
    saved = cf.load(path)
    model = saved.model() if isinstance(saved, cf.NeuralPCA) else saved
    if not isinstance(model, cf.PCA):
        raise ClosefitError(f"{path} holds no components. Save some with `closefit pca --save`.")
    return model
