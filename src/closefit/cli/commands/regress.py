"""`closefit regress`."""

from typing import Annotated, Literal

from cyclopts import Parameter

from closefit.cli.choice import Choice, named
from closefit.cli.flags import (
    Files,
    Missing,
    Weights,
)
from closefit.cli.output import Output
from closefit.cli.reading import Reading
from closefit.cli.regression_methods import Deming, Method, Pcr, Task, Tls, York
from closefit.errors import ClosefitError, option


def regress(
    files: Files,
    /,
    *,
    y: Annotated[list[str], Parameter(name="--y", json_list=False)],
    method: Literal["pcr", "tls", "deming", "york"] = "pcr",
    no_intercept: bool = False,
    weights: Weights = None,
    missing: Missing = "drop",
    pcr: Pcr = Pcr(),
    tls: Tls = Tls(),
    deming: Deming = Deming(),
    york: York = York(),
    output: Output = Output(),
    choice: Choice = Choice(),
    reading: Reading = Reading(),
) -> None:
    """Predict a column from others that may be collinear or noisy.

    Args:
        y: The column to predict. With pcr, there may be several.
        method: Principal components (the default), total least squares, or a straight line.
        no_intercept: Fit no constant term.
    """
    others: dict[str, Method] = {"pcr": pcr, "tls": tls, "deming": deming, "york": york}
    own = others.pop(method)
    foreign = {flag: value for other in others.values() for flag, value in vars(other).items()}
    if isinstance(own, Deming | York):
        foreign |= {"no_intercept": no_intercept, "weights": weights}
    for flag, value in foreign.items():
        if value is not None and value is not False:
            raise ClosefitError(f"{option(flag)} does not go with --method {method}. Leave it out.")
    output.check([*files, pcr.basis] if pcr.basis else files)
    with reading.table(files) as table:
        responses = named(y, table) or []
        model = own.fit(
            Task(table, responses, choice.of(table), missing, weights, not no_intercept)
        )
        output.write_report(model, table, weights=weights)
    output.deliver(model)
