"""The errors and distances of a calibration's own rows, and which of those rows are odd."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from closefit.engine import Centroid, column_norms, nonzero
from closefit.inference.dispersion import critical_t, quantile_sd
from closefit.inference.limits import t2_limit
from closefit.sources import Affine, Block, Source, host, label_texts, stack
from closefit.sources.head import HELD_ROWS
from closefit.sources.sampling import sample_among, sample_with_extremes
from closefit.transforms import Scaling
from closefit.types import Floats, Mask
from .folds import Folds
from .path import HeldOut, Path
from .schemes import FIRST_OWN_LABEL
from .validation import OddRow

MOST_NAMED = 100  # odd rows of each kind, which keeps the result small
_TYPICAL_ROWS = HELD_ROWS // 2  # 2,500 give a standard deviation to 1/√5000, or 1.4%
_FALSE_ALARMS = 0.05  # how often a clean calibration has a row named, by Bonferroni's rule
_UPPER_QUARTILE = 0.75  # gives a rough SD, even if nearly a quarter of the rows are bad
_CORE_SDS = 3.5  # errors beyond so many rough SDs do not count toward the robust one
_HIGH_LEVERAGE = 3  # the customary multiple of the mean leverage, above which a row is worth a look


class Fit(NamedTuple):
    """A regression on all components of a path."""

    path: Path
    centroid: Centroid  # of all rows
    origin: tuple[Floats, Floats]  # the point that the fit passes through, as high and low parts
    samples: float  # the number of independent rows among all


@dataclass(frozen=True)
class Residuals:
    """How r of a calibration's rows fare under a fit."""

    fit: Fit
    block: Block  # the rows, for their positions, weights and labels
    errors: Floats  # (r, q) measured less predicted
    t2: Floats  # (r,) Hotelling's T², the squared distance within the components
    q: Floats  # (r,) the squared distance from the components
    typical: Mask  # (r,) which rows stand for all, and were not picked for being extreme

    @classmethod
    def held_out(cls, fit: Fit, block: Block, folds: Folds, held_out: HeldOut) -> Self:
        """The residuals from cross-validation, where the folds hold these very rows."""
        in_order = np.argsort(np.concatenate(folds.members))
        errors, leverages, distances = (figures[in_order, fit.path.k] for figures in held_out)
        weights = block.row_weights()
        return cls(
            fit,
            block,
            errors=errors / np.sqrt(weights)[:, None],
            t2=leverages / weights * folds.training_weights[folds.fold],
            q=distances / weights,
            typical=np.ones(len(block), bool),
        )

    @classmethod
    def fitted(cls, fit: Fit, block: Block) -> Self:
        """The residuals of a few among so many rows that holding one out would change nothing."""
        path = fit.path
        x, y = np.split(Scaling(*fit.origin)(block), [len(path.units)], axis=1)
        errors = y - x @ path.coefficients
        t2, q = path.subspace(fit.centroid.weight).distances(x / path.units)
        return cls(fit, block, errors, t2, q, typical=np.ones(len(block), bool))

    @classmethod
    def surveyed(cls, fit: Fit, source: Source) -> Self:
        """The fitted residuals of the most extreme rows and a sample of all, from one pass."""
        k, responses = fit.path.amounts.shape
        from_x = [fit.path.directions, -fit.path.coefficients]
        from_y = [np.zeros((responses, k)), np.eye(responses)]
        scores_and_errors = Affine(np.block([from_x, from_y]), fit.origin)

        def thinned(block: Block, wanted: int) -> Block:
            sizes = _extremeness(block, scores_and_errors, k)
            return sample_with_extremes(block, wanted, sizes, MOST_NAMED).usable()

        def of_block(block: Block) -> Block:
            """A block offers its share of the sample and some to spare, which is quick to merge."""
            share = _TYPICAL_ROWS * len(block) // fit.centroid.rows
            return thinned(block, min(share + MOST_NAMED, _TYPICAL_ROWS))

        def merged(first: Block, second: Block) -> Block:
            both = stack([first, second])
            if len(both) > HELD_ROWS:
                return thinned(both, _TYPICAL_ROWS)
            return both

        block = source.fold(of_block, merged)
        typical = np.zeros(len(block), bool)
        typical[sample_among(block.positions, _TYPICAL_ROWS)] = True
        return replace(cls.fitted(fit, block), typical=typical)

    def rms(self, rows: Mask) -> Floats:
        """(q,) The root mean square of some rows' errors, at mean weight and no leverage."""
        counts = rows * self.block.row_counts()
        return column_norms(self._levelled_errors() * np.sqrt(counts / counts.sum())[:, None])

    def bad_fits(self, floor: Floats) -> list[OddRow]:
        """The rows whose error chance does not explain, sized in robust standard deviations.

        `floor` is the least standard deviation of each response, below which errors are rounding.
        """
        sizes = np.abs(self._levelled_errors())
        rough_sd = quantile_sd(sizes[self.typical], _UPPER_QUARTILE)
        core = (sizes <= _CORE_SDS * rough_sd) & self.typical[:, None]
        robust_sd = column_norms(np.where(core, sizes, 0.0)) / np.sqrt(core.sum(axis=0))
        worst = (sizes / nonzero(np.maximum(robust_sd, floor))).max(axis=1)

        tests = self.fit.samples * sizes.shape[1]
        dof = max(self.fit.samples / 2, 2)  # as a robust standard deviation is less precise
        return self._named(worst > critical_t(_FALSE_ALARMS, dof, tests), worst)

    def high_leverage(self) -> list[OddRow]:
        """The rows whose leverage chance does not explain, sized in multiples of the mean."""
        k, samples = self.fit.path.k, self.fit.samples
        limit = t2_limit(k, samples, _FALSE_ALARMS / samples, training=False)
        multiples = (1 + self.t2) / (1 + k)
        return self._named((self.t2 > limit) & (multiples > _HIGH_LEVERAGE), multiples)

    def _levelled_errors(self) -> Floats:
        """(r, q) The errors as they would be at mean weight and at no leverage."""
        own_variances = self.fit.centroid.mean_weight / self.block.observation_weights()
        spreads: Floats = np.sqrt(own_variances + (1 + self.t2) / self.fit.samples)
        return self.errors / spreads[:, None]

    def _named(self, is_odd: Mask, sizes: Floats) -> list[OddRow]:
        """The marked rows, the largest first."""
        odd = np.flatnonzero(is_odd)
        odd = odd[np.argsort(-sizes[odd], kind="stable")[:MOST_NAMED]]
        rows = self.block.take(odd)
        labels = label_texts(rows, FIRST_OWN_LABEL)
        return list(map(OddRow, rows.positions.tolist(), labels, sizes[odd].tolist()))


def _extremeness(block: Block, scores_and_errors: Affine, k: int) -> Floats:
    """(n, 1 + q) Each row's leverage and weighted errors, or NaN if it is not fitted."""
    scores, errors = np.split(host(scores_and_errors(block)), [k], axis=1)
    sizes = np.empty((len(block), 1 + errors.shape[1]), order="F")  # to be searched by column
    sizes[:, 0] = np.square(scores, order="F").sum(axis=1)
    np.abs(errors, out=sizes[:, 1:])
    if block.weights is not None:
        sizes[:, 1:] *= np.sqrt(block.observation_weights())[:, None]
        sizes[block.weights == 0] = np.nan
    return sizes
