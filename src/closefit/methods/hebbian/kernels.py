"""The Hebbian rules, compiled. Each shows one centred row x to a layer of linear neurons.

Neuron j has the weights wⱼ and the output yⱼ, and learns with the gain η. Rows are padded with
zeros to whole vectors, so that no loop has a remainder.
"""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from closefit.runtime.memory import LINE, aligned
from closefit.runtime.processor import host
from closefit.runtime.tracing import span, traced, when
from closefit.runtime.values import (
    Index,
    Matrix,
    Number,
    Value,
    Variable,
    greatest,
    least,
    mul_add,
    sqrt,
    totals,
)
from closefit.types import Floats

if TYPE_CHECKING:
    from .layer import Layer, Schedule

_LANES = host().lanes()
_PAIR = 2 * _LANES
_CHAINS = 4  # the sums that a loop has under way together, since each step of one waits on the last
_STRIP = _CHAINS * _LANES

_MOMENTS = 4  # the rows of `Layer.moments`
_ORIGIN, _MEAN, _VARIANCE, _MEAN_SQUARE = range(_MOMENTS)

# Row t has the share 3 / (t + 2) in the recent covariance, so that row s weighs about s² in it:
# early rows, seen through a poor frame, fade.
_RECENCY = 3
# Power fades over half of `memory`, and is then as steady as an average of `memory` equal rows.
_GAIN_MEMORY = 0.5


@dataclass
class _Row:
    """One row of a matrix. Indexing it gives the vector that starts at a column."""

    matrix: Matrix
    index: Index = 0

    def __getitem__(self, i: Index) -> Value:
        return self.matrix.along(self.index, i)

    def __setitem__(self, i: Index, vector: Value) -> None:
        self.matrix[self.index, i] = vector

    def places(self) -> Iterator[Value]:
        """A loop over the column at which each vector starts, unrolled to take two at a time."""
        for i in span(0, self.matrix.shape[1], _PAIR):
            yield i
            yield i + _LANES

    def blend(self, keep: Number, add: Number, other: "_Row") -> None:
        """self ← keep·self + add·other"""
        for i in self.places():
            self[i] = mul_add(add, other[i], keep * self[i])


@dataclass
class _Neurons:
    """A `Layer` as a rule sees it. The vectors are matrices of one row."""

    w: Matrix
    lateral: Matrix
    power: Matrix
    y: Matrix  # room for the outputs
    steps: Matrix  # room for each neuron's η yⱼ
    decay: Value  # the share of its power that a neuron keeps at this row
    rate: Value | None  # a constant gain, or None if the gain sets itself

    def each(self) -> Iterator[Value]:
        return span(0, self.w.shape[0])


def _sanger(x: _Row, neurons: _Neurons) -> None:
    """y = W x;  Δwⱼ = η yⱼ (x − Σᵢ≤ⱼ yᵢ wᵢ). With one neuron this is Oja's rule."""
    w, y, steps = neurons.w, neurons.y, neurons.steps
    _multiply(w, x, out=y)
    for j, step in _steps(x, neurons):
        steps[0, j] = step
    for start in span(0, w.shape[1], _STRIP):
        places = [start + i for i in range(0, _STRIP, _LANES)]
        residuals = [Variable(x[i]) for i in places]
        for j in neurons.each():
            output, step = y[0, j], steps[0, j]
            for i, residual in zip(places, residuals, strict=True):
                weights = w.along(j, i)
                residual.add_product(-output, weights)
                w[j, i] = mul_add(step, residual.get(), weights)


def _apex(x: _Row, neurons: _Neurons) -> None:
    """yⱼ = wⱼ·x − Σᵢ<ⱼ aⱼᵢ yᵢ;  Δwⱼ = η yⱼ (x − yⱼ wⱼ);  Δaⱼᵢ = η yⱼ (yᵢ − yⱼ aⱼᵢ)."""
    w, a, y = neurons.w, neurons.lateral, neurons.y
    _multiply(w, x, out=y)
    for j in neurons.each():
        output = Variable(y[0, j])
        for i in span(0, j):
            output.add_product(-a[j, i], y[0, i])
        y[0, j] = output.get()

    for j, step in _steps(x, neurons):
        keep = 1 - step * y[0, j]
        _Row(w, j).blend(keep, step, x)
        for i in span(0, j, _LANES):
            a[j, i] = mul_add(step, y.along_until(0, i, stop=j), keep * a.along(j, i))


def _ccipca(x: _Row, neurons: _Neurons) -> None:
    """vⱼ ← decay·vⱼ + yⱼ x, for vⱼ = powerⱼ·wⱼ and |wⱼ| = 1; then x ← x − (wⱼ·x) wⱼ."""
    for j in neurons.each():
        w = _Row(neurons.w, j)
        dots = _dots([w, x], x)
        y, square = dots.lane(0), dots.lane(1)
        kept = neurons.decay * neurons.power[0, j]
        if neurons.rate is not None:
            kept = 1 / neurons.rate
        power = sqrt(kept * kept + y * y * (2 * kept + square))  # |kept·w + y x|
        with when(power != 0):
            neurons.power[0, j] = power
            keep, add = kept / power, y / power
            new_y = y * (kept + square) / power
            for i in w.places():
                weights = mul_add(add, x[i], keep * w[i])
                w[i] = weights
                x[i] = mul_add(-new_y, weights, x[i])


_RULES = {"oja": _sanger, "gha": _sanger, "apex": _apex, "ccipca": _ccipca}


def _steps(x: _Row, neurons: _Neurons) -> Iterator[tuple[Value, Value]]:
    """A loop over each j and its η yⱼ, which also updates the neuron's power.

    The gain η is one over that power, as in recursive least squares. Adding |yⱼ| times the length
    of what the earlier neurons leave of x keeps every step shorter than the weights.
    """
    unexplained = Variable(_dots([x], x).lane(0))
    for j in neurons.each():
        y = neurons.y[0, j]
        power = mul_add(neurons.decay, neurons.power[0, j], y * y)
        neurons.power[0, j] = power
        if neurons.rate is None:
            step = y / (power + abs(y) * sqrt(abs(unexplained.get())))
            yield j, (power != 0).choose(step, 0.0)
        else:
            yield j, neurons.rate * y
        unexplained.add_product(-y, y)


def _dots(rows: Sequence[_Row], x: _Row) -> Value:
    """A vector of the dot products of 1, 2 or 4 rows with x, whose loads they share."""
    step = _STRIP if len(rows) < _CHAINS else _PAIR
    offsets = range(0, step, _LANES)
    sums = [[Variable(x.matrix.full(0.0)) for _ in offsets] for _ in rows]
    for i in span(0, x.matrix.shape[1], step):
        for row, chains in zip(rows, sums, strict=True):
            for offset, chain in zip(offsets, chains, strict=True):
                chain.add_product(row[i + offset], x[i + offset])
    return totals([reduce(operator.add, map(Variable.get, chains)) for chains in sums])


def _multiply(w: Matrix, x: _Row, out: Matrix) -> None:
    """out ← W x, a few rows at a time. The last is repeated to fill its group."""
    last = w.shape[0] - 1
    for j in span(0, w.shape[0], _CHAINS):
        out[0, j] = _dots([_Row(w, least(j + a, last)) for a in range(_CHAINS)], x)


def _standardise(
    rows: Matrix, at: Value, moments: Matrix, share: Value, x: _Row, scaled: bool
) -> None:
    """Welford's update of the running mean and variance. x becomes the row in their terms."""
    origin, mean, variance = (_Row(moments, i) for i in (_ORIGIN, _MEAN, _VARIANCE))
    shrink = sqrt(1 - share)  # makes x² what the row adds to the sum of squares
    for i in span(0, rows.shape[1], _LANES):
        step = (rows.along_until(at, i, stop=rows.shape[1]) - origin[i]) - mean[i]
        mean[i] = mul_add(share, step, mean[i])
        spread = (1 - share) * mul_add(share * step, step, variance[i])
        variance[i] = spread
        if scaled:
            x[i] = (spread != 0).choose(shrink * step / sqrt(spread), 0.0)
        else:
            x[i] = shrink * step


def _watch(x: _Row, share: Value, frame: Matrix, z: Matrix, outputs: Matrix, squares: _Row) -> None:
    """Updates the running averages of z zᵀ, for z = frame·x, and of the squares of x."""
    _multiply(frame, x, out=z)
    for j in span(0, frame.shape[0]):
        _Row(outputs, j).blend(1 - share, share * z[0, j], _Row(z))
    for i in x.places():
        squares[i] = mul_add(share, mul_add(x[i], x[i], -squares[i]), squares[i])


def show(rows: Floats, layer: "Layer", schedule: "Schedule") -> None:
    """Shows the rows in turn to a layer, and changes its arrays in place."""
    neurons, width = layer.weights.shape
    # Matrices of one width travel together, since each argument slows the learning of one row.
    wide = _stacked([layer.moments, layer.weights, layer.frame], spare_rows=1, multiple=_STRIP)
    narrow = _stacked([layer.outputs, layer.lateral], spare_rows=2, multiple=_PAIR)
    _show(
        np.ascontiguousarray(rows),
        wide,
        narrow,
        layer.power[None],
        layer.seen,
        float(schedule.memory),
        float(schedule.rate) if schedule.rate else None,
        rule=schedule.rule,
        scaled=schedule.scaled,
    )
    layer.moments[:] = wide[:_MOMENTS, :width]
    layer.weights[:] = wide[_MOMENTS : _MOMENTS + neurons, :width]
    layer.outputs[:] = narrow[:neurons, :neurons]
    layer.lateral[:] = narrow[neurons : 2 * neurons, :neurons]


def _stacked(matrices: list[Floats], spare_rows: int, multiple: int) -> Floats:
    """The matrices one below another and then rows of zeros, aligned and padded to a multiple."""
    rows = sum(map(len, matrices))
    width = matrices[0].shape[1]
    padded = width + -width % multiple
    # A spare cache line keeps the rows out of each other's cache sets.
    stack: Floats = aligned(rows + spare_rows, padded + LINE)[:, :padded]
    np.concatenate(matrices, out=stack[:rows, :width])
    return stack


@traced
def _show(
    rows: Matrix,
    wide: Matrix,
    narrow: Matrix,
    power: Matrix,
    seen: Value,
    memory: Value,
    rate: Value | None,
    *,
    rule: str,
    scaled: bool,
) -> None:
    neurons = power.shape[1]
    moments, weights, frame, room = wide.split(_MOMENTS, neurons, neurons, 1)
    outputs, lateral, y, steps = narrow.split(neurons, neurons, 1, 1)
    x = _Row(room)
    for at in span(0, rows.shape[0]):
        t = (seen + at + 1).astype(np.float64)
        _standardise(rows, at, moments, 1 / least(t, memory), x, scaled)
        # The second share is that of an exponential average as steady as `memory` equal rows.
        share = greatest(_RECENCY / (t + (_RECENCY - 1)), 2 / (memory + 1))
        _watch(x, share, frame, y, outputs, squares=_Row(moments, _MEAN_SQUARE))
        decay = 1 - 1 / least(t, _GAIN_MEMORY * memory)
        _RULES[rule](x, _Neurons(weights, lateral, power, y, steps, decay, rate))
