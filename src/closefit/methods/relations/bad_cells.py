"""Rows that break an equation by far more than its noise, and the cell that is to blame."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from closefit.engine import Factor, Request, Spectrum, decompose_factor, nonzero
from closefit.sources import Block, host, label_texts
from closefit.types import Floats, Mask
from .monitor import monitor_of
from .result import BadCell, Relations

MOST_NAMED = 100
_FAR = 5.0
"""In robust standard deviations."""


def _robust_sd(values: Floats) -> Floats:
    """Of each column about zero. A high quantile copes with values that are mostly zero."""
    deviations: Floats = np.quantile(np.abs(values), 0.8, axis=0) / 1.28
    return deviations


def trimmed(sample: Block) -> Spectrum:
    """The spectrum of a sample, less the rows in which a cell is far from what the others say."""
    kept = np.ones(len(sample), bool)
    for _ in range(5):
        spectrum = decompose_factor(Factor.of(sample.take(kept)), Request(standardised=True))
        rows = sample.minus(spectrum.centroid.high) / spectrum.units * (spectrum.norms > 0)
        vectors = spectrum.vectors
        residuals = (
            rows @ vectors.T / np.maximum(spectrum.singular[: len(vectors)], 1e-6) ** 2 @ vectors
        )
        residuals -= np.median(residuals, axis=0)
        worst = (np.abs(residuals) / nonzero(_robust_sd(residuals))).max(axis=1)
        now = worst <= max(_FAR, np.quantile(worst, 0.8))
        if (now == kept).all():
            break
        kept = now
    return spectrum


class Found(NamedTuple):
    """How many rows are bad, and the first of them."""

    rows: int
    cells: tuple[BadCell, ...]

    def plus(self, other: "Found") -> "Found":
        return Found(self.rows + other.rows, (self.cells + other.cells)[:MOST_NAMED])


@dataclass(frozen=True)
class Screen:
    """Limits for residuals, of which a row has to keep the absolute or the relative one."""

    found: Relations
    centres: Floats
    absolute: Floats
    relative: Floats
    typical: tuple[Floats, Floats]
    """Each column's median and robust standard deviation."""

    @classmethod
    def of(cls, found: Relations, sample: Block, rows: float) -> "Screen":
        values = sample.floats()
        residuals = found._residuals_of(values)
        residuals -= (centres := np.median(residuals, axis=0))
        sizes = nonzero(found._sizes_of(values))
        spare = max(len(sample) / 3, 2)
        times = max(_FAR, -scipy.special.stdtrit(spare, 0.005 / (rows * len(found))))
        rounding = np.where([r.exact for r in found], np.linalg.norm(found._root, axis=0), 0.0)
        absolute = times * np.maximum(_robust_sd(residuals), rounding)
        absolute[[relation.constant for relation in found]] = np.inf  # a rare value is no bad one
        relative = times * np.maximum(_robust_sd(residuals / sizes), 1e-12)
        medians = np.median(values, axis=0)
        return cls(
            found,
            centres + found._intercepts,
            absolute,
            relative,
            (medians, _robust_sd(values - medians)),
        )

    def bad(self, block: Block) -> Mask:
        matrix = self.found._matrix
        residuals = np.abs(host(block.floats() @ block.put(matrix.T)) - self.centres)
        bad: Mask = (residuals > self.absolute).any(axis=1)
        if len(at := np.flatnonzero(bad)):
            sizes = self.found._sizes_of(block.take(at).dense().floats())
            bad[at] = (residuals[at] > np.maximum(self.absolute, self.relative * sizes)).any(axis=1)
        return bad if block.weights is None else bad & (block.weights > 0)

    def without_bad(self, block: Block) -> Block:
        if not (bad := self.bad(block)).any():
            return block
        return replace(
            block, weights=np.where(bad, 0.0, 1.0 if block.weights is None else block.weights)
        )

    def named(self, block: Block) -> Found:
        return self.blamed(block.take(self.bad(block)))

    def blamed(self, bad: Block) -> Found:
        """The likely column in each of these bad rows."""
        odd = bad.take(slice(MOST_NAMED)).dense()
        if not len(odd):
            return Found(0, ())
        shares = monitor_of(self.found, 0.01)(odd).blame
        likely = 3 * shares >= shares.max(axis=1, keepdims=True)
        # Of columns that the equations cannot tell apart, one may have a wild value.
        wildness = np.abs(odd.floats() - self.typical[0]) / nonzero(self.typical[1]) * likely
        wild = (wildness > _FAR) & (3 * wildness > wildness.max(axis=1, keepdims=True))
        likely = np.where(wild.any(axis=1, keepdims=True), wild, likely)
        columns = [tuple(self.found.columns[j] for j in np.flatnonzero(row)) for row in likely]
        labels = label_texts(odd)
        return Found(len(bad), tuple(map(BadCell, odd.positions.tolist(), labels, columns)))
