"""The two ways into the data: the rows to fit, and the rows to use a model on."""

from collections.abc import Sequence

from closefit import arguments
from closefit.sources.columns import choose, match, names_in
from closefit.sources.opening import is_one_row, libraries_of, open_row_or_rows, open_source
from closefit.sources.source import Derived, RowFunction, Source
from closefit.sources.weights import with_weights
from closefit.types import Columns, Data


def open_rows(
    data: Data,
    columns: Columns = None,
    exclude: Columns = None,
    weights: Data = None,
    missing: str = "drop",
) -> Source:
    """The rows to fit. The arguments mean what they do in `pca`."""
    source = open_source(data)
    if isinstance(weights, str):
        kept = choose(source, columns, [*names_in(source, exclude), weights]).columns
        with_column = choose(source, [*kept, weights])
        weighted = choose(with_weights(with_column, weights), kept)
    else:
        weighted = with_weights(choose(source, columns, exclude), weights)
    return with_gap_rule(weighted, missing)


def with_gap_rule(source: Source, missing: str) -> Source:
    """The source as it is for "drop", and one that refuses gaps for "error"."""
    if arguments.gap_rule(missing) == "drop":
        return source
    return Derived(source, lambda block: block.refuse_gaps())


def rows_for(data: Data, columns: Sequence[str]) -> Source:
    """One row or many, in the columns of a model."""
    return match(open_row_or_rows(_as_list_if_row(data, columns)), columns)


def apply_to_rows(
    data: Data,
    columns: Sequence[str],
    function: RowFunction,
    names: Sequence[str] | str,
    *,
    compact: bool = False,
) -> Data:
    """A model's function of each row, held as `data` is. One flat row gives one result.

    With `compact`, the function also takes sparse blocks.
    """
    data = _as_list_if_row(data, columns)
    source = match(open_row_or_rows(data), columns)
    results = (source.compact() if compact else source).apply(function, names)
    return results[0] if is_one_row(data) else results


def _as_list_if_row(data: Data, columns: Sequence[str]) -> Data:
    """pandas gives a row of a frame as a series, with the names in its index."""
    if "pandas" in libraries_of(data) and data.ndim == 1 and set(columns) <= set(data.index):
        return data[list(columns)].tolist()
    return data
