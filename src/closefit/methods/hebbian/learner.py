"""`NeuralPCA`: the one mutable object."""

import math
from collections.abc import Iterable
from contextlib import closing
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from closefit import arguments
from closefit.display import Document, Report
from closefit.engine import Centroid, Request, Spectrum, nonzero, nothing_left, two_sum
from closefit.engine.krylov.operator import GramOperator
from closefit.errors import ClosefitError, counted, option
from closefit.inputs import open_row_or_rows, open_source, with_missing_rule
from closefit.runtime.threads import in_parallel
from closefit.saving.records import Saved
from closefit.sources import Block, RowOutput, Schema, Source, choose, match
from closefit.sources.shuffling import shuffled
from closefit.types import Columns, Data, Floats, Missing
from ..applying import Applying, Wanted
from ..pca.fit import model_of
from ..pca.result import PCA
from ..reporting import Reporting
from .layer import RULES, Layer, Schedule
from .progress import Progress, surveyed
from .sketch import Sketch

if TYPE_CHECKING:
    from closefit.display.style import Chart

_SPARE_NEURONS = 5
_SPARE_ROWS = 8


@dataclass
class Experience(Saved, kind="Experience"):
    """All that a learner has taken from its rows.

    Attributes:
        first_rows: The rows that wait until there are enough to start the weights from.
        dropped: The rows left out for a gap.
        epochs: The epochs that `fit` has run.
        progress: The layer, once it has started.
        checked: The model that `fit` measured on all rows, until more rows arrive.
        notes: What was guessed or left out in reading the data.
    """

    columns: tuple[str, ...]
    first_rows: Floats
    dropped: int = 0
    epochs: int = 0
    progress: Progress | None = None
    checked: PCA | None = None
    notes: tuple[str, ...] = ()


@dataclass(repr=False, eq=False)
class NeuralPCA(Applying, Reporting, kind="NeuralPCA"):
    """A Hebbian network that learns k leading components, in memory proportional to k × m.

    Attributes:
        k: How many components to learn.
        rule: "gha" (Sanger, 1989), "apex" (Kung and Diamantaras, 1990), "ccipca" (Weng and
            others, 2003), or for k = 1 "oja" (Oja, 1982).
        memory: Follow drift by forgetting over about this many rows.
        seed: For the order of the rows in `fit`.
        scale: Standardise the columns on the way.
        rate: A constant learning rate, for teaching. Without one, the gain sets itself.
        tolerance: The estimated error, in radians, below which it has converged.
        missing: For a row with a gap: "drop" it, or raise an "error".
        experience: What has been learned; None at first.

    Raises:
        ClosefitError: If rows lack a column, the weights diverge under `rate`, or `model` is called
            before two rows are learned.

    Examples:
        >>> rows = np.random.default_rng(0).normal(size=(5000, 3)) * [9, 2, 1]
        >>> cf.NeuralPCA(1).fit(rows, 5).model().components.round(1) + 0
        array([[1., 0., 0.]])
    """

    k: int
    rule: str = "gha"
    _: KW_ONLY
    memory: int | None = None
    seed: int = 0
    scale: bool = False
    rate: float | None = None
    tolerance: float = 0.02
    missing: Missing = "drop"
    experience: Experience | None = None

    _switches = PCA._switches

    def __post_init__(self) -> None:
        self.k = arguments.whole_number("k", self.k, 1)
        self.seed = arguments.whole_number("seed", self.seed, 0)
        arguments.one_of("rule", self.rule, RULES)
        arguments.missing_rule(self.missing)
        arguments.positive("tolerance", self.tolerance)
        if self.rule == "oja" and self.k > 1:
            raise ClosefitError(
                f"Oja's rule has one neuron. For more, use {option('rule', 'gha')}."
            )
        if self.memory is not None:
            self.memory = arguments.whole_number("memory", self.memory, 10)
        if self.rate is not None:
            arguments.positive("rate", self.rate)

    @property
    def n(self) -> int:
        """The rows learned so far, counting each epoch's again."""
        known = self.experience
        if known is None:
            return 0
        return known.progress.layer.seen if known.progress else len(known.first_rows)

    @property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        """What was guessed or left out in reading the data."""
        return self.experience.notes if self.experience else ()

    @property
    def curve(self) -> Floats:
        """The learning curve: rows seen, share of the variance captured, and estimated error."""
        progress = self.experience and self.experience.progress
        return progress.curve.copy() if progress else np.empty((0, 3))

    def update(self, rows: Data, *, columns: Columns = None, exclude: Columns = None) -> Self:
        """Learns from one row or many, in order. If any is refused, none is learned.

        From an iterator or a pipe, the blocks before a refused one stay learned.
        `columns` and `exclude` mean what they do in `pca`. Returns the learner.
        """
        source = self._open(open_row_or_rows(rows), columns, exclude)
        for blocks in (
            [source.blocks()] if source.traits.repeatable else ([b] for b in source.blocks())
        ):
            self.experience = self._after(blocks, source.schema)
        return self

    def fit(
        self, data: Data, epochs: int = 1, *, columns: Columns = None, exclude: Columns = None
    ) -> Self:
        """Learns from shuffled rows for at most so many epochs, and stops once converged.

        After each epoch, one more pass measures the variances and the error. Returns the learner.
        """
        source = self._open(open_source(data), columns, exclude)
        epochs = arguments.whole_number("epochs", epochs, 1)
        if not source.traits.repeatable:
            if epochs > 1:
                raise ClosefitError(
                    "a stream can be read only once. Pass an array or a file, or one epoch."
                )
            return self.update(source, columns=source.columns)
        request = Request(standardised=self.scale)
        operator = GramOperator.of(source, request)
        if not operator.centroid.rows:
            raise nothing_left(source, operator.centroid.dropped)
        for _ in range(epochs):
            done = self.experience.epochs if self.experience else 0
            rng = np.random.default_rng([self.seed, done])
            known = self._after(shuffled(source, rng), source.schema)
            progress = self._started(known)
            spectrum, error = surveyed(operator, progress.layer.frame, self.k)
            no_spare_neuron = self.k == len(progress.layer.frame) < len(source.columns)
            if no_spare_neuron:  # to judge the gap below the last component by
                error = max(error, progress.error(spectrum.vectors))
            checked = self._model(spectrum, known, error)
            self.experience = replace(known, epochs=done + 1, checked=checked)
            if error < self.tolerance:
                break
        return self

    def model(self) -> PCA:
        """The components so far, with `angle_error` and `converged` to say how good they are."""
        known = self.experience
        if known is None or self.n < 2:
            raise ClosefitError(
                f"the learner has seen {counted(self.n, 'row')}. Give it at least 2."
            )
        if known.checked:
            return known.checked
        progress = self._started(known)
        origin, mean, variance, squares = progress.layer.moments
        deviations, axes = progress.layer.components()
        deviations, components = deviations[: self.k], axes[: self.k]
        weight = float(min(self.n, self.memory or self.n))
        deviations = np.where(deviations > 1e-7 * deviations[0], deviations, 0.0)
        norms = np.sqrt(weight * (variance if self.scale else squares))
        # Standardised inputs have unit variance only on average, so shares are kept and not sizes.
        gain = np.count_nonzero(variance) / (squares.sum() or 1.0) if self.scale else weight
        centroid = Centroid(self.n, weight, known.dropped, *two_sum(origin, mean))
        spectrum = Spectrum(
            centroid, norms, nonzero(norms), deviations * math.sqrt(gain), components, "learned"
        )
        model = self._model(spectrum, known, turn := progress.error(components))
        if weight < self.n:
            recent = f"These stand for about the last {self.memory:,} of {self.n:,} rows."
            model = replace(model, notes=(*model.notes, recent))
        if progress.sketch is None:
            return model
        angle, variances = progress.sketch.audit(axes, self.k, self.scale)
        # Rounded, so that it does not depend on how the stream was cut into blocks.
        error = max(turn, float(f"{angle:.2g}") * (angle > 1e-9))
        alike = np.allclose(model.variances, variances, rtol=0.2, atol=1e-9 * variances.max())
        return replace(model, angle_error=error, converged=error < self.tolerance and alike)

    def plot(self) -> "Chart":
        """The chart of the learning curve."""
        from .views.charts import learning_curve

        return learning_curve(self)

    def _summary(self) -> Document:
        memory = f", with a memory of {self.memory:,} rows" if self.memory else ""
        return Document(
            f'A learner of {counted(self.k, "component")} by the rule "{self.rule}"{memory}, '
            f"after {counted(self.n, 'row')}",
            [],
        )

    def _report(self, rows: Source | None, color: Data, weights: Data) -> Report:
        from .views.report import learner_report

        return learner_report(self, rows, color, weights)

    def _applied(self, wanted: Wanted, rows: Source) -> RowOutput:
        return self.model()._applied(wanted, rows)

    def _model(self, spectrum: Spectrum, known: Experience, error: float) -> PCA:
        model = model_of(spectrum, known.columns, Request(standardised=self.scale), self.k, 1)
        return replace(
            model, angle_error=error, converged=error < self.tolerance, notes=known.notes
        )

    def _open(self, source: Source, columns: Columns, exclude: Columns) -> Source:
        if not self.experience or columns is not None or exclude is not None:
            source = choose(source, columns, exclude)
        source = match(source, self.experience.columns) if self.experience else source
        width = len(source.columns)
        arguments.whole_number("k", self.k, 1, width, f" with {counted(width, 'column')}")
        return with_missing_rule(source, self.missing)

    def _neurons(self, width: int) -> int:
        return 1 if self.rule == "oja" else min(self.k + _SPARE_NEURONS, width)

    def _started(self, known: Experience) -> Progress:
        if known.progress:
            return known.progress
        neurons = self._neurons(len(known.columns))
        layer = Layer.started_on(known.first_rows, neurons, self.scale, self.seed)
        sketch = None if self.memory else Sketch.started_on(known.first_rows, neurons, self.scale)
        return Progress.of(layer, self.k, sketch)

    def _after(self, blocks: Iterable[Block], schema: Schema) -> Experience:
        """The experience with these rows learned too. The learner itself is not touched."""
        before = self.experience or Experience(schema.columns, np.empty((0, len(schema.columns))))
        known = replace(before, progress=before.progress and before.progress.copy(), checked=None)
        memory, rate = float(self.memory or math.inf), float(self.rate or 0)
        schedule = Schedule(self.rule, memory, rate, bool(self.scale))
        blocks = iter(blocks)
        while not known.progress and (block := next(blocks, None)) is not None:
            rows, dropped, _ = _usable(block, None)
            known.dropped += dropped
            rows = self._start_on(rows, known)
            if progress := known.progress:
                progress.learn(rows, schedule, progress.sketch and progress.sketch.of(rows))
        if progress := known.progress:  # a second core fetches and sketches ahead
            with closing(in_parallel(partial(_usable, like=progress.sketch), blocks)) as usable:
                for rows, dropped, sketch in usable:
                    known.dropped += dropped
                    progress.learn(rows, schedule, sketch)
        known.notes = tuple(dict.fromkeys(known.notes + schema.notes()))
        return known

    def _start_on(self, rows: Floats, known: Experience) -> Floats:
        """Holds rows back until they are enough to start the layer from, and gives the rest."""
        lacking = self._neurons(len(known.columns)) + _SPARE_ROWS - len(known.first_rows)
        known.first_rows = np.vstack([known.first_rows, rows[:lacking]])
        if len(rows) >= lacking:
            known.progress = self._started(known)
            known.first_rows = np.empty((0, len(known.columns)))
        return rows[lacking:]


def _usable(block: Block, like: Sketch | None) -> tuple[Floats, int, Sketch | None]:
    """The rows without a gap, how many had one, and their sketch."""
    rows = np.ascontiguousarray(block.complete().floats())
    return rows, len(block) - len(rows), like and like.of(rows)
