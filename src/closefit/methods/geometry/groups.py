"""One fit for each group of points."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from closefit.errors import ClosefitError
from closefit.inputs import open_source
from closefit.sources import Held, labels_in, names_in, with_labels
from closefit.types import Data, T
from .planes.fit import grouped


def fit_by(points: Data, groups: Data, fit: Callable[..., T], **options: Any) -> dict[object, T]:
    """Calls a fit, or `minimum_zone`, on each group's points, which are held in memory.

    Args:
        points: A table.
        groups: A label for each point, or the name of a column.
        fit: Such as `fit_cylinder`.
        **options: Its keywords. Weights, counts and sigma have to be the names of columns.

    Returns:
        Each group's fit, by its label.

    Raises:
        ClosefitError: If a group's points do not determine the shape.

    Examples:
        >>> lines = cf.fit_by("examples/penguins.csv", "species", cf.fit_line)
        >>> lines["Gentoo"].n
        123
    """
    table = open_source(points)
    if isinstance(groups, str) and groups in table.columns:
        options["exclude"] = [*names_in(table, options.get("exclude")), groups]
    block = with_labels(table, groups).gather()
    order, starts, names = grouped(labels_in(block))
    schema = replace(table.schema, labels=(), index=None)
    fits = {}
    for name, rows in zip(names, np.split(order, starts[1:-1]), strict=True):
        renumbered = replace(block.take(rows), numbers=range(len(rows)), labels=())
        group = Held(table, renumbered)
        group.schema = schema
        try:
            fits[name] = fit(group, **options)
        except ClosefitError as error:
            raise ClosefitError(f'in the group "{name}": {error}') from None
    return fits
