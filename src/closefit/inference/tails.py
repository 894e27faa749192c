"""Limits for new rows, from the squared distances of rows that were held out.

Of n such rows and a new one, each is as likely as any other to be the farthest. So whatever their
law, the new row exceeds the rth largest of the n with probability r / (n + 1). That is conformal
prediction (Vovk, Gammerman and Shafer, 2005). A normal law gives a steadier limit than those few
largest rows do, so its limit stands unless they refute it.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import scipy

from closefit.saving.records import Saved
from closefit.sources.sampling import sample_of
from closefit.types import Floats, Indices
from .dispersion import REFUTED_BELOW
from .limits import Law, QuadraticForm

_SAMPLE_ROWS = 2000  # ten of so many lie beyond a limit at 0.5%, which gives its rate to a third
_SAMPLE_VALUES = 2**21  # a wide table has fewer, so that the sample is quick to copy: 16 MB
_KEPT_RANKS = 64  # of 2,000 rows, every rank to the tenth, and then one in each step of 13%

# A power law through two quantiles stands for the tail. A row is an outlier beyond the point that
# this law passes as seldom as a normal one passes 3 SD. A long tail moves that point out, and
# outliers do not.
_INNER_SHARE = 0.25
_OUTER_SHARE = 0.05  # so many of the rows can be outliers
_OUTLIER_RATE = 0.00135
_LEAST_INNER_RANK = 7
_LEAST_OUTER_RANK = 3  # so two rows can be outliers, however few there are
_STEEPEST_POWER = 2.0  # that of a squared Cauchy variable, for where most distances are 0


@dataclass(frozen=True, eq=False)
class Tails(Saved, kind="Tails"):
    """How large each of c squared distances is in the rows held out, less a few outliers.

    Attributes:
        rows: (c,) The number of rows that are no outliers.
        outliers: (c,) The number of the others.
        laws: (c, 2) The mean and the degrees of freedom of the scaled χ² that fits the rows.
        powers: (c,) How the distance grows as it gets rarer: the extreme value index.
        largest: (c, 64) The distances at some ranks, from the largest to the least.
    """

    rows: Indices
    outliers: Indices
    laws: Floats
    powers: Floats
    largest: Floats

    @classmethod
    def of(cls, distances: Floats, counts: Floats | None = None) -> Self:
        """The tails of (c, n) squared distances, of rows that were seen `counts` times."""
        if counts is not None:
            distances = distances[:, _as_often_as_counted(counts)]
        descending = np.sort(distances.clip(min=0))[:, ::-1]
        powers, fences = _power_laws(descending)
        outliers = np.count_nonzero(descending > fences[:, None], axis=1)
        rows = descending.shape[1] - outliers
        ordinary = (own[count:] for own, count in zip(descending, outliers, strict=True))
        laws = map(QuadraticForm.observed, ordinary)
        places = outliers[:, None] + _kept_ranks(rows) - 1
        return cls(
            rows=rows,
            outliers=outliers,
            laws=np.array([(law.mean, law.dof) for law in laws]),
            powers=powers,
            largest=np.take_along_axis(descending, places, axis=1),
        )

    def without_outliers(self, which: int, law: Law) -> Law:
        """A law that was fitted to all rows or, since outliers widen that, one of the others."""
        if not self.outliers[which]:
            return law
        return partial(QuadraticForm(*self.laws[which]).limit_from, self.rows[which])

    def limit(self, which: int, law: Law, alpha: float) -> float:
        """The limit of a distance by its law, or by the rows where they refute that law."""
        if not self._refute(which, law):
            return law(alpha)
        return max(law(alpha), self._conformal_limit(which, alpha))

    def _refute(self, which: int, law: Law) -> bool:
        """Whether the 2nd, 4th, 8th, … largest distance is beyond what chance would give.

        Under a law, the chance of exceeding the rth largest of n has a beta distribution. The
        largest has no say, since one row may well be an outlier.
        """
        rows = self.rows[which]
        ranks = 2 ** np.arange(1, max(int(math.log2(rows)), 2))
        if rows < ranks[0]:
            return False
        chances = scipy.special.betaincinv(ranks, rows + 1 - ranks, REFUTED_BELOW / len(ranks))
        return bool((self._at_ranks(which, ranks) > list(map(law, chances))).any())

    def _conformal_limit(self, which: int, alpha: float) -> float:
        """Outliers count among the alarms, but never push the limit past the other rows."""
        rank = alpha * (self.rows[which] + self.outliers[which] + 1)
        if rank >= 1:
            return float(self._at_ranks(which, max(int(rank) - self.outliers[which], 1)))
        # No row is so rare, so the power law goes on from the largest (Weissman, 1978).
        return float(self.largest[which, 0] * rank ** -self.powers[which])

    def _at_ranks(self, which: int, ranks: int | Indices) -> Floats:
        kept = _kept_ranks(self.rows[which])
        distances: Floats = np.interp(np.log(ranks), np.log(kept), self.largest[which])
        return distances


def sample_size(width: int) -> int:
    """The number of rows of this width that tails are found from."""
    return min(_SAMPLE_VALUES // width + 1, _SAMPLE_ROWS)


def _as_often_as_counted(counts: Floats) -> Indices:
    """The positions of rows, repeated by their counts, or in proportion if those are too many."""
    ends = np.cumsum(counts)
    copies = sample_of(int(ends[-1]), max(len(counts), _SAMPLE_ROWS))
    return np.searchsorted(ends, copies, side="right")


def _kept_ranks(rows: Indices) -> Indices:
    """(c, 64) Ranks from 1 to the number of rows, in equal ratios as far as whole numbers allow."""
    ranks: Floats = np.power.outer(rows, np.arange(_KEPT_RANKS) / (_KEPT_RANKS - 1))
    return np.rint(ranks).astype(np.intp)


def _power_laws(descending: Floats) -> tuple[Floats, Floats]:
    """The power of each tail, and the distance beyond which a row is an outlier."""
    count, rows = descending.shape
    outer_rank = max(int(_OUTER_SHARE * rows) + 1, _LEAST_OUTER_RANK)
    inner_rank = max(int(_INNER_SHARE * rows) + 1, _LEAST_INNER_RANK)
    if rows <= inner_rank:
        return np.zeros(count), np.full(count, np.inf)
    outer = descending[:, outer_rank - 1]
    inner = descending[:, inner_rank - 1]
    logs = np.log(np.maximum([outer, inner], np.finfo(float).tiny))
    powers = np.minimum((logs[0] - logs[1]) / math.log(inner_rank / outer_rank), _STEEPEST_POWER)
    return powers, outer * (outer_rank / rows / _OUTLIER_RATE) ** powers
