"""Each column's error, as far as the equations tell it.

The residuals of r equations have r(r + 1)/2 variances and covariances, which are linear in the
columns' error variances (Narasimhan and Shah, 2008). What those leave open follows a prior: errors
in proportion to each column's spread, or to its size, more or less strictly. The data picks one.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from closefit.engine import svd
from closefit.types import Floats, Mask

_STRICTNESS = 0.02, 1.2, 5.0
"""Standard deviations of a log variance about its prior: one class of meter, several, or any."""
_ODDS = 1.0, 1.0, 0.1
_WIDEST = 400
"""With more columns, fitting the priors would take longer than all the rest."""
_EXACT = 1e-7
_MOST_ROWS = 20_000
"""More rows would take the model of independent errors too literally."""


@dataclass(frozen=True)
class Columns:
    """Standardised columns with no exact relation.

    Attributes:
        root: A root of their correlation matrix.
        means: In standard deviations.
        stated: Their errors in standard deviations, or NaN.
        rounding: The error that storing them may have added.
        n: The number of rows.
    """

    root: Floats
    means: Floats
    stated: Floats
    rounding: Floats
    n: float

    def select(self, kept: Mask) -> "Columns":
        own = self.means[kept], self.stated[kept], self.rounding[kept]
        return Columns(self.root[:, kept], *own, self.n)

    @property
    def sizes(self) -> Floats:
        sizes: Floats = np.hypot(self.means, 1.0)
        return sizes


@dataclass(frozen=True)
class Noise:
    """Errors under which `count` components are noise, and the spectrum in units of them."""

    count: int
    sd: Floats
    uncertainty: Floats
    """The covariance of the logs of the variances."""
    singular: Floats
    vectors: Floats
    evidence: float = 0.0

    @property
    def gap(self) -> float:
        return float(self.singular[-self.count - 1] / self.singular[-self.count])

    @property
    def level(self) -> float:
        """What the errors have to be multiplied by to explain the residuals."""
        return float(np.sqrt(np.mean(self.singular[-self.count :] ** 2)))

    @property
    def thin(self) -> Floats:
        """Orthonormal rows that span the equations, for the standardised columns."""
        return np.linalg.qr((self.vectors[-self.count :] / self.sd).T)[0].T

    def looseness(self, columns: Columns) -> float:
        """The tightness of the loosest combination of the equations."""
        return float(np.linalg.norm(columns.root @ self.thin.T, 2))


def estimate_noise(columns: Columns, count: int, loosest: float) -> Noise:
    """The likeliest errors, of those that leave no equation looser than a limit."""
    width, known = len(columns.means), ~np.isnan(columns.stated)
    if known.all():
        return _under(
            columns,
            count,
            np.maximum(columns.stated, _EXACT * columns.stated.max()),
            np.zeros((width, width)),
        )
    even = _under(columns, count, np.ones(width), _STRICTNESS[1] ** 2 * np.eye(width))
    if width > _WIDEST and not known.any():
        return even
    # No error exceeds what the other columns leave of its own.
    most = (
        1
        / np.square(even.vectors / even.singular[:, None]).sum(axis=0)
        * columns.n
        / (columns.n - width)
    )
    shapes = [np.ones(width), columns.sizes**2][: 1 + (np.ptp(columns.sizes) > 0.1)]
    found = []
    for shape in shapes:
        start = _under(columns, count, np.sqrt(shape), even.uncertainty)
        level = np.exp(2 * np.log(start.singular[-count:]).mean())
        centre = np.minimum(level * shape, np.minimum(most, 0.3))
        fit = _under(columns, count, np.sqrt(centre), even.uncertainty)
        for strictness, odds in zip(_STRICTNESS, _ODDS, strict=True):
            fit = _fitted(columns, fit, np.log(centre), np.log(np.minimum(most, 0.6)), strictness)
            found.append(replace(fit, evidence=fit.evidence + math.log(odds)))
    sound = [fit for fit in found if fit.looseness(columns) <= loosest]
    return max(sound or [found[0] if known.any() else even], key=lambda fit: fit.evidence)


def _under(columns: Columns, count: int, sd: Floats, uncertainty: Floats) -> Noise:
    return Noise(count, sd, uncertainty, *svd(columns.root / sd))


def _fitted(
    columns: Columns, start: Noise, centre: Floats, most: Floats, strictness: float
) -> Noise:
    """By Fisher scoring in the logs of the variances, with Laplace's evidence for the prior."""
    fit, count, free = start, start.count, np.isnan(columns.stated)
    half, width = min(columns.n - len(free) + count, _MOST_ROWS) / 2, int(free.sum())
    prior = np.linalg.inv(strictness**2 * np.eye(width) + 3.0**2)  # with a common factor
    logs = 2 * np.log(np.where(free, fit.sd, np.maximum(columns.stated, _EXACT * fit.sd)))
    for _ in range(8):
        fit, before = _under(columns, count, np.exp(logs / 2), fit.uncertainty), logs.copy()
        thin, scatter = fit.vectors[-count:], fit.singular[-count:]
        for _ in range(6):  # with the equations held, which is cheap
            axes, triangle = np.linalg.qr((thin * np.exp((logs - before) / 2)).T)
            seen = axes[free] @ np.linalg.solve(triangle.T, np.diag(scatter))
            shares, observed = axes[free] @ axes[free].T, np.vecdot(seen, seen)
            information = half * shares**2 + prior
            # In logs where the fit is still far off, since there the likelihood is lopsided.
            own = np.maximum(shares.diagonal(), 1e-300)
            pull = np.where(
                observed > 2 * own,
                own * (1 + np.log(np.maximum(observed / own, 2) / 2)),
                observed - own,
            )
            step = np.linalg.solve(information, half * pull - prior @ (logs - centre)[free])
            logs[free] = np.minimum(
                logs[free] + step / max(np.abs(step).max() / 1.5, 1), most[free]
            )
            if np.abs(step).max() < 0.02:
                break
        if np.abs(logs - before).max() < 0.05:
            break
    uncertainty = np.zeros(fit.uncertainty.shape)
    uncertainty[np.ix_(free, free)] = np.linalg.inv(information)
    fit, off = _under(columns, count, np.exp(logs / 2), uncertainty), (logs - centre)[free]
    variances = fit.singular[-count:] ** 2
    misfit = half * np.sum(variances - np.log(variances) - 1) + off @ prior @ off / 2
    volume = np.linalg.slogdet(prior)[1] - np.linalg.slogdet(information)[1]
    return replace(fit, evidence=float(volume / 2 - misfit))
