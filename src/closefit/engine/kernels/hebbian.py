"""Hebbian rules. Each shows one centred row x to a layer of linear neurons with weights w."""

import numba
import numpy as np

from closefit.engine.kernels import VECTORISE, aligned, held, kernel
from closefit.types import Floats


@kernel(fastmath=VECTORISE)
def _dots(w: Floats, x: Floats) -> tuple[float, float]:
    """w·x and x·x."""
    y = square = 0.0
    for i in range(len(x)):
        y, square = y + w[i] * x[i], square + x[i] * x[i]
    return y, square


@kernel(fastmath=VECTORISE)
def _respond(weights: Floats, x: Floats, y: Floats) -> None:
    """y = W x."""
    last = len(weights) - 1
    for j in range(0, len(weights), 4):  # four at a time, so that their sums overlap
        j1, j2, j3 = min(j + 1, last), min(j + 2, last), min(j + 3, last)
        a = b = c = d = 0.0
        for i in range(len(x)):
            a, b = a + weights[j, i] * x[i], b + weights[j1, i] * x[i]
            c, d = c + weights[j2, i] * x[i], d + weights[j3, i] * x[i]
        y[j3], y[j2], y[j1], y[j] = d, c, b, a


@kernel()
def _gain(power: Floats, j: int, y: float, square: float, decay: float, rate: float) -> float:
    """One over the neuron's recent output power, capped so that no step outgrows the weights."""
    power[j] = decay * power[j] + y * y
    return rate if rate else 1 / (power[j] + abs(y) * np.sqrt(square)) if power[j] else 0.0


@kernel(fastmath=VECTORISE)
def _sanger(
    x: Floats, weights: Floats, y: Floats, power: Floats, decay: float, rate: float
) -> None:
    """Δwⱼ = η yⱼ (x − Σᵢ≤ⱼ yᵢ wᵢ). With one neuron this is Oja's rule."""
    _respond(weights, x, y)
    square = _dots(x, x)[0]
    for j in range(len(weights)):
        output = y[j]
        step = _gain(power, j, output, abs(square), decay, rate) * output
        square -= output * output
        for i in range(len(x)):
            rest = x[i] - output * weights[j, i]
            weights[j, i] += step * rest
            x[i] = rest


@kernel(fastmath=VECTORISE)
def _apex(
    x: Floats, weights: Floats, lateral: Floats, y: Floats, power: Floats, decay: float, rate: float
) -> None:
    """yⱼ = wⱼ·x − Σᵢ<ⱼ aⱼᵢ yᵢ;  Δwⱼ = η yⱼ (x − yⱼ wⱼ);  Δaⱼᵢ = η yⱼ (yᵢ − yⱼ aⱼᵢ)."""
    claimed = 0.0
    for j in range(len(weights)):
        w, a = weights[j], lateral[j]
        output, square = _dots(w, x)
        for i in range(j):
            output -= a[i] * y[i]
        step = _gain(power, j, output, abs(square - claimed), decay, rate) * output
        for i in range(len(x)):
            w[i] += step * (x[i] - output * w[i])
        for i in range(j):
            a[i] += step * (y[i] - output * a[i])
        y[j], claimed = output, claimed + output * output


@kernel(fastmath={"contract"})  # reordering would move the divisions into the loop
def _ccipca(x: Floats, weights: Floats, power: Floats, decay: float, rate: float) -> None:
    """vⱼ ← decay·vⱼ + yⱼ x, for vⱼ = powerⱼ·wⱼ; then x loses its part along wⱼ."""
    for j in range(len(weights)):
        w = weights[j]
        y, square = _dots(w, x)
        old = 1 / rate if rate else decay * power[j]
        length = np.sqrt(old * old + y * y * (2 * old + square))
        if length:
            keep, add, along = old / length, y / length, y * (old + square) / length
            for i in range(len(x)):
                w[i] = keep * w[i] + add * x[i]
                x[i] -= along * w[i]
            power[j] = length


@kernel(fastmath=VECTORISE)
def _standardise(row: Floats, moments: Floats, share: float, scaled: bool, x: Floats) -> None:
    """Welford's update of the running mean and variance, and the row in their terms."""
    origin, mean, variance = moments[0], moments[1], moments[2]
    for i in range(len(x)):
        step = (row[i] - origin[i]) - mean[i]
        mean[i] += share * step
        variance[i] = (1 - share) * (variance[i] + share * step * step)
        x[i] = step
    shrink = np.sqrt(1 - share)
    for i in range(len(x)):
        x[i] *= shrink
    if scaled:
        for i in range(len(x)):
            x[i] = x[i] / np.sqrt(variance[i]) if variance[i] else 0.0


@kernel(fastmath=VECTORISE)
def _watch(
    x: Floats, frame: Floats, fade: float, z: Floats, outputs: Floats, squares: Floats
) -> None:
    """Running averages of the products of x's coordinates in `frame`, and of its squares."""
    _respond(frame, x, z)
    for j in range(len(frame)):
        gain = fade * z[j]
        for i in range(len(z)):
            outputs[j, i] = (1 - fade) * outputs[j, i] + gain * z[i]
    for i in range(len(x)):
        squares[i] += fade * (x[i] * x[i] - squares[i])


@kernel(
    *(
        held(2, readonly=True),
        numba.int64,
        numba.int64,
        numba.float64,
        numba.float64,
        numba.boolean,
    ),
    *(held(2), held(2), held(2), held(1), held(2), held(2)),
)
def learn(
    rows: Floats,
    rule: int,
    seen: int,
    memory: float,
    rate: float,
    scaled: bool,
    moments: Floats,
    weights: Floats,
    lateral: Floats,
    power: Floats,
    frame: Floats,
    outputs: Floats,
) -> None:
    """Shows the rows in turn to a layer that has seen some already. Rule 0, 1, 2: as above."""
    neurons, width = weights.shape
    # Stores are twice as fast to rows that start on cache lines.
    x, y, w = aligned(1, width)[0, :width], aligned(1, neurons)[0], aligned(neurons, width)
    w[:, :width] = weights
    products = aligned(neurons, neurons)  # whole vectors, with no remainder to loop over
    products[:, :neurons] = outputs
    for index in range(len(rows)):
        t = seen + index + 1.0
        _standardise(rows[index], moments, 1 / min(t, memory), scaled, x)
        _watch(x, frame, max(3 / (t + 2), 2 / (memory + 1)), y, products, moments[3])
        decay = 1 - 1 / min(t, memory / 2)
        if rule == 0:
            _sanger(x, w, y, power, decay, rate)
        elif rule == 1:
            _apex(x, w, lateral, y, power, decay, rate)
        else:
            _ccipca(x, w, power, decay, rate)
    weights[:], outputs[:] = w[:, :width], products[:, :neurons]
