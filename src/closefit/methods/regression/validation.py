"""Cross-validation: how many components, how large the errors, and which rows are odd."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from closefit.engine import Centroid, column_norms, nonzero
from closefit.inference.limits import t2_limit
from closefit.saving.records import Saved
from closefit.sources import (
    Affine,
    Block,
    Source,
    golden_sequence,
    host,
    label_texts,
    stack,
)
from closefit.types import Floats, Indices, Mask
from .folds import Folds
from .path import HeldOut, Path
from .schemes import NAME

_TYPICAL_ROWS, _MOST_NAMED = 2500, 100
_BY_CHANCE = 0.05
"""How often a clean calibration has a row named."""


@dataclass(frozen=True)
class OddRow(Saved, kind="OddRow"):
    """A row that a calibration names.

    Attributes:
        row: Its position, from 0.
        label: Its id, or else its first label, if it has one.
        size: Its error in standard deviations, or its leverage as a multiple of the mean.
    """

    row: int
    label: str | None
    size: float


@dataclass(frozen=True, eq=False)
class Validation(Saved, kind="Validation"):
    """What holding rows out showed. Shapes are for one response, as in `Regression`.

    Attributes:
        scheme: How the rows were held out, in words.
        samples: The number of rows, with replicates as one, and fewer if errors are correlated.
        replicates: The mean number of rows that were held out as one.
        noise: The standard deviation of an error at no leverage, on which intervals rest.
        serial_correlation: That of consecutive errors, or 0 where chance would explain it.
        rows: (v,) The positions of the rows in `residuals`: all, or a sample of over 5,000.
        measured: (v,) Their responses.
        residuals: (v,) Measured less predicted, with the row held out unless it is such a sample.
        bad_fits: The rows whose error chance does not explain, the worst first and at most 100.
        high_leverage: Those whose predictors are far from the others'.
        ignored: How many of the bad fits had no say in the choice of k.
        chose_k: Whether k was chosen, and not given.
        plain: Whether this is least squares on independent rows, whose intervals are exact.
    """

    scheme: str
    samples: float
    replicates: float
    noise: float | Floats
    serial_correlation: float | Floats
    rows: Indices
    measured: Floats
    residuals: Floats
    bad_fits: tuple[OddRow, ...]
    high_leverage: tuple[OddRow, ...]
    ignored: int
    chose_k: bool
    plain: bool

    def _bad_responses(self, odd: OddRow) -> list[int]:
        """Where a bad fit lies, by position, if the row is among `rows`."""
        errors = np.abs(self.residuals[self.rows == odd.row]).ravel()
        if not len(errors):
            return []
        sizes = errors / nonzero(np.ravel(self.noise))
        return [int(j) for j in np.flatnonzero(sizes >= min(sizes.max(), 3))]


class Curve(NamedTuple):
    """The errors in rows held out, with 0, 1, 2, … components."""

    folds: Folds
    held_out: HeldOut
    rmse: Floats
    """(c, q)"""
    best: int
    chosen: int
    """The fewest components within one standard error of the best."""

    @classmethod
    def of(cls, folds: Folds, held_out: HeldOut) -> "Curve":
        weights = folds.weights
        # Several responses count alike, whatever their units.
        units = nonzero(column_norms(held_out.errors[:, 0]))
        starts = np.cumsum([0, *map(len, folds.members[:-1])])
        squares = np.add.reduceat(np.square(held_out.errors / units), starts)
        losses = squares.sum(axis=2) * (weights.sum() / weights[:, None])
        mean = np.average(losses, axis=0, weights=weights)
        best = int(np.argmin(mean))
        variance = np.average((losses[:, best] - mean[best]) ** 2, weights=weights)
        limit = mean[best] + np.sqrt(variance / (len(folds) - 1)) + 1e-24
        rmse = np.sqrt(squares.sum(axis=0) / weights.sum()) * units
        return cls(folds, held_out, rmse, best, int(np.argmax(mean <= limit)))


@dataclass(frozen=True)
class Errors:
    """How some rows fare under a number of components.

    Attributes:
        block: The rows, for their positions, weights and labels.
        residuals: (r, q)
        t2: (r,) Their squared distance within the components.
        q: (r,) That from the components.
        typical: (r,) Which of them stand for all rows, and were not picked for being extreme.
        centroid: That of all rows.
        samples: The number of independent rows among all.
    """

    block: Block
    residuals: Floats
    t2: Floats
    q: Floats
    typical: Mask
    centroid: Centroid
    samples: float

    @classmethod
    def held_out(cls, block: Block, curve: Curve, k: int, samples: float) -> "Errors":
        """For folds of these very rows."""
        folds, weights = (
            curve.folds,
            np.ones(len(block)) if block.weights is None else block.weights,
        )
        back = np.argsort(np.concatenate(folds.members))
        errors, leverages, distances = (values[back, k] for values in curve.held_out)
        t2 = leverages / weights * folds.training_weights[folds.fold]
        figures = errors / np.sqrt(weights)[:, None], t2, distances / weights
        return cls(block, *figures, np.ones(len(block), bool), folds.whole.centroid, samples)

    @classmethod
    def fitted(
        cls, block: Block, path: Path, centroid: Centroid, centred: bool, samples: float
    ) -> "Errors":
        """For a few of so many rows that holding one out would change nothing."""
        moved = block.minus(centroid.high * centred, centroid.low * centred)
        x, y = np.split(moved, [len(path.units)], axis=1)
        scores = x @ path.directions
        rest = x / path.units - scores @ path.loadings.T
        figures = (
            y - scores @ path.amounts,
            np.vecdot(scores, scores) * centroid.weight,
            np.vecdot(rest, rest),
        )
        return cls(block, *figures, np.ones(len(block), bool), centroid, samples)

    @classmethod
    def surveyed(
        cls, source: Source, path: Path, centroid: Centroid, centred: bool, samples: float
    ) -> "Errors":
        """The same for the most extreme rows and a sample of the others, from one pass."""
        k, responses = path.amounts.shape
        both = np.block(
            [
                [path.directions, -path.directions @ path.amounts],
                [np.zeros((responses, k)), np.eye(responses)],
            ]
        )
        affine = Affine(both, (centroid.high * centred, centroid.low * centred))
        picked = partial(_picked, affine=affine, k=k, share=_TYPICAL_ROWS / centroid.rows)

        def merged(a: Block, b: Block) -> Block:
            both = stack([a, b])
            return picked(both) if len(both) > 2 * _TYPICAL_ROWS else both

        block = source.fold(picked, merged)
        typical = golden_sequence(block.positions) < _TYPICAL_ROWS / centroid.rows
        found = cls.fitted(block, path, centroid, centred, samples)
        return replace(found, typical=typical) if typical.any() else found

    @property
    def _weights(self) -> tuple[Floats, Floats]:
        """How precise each row is, and how many times it counts."""
        ones, weights = np.ones(len(self.block)), self.block.weights
        if weights is None:
            return ones, ones
        return (
            (weights / self.centroid.mean_weight, ones)
            if self.centroid.relative
            else (ones, weights)
        )

    @property
    def _levelled(self) -> Floats:
        """The residuals, as they would be at mean weight and at no leverage."""
        spreads = np.sqrt(1 / self._weights[0] + (1 + self.t2) / self.samples)
        levelled: Floats = self.residuals / spreads[:, None]
        return levelled

    def rms(self, rows: Mask) -> Floats:
        counts = self._weights[1] * rows
        return column_norms(self._levelled * np.sqrt(counts / counts.sum())[:, None])

    def misfits(self, floor: Floats) -> Floats:
        """Each row's worst error in robust standard deviations, or 0 if chance explains it."""
        sizes = np.abs(self._levelled)
        rough = np.quantile(sizes[self.typical], 0.75, axis=0) / 1.15
        core = (sizes <= 3.5 * rough) & self.typical[:, None]
        spreads = column_norms(sizes * core) / np.sqrt(core.sum(axis=0))
        worst = (sizes / nonzero(np.maximum(spreads, floor))).max(axis=1)
        chance = _BY_CHANCE / (2 * self.samples * sizes.shape[1])
        limit = -scipy.special.stdtrit(max(self.samples / 2, 2), chance)
        return np.where(worst > limit, worst, 0.0)

    def leverages(self, k: int) -> Floats:
        """Each row's leverage as a multiple of the mean if chance cannot explain it, or 0."""
        limit = t2_limit(k, self.samples, _BY_CHANCE / self.samples, training=False)
        times = (1 + self.t2) / (1 + k)
        return np.where((self.t2 > limit) & (times > 3), times, 0.0)

    def named(self, sizes: Floats) -> list[OddRow]:
        """The rows whose size is not 0, the largest first."""
        at = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), _MOST_NAMED)]
        odd = self.block.take(at)
        labels = label_texts(odd, NAME)
        return list(map(OddRow, odd.positions.tolist(), labels, sizes[at].tolist()))


def _picked(block: Block, affine: Affine, k: int, share: float) -> Block:
    """The rows with most leverage, those with the largest errors, and this share of all."""
    figures = host(affine(block))
    extremes = np.column_stack([np.vecdot(figures[:, :k], figures[:, :k]), np.abs(figures[:, k:])])
    extremes[:, 1:] *= 1.0 if block.weights is None else np.sqrt(block.weights)[:, None]
    picks = golden_sequence(block.positions) < share
    for sizes in np.nan_to_num(extremes).T:
        picks[np.argpartition(-sizes, min(_MOST_NAMED, len(sizes) - 1))[:_MOST_NAMED]] = True
    return block.take(picks).usable()
