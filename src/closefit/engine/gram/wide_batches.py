"""A summary of many columns that grows by batches, which wait until they repay a merge."""

from dataclasses import dataclass

import numpy as np

from closefit.sources import ArraySource, Source
from closefit.types import EPSILON, Floats
from ..centroid import centre
from ..dense import gram_root
from ..factor import Factor, require_room_for_factors, root_of
from ..spectrum import TOLERANCE
from ..summing import squaring_error
from ..vectors import column_norms

_WAITING = 2
"""The rows that are held, per column."""


@dataclass(frozen=True)
class WideBatches:
    """Factors whose roots are centred rows, after one that may stand for many more."""

    parts: tuple[Factor, ...]
    leading: int | None
    """How many components must stay accurate; None for all."""

    def plus(self, batch: Source) -> "WideBatches":
        """The summary with these rows too."""
        require_room_for_factors(batch)
        parts = self.parts
        for block in batch.blocks():
            parts += (Factor(*centre(block)),)
            if sum(len(part.root) for part in parts) > _WAITING * len(batch.columns):
                parts = (WideBatches(parts, self.leading).compact,)
        return WideBatches(parts, self.leading)

    @property
    def n(self) -> int:
        """As `Centroid.n`, without merging."""
        centroids = [part.centroid for part in self.parts]
        if any(centroid.relative for centroid in centroids):
            return sum(centroid.rows for centroid in centroids)
        return sum(centroid.n for centroid in centroids)

    @property
    def dropped(self) -> int:
        return sum(part.centroid.dropped for part in self.parts)

    @property
    def factor(self) -> Factor:
        return Factor.stacked(self.parts)

    @property
    def compact(self) -> Factor:
        """The same with no more rows than columns."""
        rows = (factor := self.factor).root
        return factor if len(rows) <= rows.shape[1] else Factor(factor.centroid, self._root(rows))

    def _root(self, rows: Floats) -> Floats:
        """By Cholesky, if squaring leaves the wanted components their digits."""
        block = ArraySource(rows).gather()
        if self.leading and 1e-100 < (norm := column_norms(rows).max()) < 1e100:
            root = gram_root(rows.T @ rows)
            # No component of the largest rows is larger than the same one of all rows.
            largest = root[np.argsort(-np.vecdot(root, root))[: 4 * self.leading]]
            values = np.linalg.eigvalsh(largest @ largest.T)[::-1][self.leading - 1 :]
            if (
                len(values)
                and squaring_error(rows, block) * EPSILON * norm**2 < TOLERANCE * values[0]
            ):
                return root
        return root_of(rows, block)
