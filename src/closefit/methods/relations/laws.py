"""From a spectrum to its relations: constant columns, then exact equations, then noisy ones."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import qr

from closefit.engine import Spectrum, blas_for, triangle_of
from closefit.sources import Schema
from closefit.types import Floats, Indices
from .counting import TOLERANCE, Count, count_relations, tightness_by_chance
from .forms import simple_form
from .noise import Columns, Noise
from .result import Relation, Relations
from .search import Equation, Search


@dataclass(frozen=True)
class Laws:
    """The relations in a standardised spectrum. `error_sd` is NaN for a column's unknown error."""

    spectrum: Spectrum
    schema: Schema
    tolerance: float | None
    error_sd: Floats
    logarithmic: bool

    def relations(self) -> Relations:
        centroid, names = self.spectrum.centroid, self.schema.columns
        chance = tightness_by_chance(centroid.rows, len(self._varying))
        found = [
            Relation(
                names[j],
                {},
                {},
                float(centroid.high[j]),
                0.0,
                0.0,
                0.0,
                True,
                self.logarithmic or None,
            )
            for j in np.flatnonzero((self.spectrum.norms == 0) & (centroid.rows > 2)).tolist()
        ]
        count, error_sd = Count(None, "tolerance", math.nan), dict[str, float]()
        if chance and len(self._varying) > 1:
            with blas_for(len(self._varying)):
                exact = self._exact()
                found += self._solved(exact, [], exact=True)
                noisy, count, error_sd = self._noisy(exact)
                found += self._solved(noisy, found, exact=False)
        found.sort(key=lambda relation: (relation.tightness, len(relation.coefficients)))
        tolerance = self.tolerance or TOLERANCE
        if count.rule != "tolerance":
            tolerance = max(
                math.sqrt(found[-1].tightness * np.fmin(count.nearest, 1)), found[-1].tightness
            )
        result = Relations(
            relations=tuple(found),
            columns=names,
            n=centroid.n,
            dropped=centroid.dropped,
            tolerance=tolerance,
            nearest=count.nearest,
            too_few_rows=chance < (self.tolerance or TOLERANCE),
            rule=count.rule,
            error_sd={
                name: sd for name, sd in error_sd.items() if any(name in r.terms for r in found)
            },
        )
        return replace(result, residual_root=self._residual_root(result._matrix, found))

    @cached_property
    def _varying(self) -> Indices:
        return np.flatnonzero(self.spectrum.norms > 0)

    @cached_property
    def _deviations(self) -> Floats:
        centroid = self.spectrum.centroid
        deviations: Floats = self.spectrum.norms / math.sqrt(
            centroid.mean_weight * max(centroid.n - 1, 1)
        )
        return deviations

    @cached_property
    def _columns(self) -> Columns:
        spectrum, at = self.spectrum, self._varying
        root = (spectrum.singular[: len(spectrum.vectors), None] * spectrum.vectors)[:, at]
        means, stated = (
            each[at] / self._deviations[at] for each in (spectrum.centroid.high, self.error_sd)
        )
        rounding = spectrum.storage_noise(self.schema.epsilon)[at]
        return Columns(root, means, stated, rounding, spectrum.centroid.n)

    def _exact(self) -> list[Equation]:
        """Those that the rounding of the stored values explains."""
        spectrum, columns = self.spectrum, self._columns
        own = ~spectrum.vectors[:, spectrum.norms == 0].any(axis=1)  # not a constant column's axis
        singular, vectors = spectrum.singular[own], spectrum.vectors[own][:, self._varying]
        rounded = singular <= 2 * np.abs(vectors) @ columns.rounding
        if not (count := int(np.logical_and.accumulate(rounded[:0:-1]).sum())):
            return []
        width = len(singular)
        noise = Noise(count, np.ones(width), np.zeros((width, width)), singular * ~rounded, vectors)
        return Search(noise, columns.n, 2 * columns.rounding + 1e-15).shortest()

    def _noisy(self, exact: list[Equation]) -> tuple[list[Equation], Count, dict[str, float]]:
        """Among the columns that are left without one for each exact relation."""
        columns = self._columns
        kept = np.ones(len(columns.means), bool)
        if exact:  # where they are equal, a derived column usually comes last
            matrix = np.array([each.in_full(len(kept)) for each in exact]) * (
                1 + 1e-3 * np.linspace(0, 1, len(kept))
            )
            kept[qr(matrix, mode="r", pivoting=True)[1][: len(exact)]] = False
        kept &= ~(columns.stated > 0.8)  # which is constant within its error
        if len(at := np.flatnonzero(kept)) < 2:
            return [], Count(None, "tolerance", math.nan), {}
        count = count_relations(columns.select(kept), self.spectrum.centroid.rows, self.tolerance)
        if not count.noise:
            return [], count, {}
        found = [
            each._replace(support=at[each.support])
            for each in Search(count.noise, columns.n).shortest()
        ]
        noise, places = count.noise, self._varying[at]
        sizes = (
            np.where(np.isnan(columns.stated[at]), noise.sd * noise.level, columns.stated[at])
            * self._deviations[places]
        )
        error_sd = {self.schema.columns[j]: float(sd) for j, sd in zip(places, sizes, strict=True)}
        return [_shortened(each, exact, len(kept)) for each in found], count, error_sd

    def _solved(
        self, equations: list[Equation], earlier: list[Relation], exact: bool
    ) -> list[Relation]:
        """Those with the clearest claim to a column choose their target first."""
        found = list(earlier)
        for equation in sorted(
            equations, key=lambda e: -round(np.abs(e.weights).max() / np.linalg.norm(e.weights), 2)
        ):
            found.append(self._relation(equation, {relation.target for relation in found}, exact))
        return found[len(earlier) :]

    def _relation(self, equation: Equation, taken: set[str], exact: bool) -> Relation:
        """An equation in the data's units, solved for the column that weighs most in it."""
        (support, weights, errors), centroid = equation, self.spectrum.centroid
        at, n = self._varying[support], centroid.n
        names, means, deviations = (
            [self.schema.columns[j] for j in at],
            centroid.high[at],
            self._deviations[at],
        )
        # A total outweighs its parts. Among equals, the derived column usually comes last.
        claims = np.abs(weights) * [0.3 if name in taken else 1 for name in names]
        if (
            not (self.logarithmic or exact)
            and (total := _total(weights, means / deviations)) is not None
        ):
            claims[total] = 2 * claims.max()
        target = int(np.flatnonzero(claims >= 0.97 * claims.max())[-1])

        to_units = deviations[target] / deviations / weights[target]
        coefficients = -weights * to_units
        spread = 0.0 if exact else float(np.linalg.norm(self._columns.root[:, support] @ weights))
        residual_sd = (
            spread
            / abs(weights[target])
            * deviations[target]
            * math.sqrt((n - 1) / max(n - len(at), 1))
        )
        errors = (
            (errors - np.outer(errors[:, target], weights / weights[target]))
            * to_units
            * (not exact)
        )
        intercept = -float(coefficients @ means)
        rounding = np.abs(coefficients) @ (self._columns.rounding[support] * deviations)
        others = [j for j in range(len(names)) if j != target]
        relation = Relation(
            target=names[target],
            coefficients={names[j]: float(coefficients[j]) for j in others},
            std_errors={names[j]: math.hypot(*errors[:, j]) for j in others},
            intercept=0.0 if exact and abs(intercept) < 100 * rounding else intercept,
            intercept_error=math.hypot(residual_sd / math.sqrt(n), *errors @ means),
            residual_sd=float(residual_sd),
            tightness=spread / float(np.linalg.norm(weights)),
            exact=exact,
            logarithmic=self.logarithmic or None,
        )
        return replace(
            relation,
            simple=simple_form(relation, means[others], n, 100 * rounding / deviations[others]),
        )

    def _residual_root(self, matrix: Floats, found: list[Relation]) -> Floats:
        """A root of the residuals' covariance, in which rounding stands for an exact one's."""
        spectrum = self.spectrum
        sizes = np.hypot(spectrum.centroid.high, self._deviations)
        rounding = np.abs(matrix) @ (sizes * np.maximum(10 * self.schema.epsilon, 1e-12))
        scatter = self._columns.root @ (matrix * self._deviations)[:, self._varying].T
        noisy = np.array([not relation.exact for relation in found], bool)
        rows = np.vstack([scatter * noisy, np.diag(np.where(rounding > 0, rounding, 1e-100))])
        return triangle_of(rows) if found else np.empty((0, 0))


def _total(weights: Floats, means: Floats) -> int | None:
    """In a balance of positive amounts, the one that stands alone on its side."""
    signs = np.sign(weights * means)
    alone = np.flatnonzero(signs == -np.sign(signs.sum()))
    is_balance = abs(weights @ means) < 0.1 * np.abs(weights * means).max() and (means > 2).all()
    return int(alone[0]) if is_balance and len(alone) == 1 else None


def _shortened(equation: Equation, exact: list[Equation], width: int) -> Equation:
    """With a derived column in place of its parts, where they stand in its proportions."""
    for known in exact:
        shared = np.isin(equation.support, known.support)
        if not 1 < shared.sum() == len(known.support) - 1:
            continue
        vector = known.in_full(width)
        ratios = equation.weights[shared] / vector[equation.support[shared]]
        errors = equation.errors[:, shared] / vector[equation.support[shared]]
        best = int(np.argmin(np.linalg.norm(errors, axis=0)))
        if (
            np.abs(ratios - ratios[best]) <= 4 * np.linalg.norm(errors - errors[:, [best]], axis=0)
        ).all():
            (derived,) = np.setdiff1d(known.support, equation.support)
            equation = Equation(
                np.append(equation.support[~shared], derived),
                np.append(equation.weights[~shared], -ratios[best] * vector[derived]),
                np.column_stack([equation.errors[:, ~shared], -errors[:, best] * vector[derived]]),
            )
    return equation
