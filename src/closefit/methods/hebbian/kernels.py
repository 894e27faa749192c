"""Hebbian rules. Each shows one centred row x to a layer of linear neurons with weights w.

Vectors are matrices of one row, and all rows are padded with zeros to whole strips of lanes.
"""

import math

from closefit.runtime.compiling import fusing, held, inner, kernel
from closefit.runtime.lanes import LANES, STRIP, Lanes, Two, filled, load, mul_add, store, total
from closefit.runtime.memory import aligned
from closefit.types import Floats

SANGER, APEX, CCIPCA = range(3)
RULES = {"oja": SANGER, "gha": SANGER, "apex": APEX, "ccipca": CCIPCA}

_ORIGIN, _MEAN, _VARIANCE, _SQUARE = range(4)
"""The rows of `moments`."""


@fusing
def _gain(power: Floats, j: int, y: float, square: float, decay: float, rate: float) -> float:
    """One over the neuron's recent output power, capped so that no step outgrows the weights."""
    power[j] = decay * power[j] + y * y
    if rate or not power[j]:
        return rate
    return float(1 / (power[j] + abs(y) * math.sqrt(abs(square))))


@inner
def _sanger(x: Floats, w: Floats, y: Floats, power: Floats, decay: float, rate: float) -> None:
    """Δwⱼ = η yⱼ (x − Σᵢ≤ⱼ yᵢ wᵢ). With one neuron this is Oja's rule."""
    _respond(w, x, y)
    square = _dot(x, 0, x)
    for j in range(len(w)):  # y's second row takes each step, η yⱼ
        y[1, j] = _gain(power, j, y[0, j], square, decay, rate) * y[0, j]
        square -= y[0, j] ** 2
    for i in range(0, x.shape[1], STRIP):
        i1, i2, i3 = i + LANES, i + 2 * LANES, i + 3 * LANES
        a, b, c, d = load(x, 0, i), load(x, 0, i1), load(x, 0, i2), load(x, 0, i3)
        for j in range(len(w)):
            less, step = filled(-y[0, j]), filled(y[1, j])
            a, b = _deflate(w, j, i, a, less, step), _deflate(w, j, i1, b, less, step)
            c, d = _deflate(w, j, i2, c, less, step), _deflate(w, j, i3, d, less, step)


@inner
def _deflate(w: Floats, j: int, i: int, x: Lanes, less: Lanes, step: Lanes) -> Lanes:
    """What is left of x after the neuron's share, toward which the neuron takes a step."""
    weights = load(w, j, i)
    rest = mul_add(less, weights, x)
    store(w, j, i, mul_add(step, rest, weights))
    return rest


@fusing
def _apex(
    x: Floats, w: Floats, lateral: Floats, y: Floats, power: Floats, decay: float, rate: float
) -> None:
    """yⱼ = wⱼ·x − Σᵢ<ⱼ aⱼᵢ yᵢ;  Δwⱼ = η yⱼ (x − yⱼ wⱼ);  Δaⱼᵢ = η yⱼ (yᵢ − yⱼ aⱼᵢ)."""
    _respond(w, x, y)
    square = _dot(x, 0, x)
    for j in range(len(w)):
        output = y[0, j]
        for i in range(j):
            output -= lateral[j, i] * y[0, i]
        step = _gain(power, j, output, square, decay, rate) * output
        _blend(w, j, 1 - step * output, x, 0, step)
        for i in range(j):
            lateral[j, i] += step * (y[0, i] - output * lateral[j, i])
        y[0, j], square = output, square - output * output


@fusing
def _ccipca(x: Floats, w: Floats, power: Floats, decay: float, rate: float) -> None:
    """vⱼ ← decay·vⱼ + yⱼ x, for vⱼ = powerⱼ·wⱼ; then x loses its part along wⱼ."""
    for j in range(len(w)):
        y, square = _dot(w, j, x), _dot(x, 0, x)
        old = 1 / rate if rate else decay * power[j]
        length = math.sqrt(old * old + y * y * (2 * old + square))
        if length:
            _blend(w, j, old / length, x, 0, y / length)
            _blend(x, 0, 1.0, w, j, -y * (old + square) / length)
            power[j] = length


@inner
def _dot(w: Floats, j: int, x: Floats) -> float:
    """wⱼ·x"""
    sums = filled(0.0), filled(0.0)
    for i in range(0, x.shape[1], 2 * LANES):
        sums = _accumulate(sums, w, j, x, i)
    return float(total(sums[0] + sums[1]))


@inner
def _respond(w: Floats, x: Floats, y: Floats) -> None:
    """y = W x, four neurons at a time so that they share the loads of x."""
    last = len(w) - 1
    for j in range(0, len(w), 4):
        j1, j2, j3 = min(j + 1, last), min(j + 2, last), min(j + 3, last)
        a = b = c = d = filled(0.0), filled(0.0)
        for i in range(0, x.shape[1], 2 * LANES):
            a, b = _accumulate(a, w, j, x, i), _accumulate(b, w, j1, x, i)
            c, d = _accumulate(c, w, j2, x, i), _accumulate(d, w, j3, x, i)
        y[0, j3], y[0, j2] = total(d[0] + d[1]), total(c[0] + c[1])
        y[0, j1], y[0, j] = total(b[0] + b[1]), total(a[0] + a[1])


@inner
def _accumulate(sums: Two, w: Floats, j: int, x: Floats, i: int) -> Two:
    """Two sums, since each step of one would wait for the last."""
    first = mul_add(load(w, j, i), load(x, 0, i), sums[0])
    return first, mul_add(load(w, j, i + LANES), load(x, 0, i + LANES), sums[1])


@inner
def _blend(a: Floats, j: int, keep: float, b: Floats, k: int, add: float) -> None:
    """aⱼ ← keep·aⱼ + add·bₖ"""
    kept, added = filled(keep), filled(add)
    for i in range(0, a.shape[1], LANES):
        store(a, j, i, mul_add(added, load(b, k, i), kept * load(a, j, i)))


@fusing
def _standardise(
    rows: Floats, at: int, moments: Floats, share: float, scaled: bool, x: Floats
) -> None:
    """Welford's update of the running mean and variance, and the row in their terms."""
    width, shrink = rows.shape[1], math.sqrt(1 - share)
    for i in range(width):
        step = (rows[at, i] - moments[_ORIGIN, i]) - moments[_MEAN, i]
        moments[_MEAN, i] += share * step
        moments[_VARIANCE, i] = (1 - share) * (moments[_VARIANCE, i] + share * step * step)
        x[0, i] = shrink * step
    if scaled:
        for i in range(width):
            x[0, i] = x[0, i] / math.sqrt(moments[_VARIANCE, i]) if moments[_VARIANCE, i] else 0.0


@fusing
def _watch(
    x: Floats, frame: Floats, fade: float, z: Floats, outputs: Floats, moments: Floats
) -> None:
    """Running averages of the products of x's coordinates in `frame`, and of its squares."""
    _respond(frame, x, z)
    for j in range(len(frame)):
        _blend(outputs, j, 1 - fade, z, 0, fade * z[0, j])
    for i in range(moments.shape[1]):
        moments[_SQUARE, i] += fade * (x[0, i] * x[0, i] - moments[_SQUARE, i])


_SCHEDULE = "int64", "int64", "float64", "float64", "boolean"


@kernel(held(2, readonly=True), *_SCHEDULE, held(1), *(held(2),) * 7)
def show(
    rows: Floats,
    rule: int,
    seen: int,
    memory: float,
    rate: float,
    scaled: bool,
    power: Floats,
    moments: Floats,
    lateral: Floats,
    w: Floats,
    frame: Floats,
    outputs: Floats,
    x: Floats,
    y: Floats,
) -> None:
    """Shows the rows in turn to a layer that has seen some. x and y are room to work in."""
    for at in range(len(rows)):
        t = seen + at + 1.0
        _standardise(rows, at, moments, 1 / min(t, memory), scaled, x)
        _watch(x, frame, max(3 / (t + 2), 2 / (memory + 1)), y, outputs, moments)
        decay = 1 - 1 / min(t, memory / 2)
        if rule == SANGER:
            _sanger(x, w, y, power, decay, rate)
        elif rule == APEX:
            _apex(x, w, lateral, y, power, decay, rate)
        else:
            _ccipca(x, w, power, decay, rate)


def padded(matrix: Floats) -> Floats:
    """A copy in the form that `show` needs for w, frame, outputs, x and y."""
    copy: Floats = aligned(len(matrix), matrix.shape[1], multiple=STRIP)
    copy[:, : matrix.shape[1]] = matrix
    return copy
