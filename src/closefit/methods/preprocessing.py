"""Steps that change each row by itself, so that they stream and can be saved with a model."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from closefit.errors import ClosefitError, counted, option
from closefit.inputs import rows_for
from closefit.sources import Block, Derived, RowOutput, Source, names_in
from closefit.sources.block import beside
from closefit.sources.columns import only_spectrum
from closefit.sources.source import RowFunction
from closefit.types import EPSILON, Columns, Data, Floats
from .result import Result

Steps = str | Sequence[str] | None
_SAVGOL = re.compile(r"savgol:(\d+),(\d+)(?:,(\d+))?")
_STEP = re.compile(r"savgol:[\d,]*\d|[^,]+")


def _log(block: Block) -> Floats:
    values = block.floats()
    remedy = "Correct it, or make it a gap; for a detection limit, give half of the limit."
    block.refuse(values <= 0, f"is not above 0, and so has no logarithm. {remedy}")
    logs: Floats = np.log(values)
    return logs


def _centred_log_ratio(block: Block) -> Floats:
    """That of Aitchison (1986), for parts of a whole."""
    return _less_mean(_log(block))


def _less_mean(rows: Floats) -> Floats:
    """Twice, so that each row sums to zero up to its own rounding, and not that of its mean."""
    rows = rows - rows.mean(axis=1, keepdims=True)
    centred: Floats = rows - rows.mean(axis=1, keepdims=True)
    return centred


def _standard_normal_variate(block: Block) -> Floats:
    """That of Barnes, Dhanoa and Lister (1989), which takes out each scan's offset and gain."""
    values = block.floats()
    centred = _less_mean(values)
    deviations = np.sqrt(np.vecdot(centred, centred)[:, None] / max(values.shape[1] - 1, 1))
    flat = deviations <= 8 * EPSILON * np.abs(values[:, :1])
    block.refuse(
        flat, "has the same value as all the others, so SNV cannot scale the row. Remove it."
    )
    scaled: Floats = centred / deviations
    return scaled


def _savitzky_golay(block: Block, kernel: Floats) -> Floats:
    smoothed: Floats = sliding_window_view(block.floats(), len(kernel), axis=1) @ kernel
    return smoothed


def _kernel(window: int, order: int, derivative: int) -> Floats:
    """Gives a derivative, per column, of the polynomial through a window, at its middle."""
    half = window // 2
    powers = np.vander(np.linspace(-1, 1, window), order + 1, increasing=True)
    kernel: Floats = (
        np.linalg.pinv(powers)[derivative] * math.factorial(derivative) / half**derivative
    )
    return kernel


class _Step(NamedTuple):
    function: Callable[[Block], Floats]
    cut: int = 0
    """The columns that it loses at each edge."""

    def kept(self, columns: tuple[str, ...]) -> tuple[str, ...]:
        return columns[self.cut : len(columns) - self.cut]


_PLAIN = {"snv": _standard_normal_variate, "log": _log, "clr": _centred_log_ratio}


def _step(name: str, width: int) -> _Step:
    if name in _PLAIN:
        return _Step(_PLAIN[name])
    if not (found := _SAVGOL.fullmatch(name)):
        raise ClosefitError(
            f'{option("preprocess", name)} is not known. Choose from "snv", "log", "clr" and '
            '"savgol:11,2,1", with the window, the order and the derivative.'
        )
    window, order, derivative = map(int, found.groups("0"))
    if not (window % 2 and derivative <= order < min(window, 12) and 3 <= window <= width):
        raise ClosefitError(
            f"{option('preprocess', name)} is impossible with {counted(width, 'column')}. Give an "
            "odd window that fits, an order below it and 12, and a derivative up to the order."
        )
    return _Step(partial(_savitzky_golay, kernel=_kernel(window, order, derivative)), window // 2)


def step_names(given: Steps) -> tuple[str, ...]:
    """One name for each step, also where they come as "snv,savgol:11,2,1"."""
    texts = given if isinstance(given, list | tuple) else [] if given is None else [given]
    return tuple(
        name for text in texts for name in _STEP.findall("".join(str(text).lower().split()))
    )


def default_columns(table: Source, steps: Steps, columns: Columns, used: Columns = None) -> Source:
    """A step along a spectrum would take a moisture beside it for a wavelength."""
    along = any(name.startswith(("snv", "savgol")) for name in step_names(steps))
    return only_spectrum(table, names_in(table, used)) if along and columns is None else table


@dataclass(frozen=True)
class Preprocessing:
    """Some steps in order, or none, for rows of these columns."""

    names: tuple[str, ...]
    raw_columns: tuple[str, ...]

    @cached_property
    def _plan(self) -> tuple[list[_Step], tuple[str, ...]]:
        steps, columns = [], self.raw_columns
        for name in self.names:
            steps.append(step := _step(name, len(columns)))
            columns = step.kept(columns)
        return steps, columns

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that are left."""
        return self._plan[1]

    @property
    def marked_columns(self) -> tuple[str, ...]:
        """The same with their scale, as in log(Cu)."""
        before = "".join(f"{name.partition(':')[0]}(" for name in reversed(self.names))
        return tuple(before + name + ")" * len(self.names) for name in self.columns)

    @property
    def fields(self) -> dict[str, Any]:
        """What a result keeps."""
        return {"preprocess": self.names, "raw_columns": self.raw_columns} if self.names else {}

    def __call__(self, block: Block) -> Block:
        """The block after all steps. Further columns, such as responses, pass as they are."""
        if not self.names:
            return block
        block, width = block.dense().finite(), len(self.raw_columns)
        own = replace(block.select(slice(width)), low=None)
        if block.weights is not None:  # a weight of 0 excuses any value
            own = replace(own, values=np.where(block.weights[:, None] > 0, own.values, np.nan))
        for step in self._plan[0]:
            own = replace(own, values=step.function(own), columns=step.kept(own.columns))
        return beside(own, block.select(slice(width, None))) if block.columns[width:] else own

    def after(self, source: Source) -> Source:
        """The source, whose first columns are the raw ones, with the steps taken."""
        if not self.names:
            return source
        schema, width = source.schema, len(self.raw_columns)
        epsilon = np.append(np.full(len(self.columns), EPSILON), schema.epsilon[width:])
        columns = self.columns + schema.columns[width:]
        return Derived(source, self, replace(schema, columns=columns, epsilon=epsilon))

    def rows(self, data: Data, weights: Data = None) -> Source:
        """Raw data as a model reads it."""
        return self.after(rows_for(data, self.raw_columns, weights))

    def before(self, output: RowOutput) -> RowOutput:
        """An output that reads the raw columns."""
        if not self.names:
            return output

        def of_raw(function: RowFunction) -> RowFunction:
            return lambda block: function(self(block))

        function, single = of_raw(output.function), output.single and of_raw(output.single)
        return output._replace(columns=self.raw_columns, function=function, single=single)

    def account(self) -> list[str]:
        if not self.names:
            return []
        cut = len(self.raw_columns) - len(self.columns)
        edges = f", which cuts {cut // 2} columns from each edge" * bool(cut)
        steps = ", then ".join(self.names)
        return [f"Preprocessed by {steps}{edges}. Figures on those columns are on that scale."]


class Preprocessed(Result):
    """A result with these fields, whose methods take raw rows."""

    columns: tuple[str, ...]
    preprocess: tuple[str, ...] | None
    raw_columns: tuple[str, ...] | None

    @cached_property
    def _steps(self) -> Preprocessing:
        steps = Preprocessing(self.preprocess or (), self.raw_columns or self.columns)
        if steps.columns != self.columns:
            raise ClosefitError(
                "the model's preprocessing does not give its columns. Fit it again."
            )
        return steps
