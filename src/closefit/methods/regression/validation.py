"""What cross-validation shows: how many components to use, and how large the errors are."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from closefit.engine import column_norms, nonzero
from closefit.inference.limits import standing_out
from closefit.inference.tails import Tails
from closefit.saving.records import Saved
from closefit.types import Floats, Indices
from .folds import Folds
from .path import HeldOut

_STANDARD_ERRORS = 1.0  # by which an error may exceed the least (Breiman and others, 1984)
_EXACT_FIT = 1e-24  # as a share of y's sum of squares: fits that agree with y to twelve digits tie


@dataclass(frozen=True)
class OddRow(Saved, kind="OddRow"):
    """A row that a calibration names as a bad fit, or for its high leverage.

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
    """What cross-validation showed. Shapes are for one response, as in `Regression`.

    Attributes:
        scheme: How the rows were held out, in words.
        samples: The number of rows, with replicates as one, and fewer if errors are correlated.
        replicates: The mean number of rows that were held out as one.
        noise: The standard deviation of an error at no leverage, on which intervals rest.
        serial_correlation: The correlation of consecutive errors, or 0 if chance explains it.
        rows: (v,) The positions of the rows in `residuals`: all, or a sample of over 5,000.
        measured: (v,) Their responses.
        residuals: (v,) Measured less predicted, with the row held out unless it is such a sample.
        bad_fits: The rows whose error chance does not explain, the worst first and at most 100.
        high_leverage: The rows whose predictors are far from the others'.
        ignored: How many of the bad fits had no say in the choice of k.
        chose_k: Whether k was chosen, and not given.
        plain: Whether this is least squares on independent rows, whose intervals are exact.
        tails: How large the squared errors are, in units of `noise`.
        block_rmse: The error when contiguous blocks are held out, if errors are serially correlated
            and the folds are not such blocks. Intervals then rest on it.
        left_out: The bad fits so gross that they would have decided the fit, and were not fitted.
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
    tails: Tails | None = field(default=None, repr=False)
    block_rmse: float | Floats | None = None
    left_out: tuple[OddRow, ...] = ()

    def _bad_responses(self, odd: OddRow) -> list[int]:
        """The positions of the responses in which a row fits badly, if it is among `rows`."""
        errors = np.abs(self.residuals[self.rows == odd.row]).ravel()
        if not len(errors):
            return []
        sizes = errors / nonzero(np.ravel(self.noise))
        return [int(j) for j in np.flatnonzero(standing_out(sizes))]


class Curve(NamedTuple):
    """The cross-validated error with 0, 1, 2, … components."""

    held_out: HeldOut  # the errors of the rows, fold by fold
    rmse: Floats  # (c, q)
    best: int  # the number of components with the least error
    chosen: int  # the fewest whose error is within one standard error of the least

    @classmethod
    def of(cls, folds: Folds, held_out: HeldOut) -> "Curve":
        weights = folds.weights
        units = nonzero(column_norms(held_out.errors[:, 0]))  # so that responses count alike
        starts = np.cumsum([0, *map(len, folds.members[:-1])])
        squares = np.add.reduceat(np.square(held_out.errors / units), starts)  # (folds, c, q)
        rmse = np.sqrt(squares.sum(axis=0) / weights.sum()) * units

        fold_losses = squares.sum(axis=2) * (weights.sum() / weights[:, None])
        losses = np.average(fold_losses, axis=0, weights=weights)
        best = int(np.argmin(losses))
        variance = np.average((fold_losses[:, best] - losses[best]) ** 2, weights=weights)
        standard_error = np.sqrt(variance / (len(folds) - 1))
        good_enough = losses <= losses[best] + _STANDARD_ERRORS * standard_error + _EXACT_FIT
        return cls(held_out, rmse, best, chosen=int(np.argmax(good_enough)))

    @property
    def most(self) -> int:
        """The most components that were tried."""
        return len(self.rmse) - 1
